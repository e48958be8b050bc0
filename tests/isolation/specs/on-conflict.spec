# An upsert waits for the row in its way, then acts on a version that its snapshot may not see.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_insert { INSERT INTO hold VALUES (4, 40); }
step a_change { UPDATE hold SET tonnes = 11 WHERE id = 1; }
step a_delete { DELETE FROM hold WHERE id = 1; }
step a_renumber { UPDATE hold SET id = 9 WHERE id = 1; }
step a_key_share { SELECT id FROM hold WHERE id = 1 FOR KEY SHARE; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_nothing { INSERT INTO hold VALUES (4, 1) ON CONFLICT DO NOTHING RETURNING *; }
step b_add { INSERT INTO hold VALUES (4, 1) ON CONFLICT (id) DO UPDATE SET tonnes = hold.tonnes + excluded.tonnes RETURNING *; }
step b_add_old { INSERT INTO hold VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET tonnes = hold.tonnes + 1 RETURNING *; }
step b_filtered { INSERT INTO hold VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET tonnes = 0 WHERE hold.tonnes > 10 RETURNING *; }
step b_commit { COMMIT; }

permutation b_rc a_insert b_nothing a_commit b_commit
permutation b_rr a_insert b_nothing a_commit b_commit
permutation b_ser a_insert b_nothing a_commit b_commit
permutation b_rc a_insert b_add a_commit b_commit
permutation b_rr a_insert b_add a_commit b_commit
permutation b_ser a_insert b_add a_commit b_commit
permutation b_rc a_insert b_nothing a_rollback b_commit
permutation b_rr a_insert b_add a_rollback b_add b_commit
permutation b_rc a_change b_add_old a_commit b_commit
permutation b_rr a_change b_add_old a_commit b_commit
permutation b_rc a_delete b_add_old a_commit b_commit
permutation b_rc a_renumber b_add_old a_commit b_commit
permutation b_rc a_change b_filtered a_commit b_commit
permutation b_rc a_key_share b_add_old a_commit b_commit
# The row is locked even when the condition fails.
permutation b_rc b_filtered a_change b_commit a_commit
