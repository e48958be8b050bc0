# What a savepoint read still counts after it is rolled back.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_check { SAVEPOINT s; SELECT sum(tonnes) FROM hold; ROLLBACK TO s; }
step a_load { SAVEPOINT t; UPDATE hold SET tonnes = 0 WHERE id = 1; RELEASE t; }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_check { SELECT sum(tonnes) FROM hold; }
step b_load { SAVEPOINT s; UPDATE hold SET tonnes = 0 WHERE id = 2; }
step b_commit { COMMIT; }

permutation a_check b_check a_load b_load a_commit b_commit
permutation a_check a_load b_check b_load b_commit a_commit
