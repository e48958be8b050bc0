# Nobody sees an aborted value or an intermediate one, not even under READ UNCOMMITTED.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_draft { UPDATE hold SET tonnes = 99 WHERE id = 1; DELETE FROM hold WHERE id = 2; INSERT INTO hold VALUES (4, 40); }
step a_final { UPDATE hold SET tonnes = 11 WHERE id = 1; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_ru { BEGIN ISOLATION LEVEL READ UNCOMMITTED; }
step b_read { SELECT * FROM hold ORDER BY id; }
step b_commit { COMMIT; }

permutation b_rc a_draft b_read a_final a_commit b_read b_commit
permutation b_rr a_draft b_read a_final a_commit b_read b_commit
permutation b_ser a_draft b_read a_final a_commit b_read b_commit
permutation b_ru a_draft b_read a_rollback b_read b_commit
