# Cycles through rows, keys, tables and advisory locks. The last to wait has the shortest timeout,
# so it is always the one that fails.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { SET deadlock_timeout = '1min'; BEGIN; }
step a_row1 { UPDATE hold SET tonnes = 1 WHERE id = 1; }
step a_row2 { UPDATE hold SET tonnes = 1 WHERE id = 2; }
step a_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }
step a_key4 { INSERT INTO hold VALUES (4, 1); }
step a_key5 { INSERT INTO hold VALUES (5, 1); }
step a_table { LOCK hold IN SHARE MODE; }
step a_advisory { SELECT pg_advisory_xact_lock(1); }
step a_commit { COMMIT; }

session b
setup { SET deadlock_timeout = '10ms'; BEGIN; }
step b_row1 { UPDATE hold SET tonnes = 2 WHERE id = 1; }
step b_row2 { UPDATE hold SET tonnes = 2 WHERE id = 2; }
step b_row3 { UPDATE hold SET tonnes = 2 WHERE id = 3; }
step b_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }
step b_key4 { INSERT INTO hold VALUES (4, 2); }
step b_key5 { INSERT INTO hold VALUES (5, 2); }
step b_table { LOCK hold IN SHARE MODE; }
step b_advisory { SELECT pg_advisory_xact_lock(1); }
step b_rollback { ROLLBACK; }

session c
setup { SET deadlock_timeout = '1min'; }
step c_row2 { BEGIN; UPDATE hold SET tonnes = 3 WHERE id = 2; }
step c_row3 { UPDATE hold SET tonnes = 3 WHERE id = 3; }
step c_commit { COMMIT; }

permutation a_row1 b_row2 a_row2(b_row1) b_row1(*) a_commit b_rollback
permutation a_share b_share a_row1(b_row1) b_row1(*) a_commit b_rollback
permutation a_key4 b_key5 a_key5(b_key4) b_key4(*) a_commit b_rollback
permutation a_table b_table a_row1(b_row2) b_row2(*) a_commit b_rollback
permutation a_advisory b_row1 a_row1(b_advisory) b_advisory(*) a_commit b_rollback
permutation a_row1 c_row2 b_row3 a_row2 c_row3(b_row1) b_row1(*) c_commit a_commit b_rollback
