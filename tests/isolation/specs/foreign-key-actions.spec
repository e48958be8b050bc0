# Cascades wait for children's writers, and deferred checks wait at commit.
setup {
  CREATE TABLE ship (id int PRIMARY KEY);
  CREATE TABLE crew (id int, ship int REFERENCES ship ON DELETE CASCADE ON UPDATE SET NULL);
  CREATE TABLE cargo (ship int REFERENCES ship DEFERRABLE INITIALLY DEFERRED);
  INSERT INTO ship VALUES (1), (2);
  INSERT INTO crew VALUES (1, 1);
}
teardown { DROP TABLE cargo, crew, ship; }

session a
setup { BEGIN; }
step a_hire { INSERT INTO crew VALUES (2, 1); }
step a_transfer { UPDATE crew SET ship = 2; }
step a_load { INSERT INTO cargo VALUES (1); }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_scrap { DELETE FROM ship WHERE id = 1; }
step b_renumber { UPDATE ship SET id = 9 WHERE id = 1; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }
step show { SELECT * FROM crew ORDER BY id; }

permutation b_rc a_hire b_scrap a_commit b_commit show
permutation b_rr a_hire b_scrap a_commit b_commit show
permutation b_rc a_hire b_renumber a_commit b_commit show
permutation b_rc a_transfer b_scrap a_commit b_commit show
permutation b_rc a_load b_scrap a_commit b_commit
permutation b_rc a_load b_scrap a_commit b_rollback
permutation b_rc a_hire a_load b_scrap a_commit b_commit
