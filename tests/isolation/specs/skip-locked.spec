# Workers take different jobs from a queue, and NOWAIT fails where they would skip.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_take { SELECT id FROM hold ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED; }
step a_share { SELECT id FROM hold ORDER BY id LIMIT 1 OFFSET 1 FOR SHARE; }
step a_table { LOCK hold IN EXCLUSIVE MODE; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_take { SELECT id FROM hold ORDER BY tonnes LIMIT 1 FOR UPDATE SKIP LOCKED; }
step b_share { SELECT id FROM hold ORDER BY id FOR SHARE SKIP LOCKED; }
step b_nowait { SELECT id FROM hold ORDER BY id FOR UPDATE NOWAIT; }
step b_commit { COMMIT; }

session c
step c_pop { DELETE FROM hold WHERE id = (SELECT id FROM hold ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id; }
step c_pop_all { WITH job AS (SELECT id FROM hold FOR UPDATE SKIP LOCKED) DELETE FROM hold USING job WHERE hold.id = job.id RETURNING hold.id; }

permutation a_take b_take c_pop c_pop a_commit c_pop b_commit
permutation a_take b_take c_pop_all a_commit b_commit
permutation a_share b_take b_share a_commit b_commit
permutation a_take b_share b_nowait a_commit b_commit
# Neither clause applies to the lock on the table.
permutation a_table b_nowait a_commit b_commit
