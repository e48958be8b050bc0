# Cargo moves between two holds while a reader adds them up. The snapshot dates from the first
# query, not from BEGIN.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_first { SELECT tonnes FROM hold WHERE id = 1; }
step a_second { SELECT tonnes FROM hold WHERE id = 2; }
step a_commit { COMMIT; }

session b
step b_move { UPDATE hold SET tonnes = tonnes + CASE id WHEN 1 THEN -5 ELSE 5 END WHERE id < 3; }

permutation a_rc a_first b_move a_second a_commit
permutation a_rr a_first b_move a_second a_commit
permutation a_ser a_first b_move a_second a_commit
permutation a_rr b_move a_first a_second a_commit
