# Changes wait for the row locks that they conflict with, and waiters go in their turn.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_key_share { SELECT id FROM hold WHERE id = 1 FOR KEY SHARE; }
step a_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }
step a_change { UPDATE hold SET tonnes = tonnes * 10 + 1 WHERE id = 1 RETURNING *; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_change { UPDATE hold SET tonnes = tonnes * 10 + 2 WHERE id = 1 RETURNING *; }
step b_change_key { UPDATE hold SET id = 9 WHERE id = 1 RETURNING *; }
step b_delete { DELETE FROM hold WHERE id = 1 RETURNING *; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step c_change { UPDATE hold SET tonnes = tonnes * 10 + 3 WHERE id = 1 RETURNING *; }
step c_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }

permutation a_key_share b_change b_commit a_commit
permutation a_key_share b_change_key a_commit b_commit
permutation a_key_share b_delete a_commit b_commit
permutation a_share b_change a_commit b_commit
permutation a_change b_change c_change a_commit b_commit
permutation a_change b_change c_change a_rollback b_rollback
# A holder strengthens its lock ahead of those who wait for it.
permutation a_share b_change a_change a_commit b_commit
# A sharer does not queue behind a waiting writer.
permutation a_share b_change c_share a_commit b_commit
