# Timeouts and cancellation end each kind of wait, and leave the queue behind them working.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_row { UPDATE hold SET tonnes = 0 WHERE id = 1; }
step a_table { LOCK hold; }
step a_advisory { SELECT pg_advisory_xact_lock(1); }
step a_cancel { SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'waiter'; }
teardown { ROLLBACK; }

session b
setup { RESET ALL; SET application_name = 'waiter'; }
step b_lock_timeout { SET lock_timeout = '10ms'; SET statement_timeout = '1min'; }
step b_statement_timeout { SET lock_timeout = '1min'; SET statement_timeout = '200ms'; }
step b_row { DELETE FROM hold WHERE id = 1; }
step b_key { INSERT INTO hold VALUES (1, 0); }
step b_read { SELECT count(*) FROM hold; }
step b_table { BEGIN; LOCK hold; }
step b_advisory { SELECT pg_advisory_lock(1); }
step b_rollback { ROLLBACK; }
teardown { RESET ALL; }

session c
step c_read { SELECT count(*) FROM hold; }

permutation a_row b_lock_timeout b_row(*) b_key(*) b_read
permutation a_table b_lock_timeout b_read(*)
permutation a_advisory b_lock_timeout b_advisory(*)
permutation a_row b_statement_timeout b_row(*)
permutation a_table b_statement_timeout b_read(*)
permutation a_row b_row a_cancel(b_row) b_read
permutation a_row b_table c_read(b_table) a_cancel(c_read) b_rollback
