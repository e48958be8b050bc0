# An insert waits for whoever is inserting or deleting its key.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_look { SELECT count(*) FROM hold WHERE id = 4; }
step a_insert { INSERT INTO hold VALUES (4, 1); }
step a_delete { DELETE FROM hold WHERE id = 3; }
step a_move { UPDATE hold SET id = 4 WHERE id = 3; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_look { SELECT count(*) FROM hold WHERE id = 4; }
step b_insert { INSERT INTO hold VALUES (4, 2); }
step b_reuse { INSERT INTO hold VALUES (3, 2); }
step b_commit { COMMIT; }

permutation a_rc b_rc a_look b_look a_insert b_insert a_commit b_commit
permutation a_rr b_rr a_look b_look a_insert b_insert a_commit b_commit
permutation a_ser b_ser a_look b_look a_insert b_insert a_commit b_commit
permutation a_rc b_rc a_insert b_insert a_rollback b_commit
permutation a_rc b_rc a_delete b_reuse a_commit b_commit
permutation a_rc b_rc a_delete b_reuse a_rollback b_commit
permutation a_rc b_rc a_move b_insert a_commit b_commit
permutation a_rc b_rc a_move b_reuse a_commit b_commit
