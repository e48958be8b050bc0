# A value that was read, and then changed by another, is overwritten only under READ COMMITTED.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT tonnes FROM hold WHERE id = 1; }
step a_write { UPDATE hold SET tonnes = tonnes + 1 WHERE id = 1 RETURNING tonnes; }
step a_delete { DELETE FROM hold WHERE id = 1 RETURNING tonnes; }
step a_lock { SELECT tonnes FROM hold WHERE id = 1 FOR SHARE; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_write { UPDATE hold SET tonnes = tonnes + 100 WHERE id = 1; }
step b_delete { DELETE FROM hold WHERE id = 1; }
step b_lock { SELECT tonnes FROM hold WHERE id = 1 FOR UPDATE; }
step b_commit { COMMIT; }

permutation a_rc a_read b_write a_write b_commit a_commit
permutation a_rr a_read b_write a_write b_commit a_commit
permutation a_ser a_read b_write a_write b_commit a_commit
permutation a_rc a_read b_write b_commit a_delete a_commit
permutation a_rr a_read b_write b_commit a_delete a_commit
permutation a_ser a_read b_write b_commit a_delete a_commit
permutation a_rc a_read b_delete a_write b_commit a_commit
permutation a_rr a_read b_delete a_write b_commit a_commit
permutation a_ser a_read b_delete a_write b_commit a_commit
permutation a_rc a_read b_write a_lock b_commit a_commit
permutation a_rr a_read b_write a_lock b_commit a_commit
permutation a_ser a_read b_write a_lock b_commit a_commit
permutation a_rr a_read b_delete b_commit a_delete a_commit
permutation a_rr a_read b_delete b_commit a_lock a_commit
permutation a_rr a_read b_lock a_write b_commit a_commit
