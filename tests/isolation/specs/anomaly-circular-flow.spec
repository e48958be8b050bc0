# Each of two writers reads the row that the other wrote, and neither sees the other's value.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_write { UPDATE hold SET tonnes = 11 WHERE id = 1; }
step a_read { SELECT tonnes FROM hold WHERE id = 2; }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_write { UPDATE hold SET tonnes = 22 WHERE id = 2; }
step b_read { SELECT tonnes FROM hold WHERE id = 1; }
step b_commit { COMMIT; }

permutation a_rc b_rc a_write b_write a_read b_read a_commit b_commit
permutation a_rr b_rr a_write b_write a_read b_read a_commit b_commit
permutation a_ser b_ser a_write b_write a_read b_read a_commit b_commit
