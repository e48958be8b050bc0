# Each row lock, and each kind of change, against each row lock.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_key_share { SELECT id FROM hold WHERE id = 1 FOR KEY SHARE; }
step a_share { SELECT id FROM hold WHERE id = 1 FOR SHARE; }
step a_no_key_update { SELECT id FROM hold WHERE id = 1 FOR NO KEY UPDATE; }
step a_update { SELECT id FROM hold WHERE id = 1 FOR UPDATE; }
step a_change { UPDATE hold SET tonnes = 11 WHERE id = 1; }
step a_keep_key { UPDATE hold SET id = 1 WHERE id = 1; }
step a_change_key { UPDATE hold SET id = 9 WHERE id = 1; }
step a_delete { DELETE FROM hold WHERE id = 1; }
teardown { ROLLBACK; }

session b
step key_share { SELECT * FROM hold WHERE id = 1 FOR KEY SHARE NOWAIT; }
step share { SELECT * FROM hold WHERE id = 1 FOR SHARE NOWAIT; }
step no_key_update { SELECT * FROM hold WHERE id = 1 FOR NO KEY UPDATE NOWAIT; }
step update { SELECT * FROM hold WHERE id = 1 FOR UPDATE NOWAIT; }

permutation a_key_share key_share share no_key_update update
permutation a_share key_share share no_key_update update
permutation a_no_key_update key_share share no_key_update update
permutation a_update key_share share no_key_update update
permutation a_change key_share share no_key_update update
permutation a_keep_key key_share share no_key_update update
permutation a_change_key key_share share no_key_update update
permutation a_delete key_share share no_key_update update
permutation a_update a_change key_share
permutation a_update a_key_share key_share
permutation a_key_share a_share key_share no_key_update
