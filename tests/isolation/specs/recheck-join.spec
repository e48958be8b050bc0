# A recheck takes the newest version of locked rows only, and keeps the rows they were joined to.
setup {
  CREATE TABLE port (id int PRIMARY KEY, fee int);
  CREATE TABLE ship (id int PRIMARY KEY, port int, owed int);
  INSERT INTO port VALUES (1, 5), (2, 7);
  INSERT INTO ship VALUES (1, 1, 100), (2, 2, 200);
}
teardown { DROP TABLE port, ship; }

session a
setup { BEGIN; }
step a_both { UPDATE ship SET owed = owed + 1 WHERE id = 1; UPDATE port SET fee = 50 WHERE id = 1; }
step a_sail { UPDATE ship SET port = 2 WHERE id = 1; }
step a_close { DELETE FROM port WHERE id = 1; }
step a_commit { COMMIT; }

session b
step b_bill { UPDATE ship SET owed = owed + fee FROM port WHERE port.id = ship.port AND ship.id = 1 RETURNING *; }
step b_correlated { UPDATE ship SET owed = (SELECT fee FROM port WHERE id = ship.port) WHERE id = 1 RETURNING *; }
step b_exists { UPDATE ship SET owed = 0 WHERE EXISTS (SELECT FROM port WHERE id = ship.port AND fee = 5) RETURNING *; }
step b_in { UPDATE ship SET owed = owed * 2 WHERE port IN (SELECT id FROM port) AND id = 1 RETURNING *; }
step b_scrap { DELETE FROM ship USING port WHERE port.id = ship.port AND fee = 5 RETURNING *; }
step b_lock_ship { SELECT * FROM ship JOIN port ON port.id = ship.port ORDER BY ship.id FOR UPDATE OF ship; }
step b_lock_both { SELECT * FROM ship JOIN port ON port.id = ship.port ORDER BY ship.id FOR UPDATE; }
step b_outer { SELECT * FROM ship LEFT JOIN port ON port.id = ship.port ORDER BY ship.id FOR UPDATE OF ship; }
step b_values { UPDATE ship SET owed = owed + v.extra FROM (VALUES (1, 1000)) v (id, extra) WHERE v.id = ship.id RETURNING ship.*; }

permutation a_both b_bill a_commit
permutation a_sail b_bill a_commit
permutation a_both b_correlated a_commit
permutation a_sail b_correlated a_commit
permutation a_both b_exists a_commit
permutation a_sail b_exists a_commit
permutation a_both b_in a_commit
permutation a_sail b_in a_commit
permutation a_both b_scrap a_commit
permutation a_sail b_scrap a_commit
permutation a_both b_lock_ship a_commit
permutation a_both b_lock_both a_commit
permutation a_sail b_lock_both a_commit
permutation a_close b_lock_both a_commit
permutation a_both b_outer a_commit
permutation a_sail b_outer a_commit
permutation a_both b_values a_commit
