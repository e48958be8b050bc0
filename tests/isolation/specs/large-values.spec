# Large values follow their rows: a waiter meets the newest, and an old snapshot keeps its own.
setup {
  CREATE TABLE log (id int PRIMARY KEY, n int, body text);
  INSERT INTO log VALUES (1, 0, repeat('old', 50000));
}
teardown { DROP TABLE log; }

session a
setup { BEGIN; }
step a_replace { UPDATE log SET body = repeat('new', 60000); }
step a_count { UPDATE log SET n = n + 1; }
step a_delete { DELETE FROM log; }
step a_insert { INSERT INTO log VALUES (2, 0, repeat('a', 70000)); }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
step b_count { UPDATE log SET n = n + 10; }
step b_append { UPDATE log SET body = body || '!'; }
step b_if_old { UPDATE log SET n = 99 WHERE body LIKE 'old%'; }
step b_delete { DELETE FROM log RETURNING length(body); }
step b_lock { SELECT length(body) FROM log FOR UPDATE; }
step b_upsert { INSERT INTO log VALUES (2, 0, repeat('b', 9000)) ON CONFLICT (id) DO UPDATE SET body = log.body || excluded.body; }
step b_vacuum { VACUUM log; }
step b_fill { INSERT INTO log VALUES (3, 0, repeat('fill', 50000)); }

session c
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step c_read { SELECT id, n, length(body), md5(body) FROM log ORDER BY id; }
step c_commit { COMMIT; }

permutation a_replace b_count a_commit b_vacuum c_read
permutation a_replace b_append a_commit b_vacuum c_read
permutation a_replace b_append a_abort b_vacuum c_read
permutation a_count b_append a_commit b_vacuum c_read
permutation a_replace b_if_old a_commit c_read
permutation a_replace b_delete a_commit c_read
permutation a_replace b_lock a_commit
permutation a_delete b_append a_commit c_read
permutation a_delete b_count a_abort b_vacuum b_fill c_read
permutation a_insert b_upsert a_commit c_read
permutation c_begin c_read a_delete a_commit b_vacuum b_fill c_read c_commit
