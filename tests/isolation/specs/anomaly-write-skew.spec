# Each checks the total and then loads a different hold. Only SERIALIZABLE stops one of them.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_check { SELECT sum(tonnes) FROM hold; }
step a_load { UPDATE hold SET tonnes = tonnes + 30 WHERE id = 1; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_check { SELECT sum(tonnes) FROM hold; }
step b_load { UPDATE hold SET tonnes = tonnes + 30 WHERE id = 2; }
step b_unload { DELETE FROM hold WHERE id = 2; }
step b_commit { COMMIT; }

permutation a_rc b_rc a_check b_check a_load b_load a_commit b_commit
permutation a_rr b_rr a_check b_check a_load b_load a_commit b_commit
permutation a_ser b_ser a_check b_check a_load b_load a_commit b_commit
permutation a_ser b_ser a_check b_check a_load a_commit b_load b_commit
permutation a_ser b_ser a_check a_load b_check a_commit b_load b_commit
permutation a_ser b_ser a_check b_check a_load b_load a_commit b_check b_commit
permutation a_ser b_ser a_check b_check a_load b_unload b_commit a_commit
permutation a_ser b_ser a_check b_check a_load b_load a_rollback b_commit
permutation a_ser b_ser a_check a_load a_commit b_check b_load b_commit
permutation a_ser b_rr a_check b_check a_load b_load a_commit b_commit
