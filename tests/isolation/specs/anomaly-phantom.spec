# Rows enter and leave a predicate between two reads of it, and between a wait and its end.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT id FROM hold WHERE tonnes >= 20 ORDER BY id; }
step a_delete { DELETE FROM hold WHERE tonnes = 20 RETURNING id; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_swap { INSERT INTO hold VALUES (4, 40); DELETE FROM hold WHERE id = 3; }
step b_shift { UPDATE hold SET tonnes = tonnes + 10; }
step b_commit { COMMIT; }

permutation a_rc a_read b_swap b_commit a_read a_commit
permutation a_rr a_read b_swap b_commit a_read a_commit
permutation a_ser a_read b_swap b_commit a_read a_commit
permutation a_rc b_shift a_delete b_commit a_read a_commit
permutation a_rr b_shift a_delete b_commit a_read a_commit
permutation a_ser b_shift a_delete b_commit a_read a_commit
