# Two writers never interleave their changes: the second waits, then goes on or fails.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_first { UPDATE hold SET tonnes = 11 WHERE id = 1; }
step a_second { UPDATE hold SET tonnes = 21 WHERE id = 2; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_first { UPDATE hold SET tonnes = 12 WHERE id = 1; }
step b_second { UPDATE hold SET tonnes = 22 WHERE id = 2; }
step b_commit { COMMIT; }
step show { SELECT * FROM hold ORDER BY id; }

permutation a_rc b_rc a_first b_first a_second a_commit b_second b_commit show
permutation a_rr b_rr a_first b_first a_second a_commit b_second b_commit show
permutation a_ser b_ser a_first b_first a_second a_commit b_second b_commit show
permutation a_rc b_rc a_first b_first a_second a_rollback b_second b_commit show
permutation a_rr b_rr a_first b_first a_second a_rollback b_second b_commit show
permutation a_ser b_ser a_first b_first a_second a_rollback b_second b_commit show
