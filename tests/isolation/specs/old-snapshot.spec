# Vacuum and index builds keep what an old snapshot or an open cursor can still see.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { SET enable_seqscan = off; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_declare { BEGIN; DECLARE c CURSOR FOR SELECT * FROM hold ORDER BY id; FETCH c; }
step a_fetch { FETCH ALL c; }
step a_by_key { SELECT * FROM hold WHERE id > 0 ORDER BY id; }
step a_by_tonnes { SELECT * FROM hold WHERE tonnes = 20; }
step a_commit { COMMIT; }

session b
step b_change { UPDATE hold SET tonnes = tonnes + 1; UPDATE hold SET id = 9 WHERE id = 1; DELETE FROM hold WHERE id = 3; }
step b_vacuum { VACUUM hold; }
step b_index { CREATE INDEX ON hold (tonnes); }

permutation a_rr b_change b_vacuum a_by_key a_commit b_vacuum a_by_key
permutation a_rr b_change b_index a_by_tonnes a_commit a_by_tonnes
permutation a_declare b_change a_by_key b_vacuum a_fetch a_commit
