# A cursor locks each row as it is fetched, and returns its newest version.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; DECLARE c CURSOR FOR SELECT * FROM hold ORDER BY id FOR UPDATE; }
step a_fetch { FETCH c; }
step a_change { UPDATE hold SET tonnes = -tonnes WHERE CURRENT OF c RETURNING *; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_free { SELECT id FROM hold ORDER BY id FOR UPDATE SKIP LOCKED; }
step b_change { UPDATE hold SET tonnes = 22 WHERE id = 2; }
step b_commit { COMMIT; }

permutation a_fetch b_free a_fetch b_commit a_commit
permutation a_fetch b_change a_fetch b_commit a_change a_commit
