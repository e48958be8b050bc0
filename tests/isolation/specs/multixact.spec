# Several transactions lock one row. Its locks follow it to new versions, and end one by one.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_key_share { SELECT * FROM hold WHERE id = 1 FOR KEY SHARE; }
step a_share { SELECT * FROM hold WHERE id = 1 FOR SHARE; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_share { SELECT * FROM hold WHERE id = 1 FOR SHARE; }
step b_change { UPDATE hold SET tonnes = tonnes + 1 WHERE id = 1; }
step b_change_key { UPDATE hold SET id = 9 WHERE id = 1; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step c_change { UPDATE hold SET tonnes = tonnes + 100 WHERE id = 1 RETURNING *; }
step c_delete { DELETE FROM hold WHERE id = 1 RETURNING *; }
step c_vacuum { VACUUM FREEZE hold; }
step c_show { SELECT * FROM hold ORDER BY id; }

permutation a_share b_share c_change a_commit b_commit
permutation a_share b_share c_change b_rollback a_commit
permutation a_key_share b_share c_change b_commit c_delete a_commit
permutation a_share b_share b_change a_commit b_commit c_show
permutation a_key_share b_change c_show b_commit c_show c_delete a_commit
permutation a_key_share b_change b_rollback c_change c_delete a_commit
permutation b_change a_key_share b_commit c_delete a_commit
permutation b_change b_change a_key_share b_change_key a_commit b_commit c_show
permutation b_change b_change_key a_key_share b_commit a_commit
permutation b_change b_change_key a_key_share b_rollback c_delete a_commit
permutation a_key_share b_change b_commit c_vacuum c_show c_delete a_commit
permutation a_key_share b_change b_rollback a_commit c_vacuum c_show
