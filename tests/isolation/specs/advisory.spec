# Advisory locks nest, share, and last for the session or for the transaction.

session a
step a_lock { SELECT pg_advisory_lock(1); }
step a_shared { SELECT pg_advisory_lock_shared(1); }
step a_unlock { SELECT pg_advisory_unlock(1); }
step a_unlock_all { SELECT pg_advisory_unlock_all(); }
step a_begin { BEGIN; }
step a_save { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_xact { SELECT pg_advisory_xact_lock(1); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_lock { SELECT pg_advisory_xact_lock(1); }
step b_shared { SELECT pg_advisory_xact_lock_shared(1); }
step b_try { SELECT pg_try_advisory_xact_lock(1) AS alone, pg_try_advisory_xact_lock_shared(1) AS shared, pg_try_advisory_xact_lock(0, 1) AS pair; }

permutation a_lock a_lock b_try b_lock a_unlock a_unlock a_unlock
permutation a_shared b_try b_shared b_lock a_unlock a_unlock_all
permutation a_begin a_xact b_shared a_unlock_all a_commit
permutation a_begin a_lock a_rollback b_lock a_unlock
permutation a_begin a_save a_xact b_lock a_undo a_commit
permutation a_begin a_lock a_xact a_unlock b_try a_commit b_try
