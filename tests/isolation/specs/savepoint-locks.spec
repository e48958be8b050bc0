# Rolling back to a savepoint gives up what was locked since, and only that.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_save { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_release { RELEASE s; }
step a_fail { SELECT 1 / 0; }
step a_key_share { SELECT id FROM hold WHERE id = 1 FOR KEY SHARE; }
step a_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }
step a_lock { SELECT id FROM hold WHERE id = 1 FOR UPDATE; }
step a_change { UPDATE hold SET tonnes = tonnes + 1 WHERE id = 1; }
step a_insert { INSERT INTO hold VALUES (4, 40); }
step a_table { LOCK hold; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_change { UPDATE hold SET tonnes = tonnes + 100 WHERE id = 1 RETURNING *; }
step b_delete { DELETE FROM hold WHERE id = 1 RETURNING *; }
step b_share { SELECT * FROM hold WHERE id = 1 FOR SHARE; }
step b_insert { INSERT INTO hold VALUES (4, 44); }

permutation a_save a_change b_change a_undo a_commit
permutation a_save a_change b_change a_release a_commit
permutation a_save a_change b_change a_fail a_rollback
permutation a_change b_change a_fail a_rollback
permutation a_save a_insert b_insert a_undo a_commit
permutation a_save a_table b_share a_undo a_commit
permutation a_share a_save a_lock b_share a_undo b_change a_commit
permutation a_key_share a_save a_change b_change a_undo b_delete a_commit
permutation a_lock a_save a_change a_undo b_share a_commit
permutation a_change a_save a_change a_undo b_change a_commit
permutation a_save a_save a_change a_release a_undo b_change a_commit
