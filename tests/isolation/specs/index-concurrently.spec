# An index is built, rebuilt or dropped beside open transactions, which it waits for and never blocks.
setup {
  CREATE TABLE ship (id int PRIMARY KEY, berth int, name text);
  INSERT INTO ship SELECT n, n, 'ship ' || n FROM generate_series(1, 5) n;
}
teardown { DROP TABLE ship; }

session a
step a_begin { BEGIN; }
step a_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_move { UPDATE ship SET berth = 10 WHERE id = 1; }
step a_read { SET LOCAL enable_seqscan = off; SELECT id, berth FROM ship WHERE berth > 0 AND id > 0 ORDER BY berth; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_add { INSERT INTO ship VALUES (6, 6); }
step b_move { UPDATE ship SET berth = 20 WHERE id = 2; }
step b_rename { UPDATE ship SET name = 'renamed' WHERE id = 3; }
step b_clash { INSERT INTO ship VALUES (7, 4); }
step b_commit { COMMIT; }

session c
setup { SET enable_seqscan = off; }
step c_create { CREATE UNIQUE INDEX CONCURRENTLY by_berth ON ship (berth); }
step c_reindex { REINDEX INDEX CONCURRENTLY ship_pkey; }
step c_drop { DROP INDEX CONCURRENTLY by_berth; }
step c_read { SELECT id, berth FROM ship WHERE berth > 0 ORDER BY berth, id; }

session d
step d_watch {
  SELECT command, phase, lockers_total - lockers_done AS awaited FROM pg_stat_progress_create_index
  WHERE relid = 'ship'::regclass;
}
step d_states {
  SELECT indexrelid::regclass::text AS name, indisready, indisvalid FROM pg_index
  WHERE indrelid = 'ship'::regclass ORDER BY 1;
}

# Writers from before the build, and from before its validation.
permutation a_begin a_move c_create d_watch d_states b_begin b_add b_move b_rename a_commit b_commit c_read
permutation a_begin a_move c_create b_begin b_clash a_commit b_commit d_states b_add c_read
permutation a_begin a_move c_create b_clash a_commit d_states
# An old snapshot keeps the index invalid, but it is enforced.
permutation a_repeatable b_move c_create d_watch d_states b_clash a_read a_commit d_states c_read
# Readers of an index that is going.
permutation a_begin a_read c_reindex d_watch d_states b_add a_read a_commit d_states
permutation c_create a_begin a_read c_drop d_states b_clash a_read a_commit d_states b_clash
