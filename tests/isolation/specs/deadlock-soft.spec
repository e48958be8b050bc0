# A cycle that runs through a queue's order, and not through held locks alone, is broken by
# letting the later waiter go first. Nobody fails.
setup { CREATE TABLE fore (n int); CREATE TABLE aft (n int); }
teardown { DROP TABLE fore, aft; }

session a
setup { SET deadlock_timeout = '1min'; BEGIN; }
step a_read_fore { LOCK fore IN ACCESS SHARE MODE; }
step a_read_aft { LOCK aft IN ACCESS SHARE MODE; }
step a_commit { COMMIT; }

session b
setup { SET deadlock_timeout = '1min'; BEGIN; }
step b_own_fore { LOCK fore; }
step b_commit { COMMIT; }

session c
setup { SET deadlock_timeout = '10ms'; BEGIN; }
step c_own_aft { LOCK aft; }
step c_read_fore { LOCK fore IN ACCESS SHARE MODE; }
step c_commit { COMMIT; }

permutation a_read_fore c_own_aft b_own_fore a_read_aft c_read_fore(*) c_commit a_commit b_commit
