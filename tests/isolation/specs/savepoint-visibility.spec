# A savepoint's rows appear with its transaction's commit, and never to an older snapshot.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_work {
  SAVEPOINT kept; UPDATE hold SET tonnes = 11 WHERE id = 1; RELEASE kept;
  SAVEPOINT undone; DELETE FROM hold WHERE id = 2; INSERT INTO hold VALUES (5, 50);
  SAVEPOINT inner_one; INSERT INTO hold VALUES (6, 60); RELEASE inner_one; ROLLBACK TO undone;
  SAVEPOINT open; INSERT INTO hold VALUES (4, 40); DELETE FROM hold WHERE id = 3;
}
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_read { SELECT * FROM hold ORDER BY id; }
step b_commit { COMMIT; }

session c
step c_write { INSERT INTO hold VALUES (7, 70); }
step c_read { SELECT * FROM hold ORDER BY id; }

permutation a_work c_write b_rr b_read a_commit c_read b_read b_commit
permutation a_work a_rollback c_read
