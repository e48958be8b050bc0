# Waiters for a table go in order, except that a holder passes those who wait for it.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { SET application_name = 'a'; BEGIN; }
step a_read { SELECT count(*) FROM hold; }
step a_write { INSERT INTO hold VALUES (4, 40); }
step a_commit { COMMIT; }

session b
setup { SET application_name = 'b'; BEGIN; }
step b_lock { LOCK hold; }
step b_share { LOCK hold IN SHARE MODE; }
step b_commit { COMMIT; }

session c
setup { SET application_name = 'c'; }
step c_read { SELECT count(*) FROM hold; }
step c_write { DELETE FROM hold WHERE id = 1; }

session watcher
step locks {
  SELECT application_name, mode, granted, NULLIF(wait_event, 'ClientRead') AS wait_event,
    (SELECT application_name FROM pg_stat_activity WHERE pid = ANY (pg_blocking_pids(l.pid))) AS blocker
  FROM pg_locks l JOIN pg_stat_activity USING (pid)
  WHERE relation = 'hold'::regclass ORDER BY 1, 2;
}

permutation a_read b_lock c_read a_commit b_commit
permutation a_read b_lock a_write a_commit b_commit
permutation a_write b_share c_read c_write locks a_commit b_commit
