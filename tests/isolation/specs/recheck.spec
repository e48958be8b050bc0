# After a wait, READ COMMITTED tries its condition and its SET list on the newest version.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_raise { UPDATE hold SET tonnes = tonnes + 25 WHERE id = 1; }
step a_renumber { UPDATE hold SET id = 9 WHERE id = 1; }
step a_replace { DELETE FROM hold WHERE id = 1; INSERT INTO hold VALUES (1, 10); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_light { UPDATE hold SET tonnes = -tonnes WHERE tonnes < 25 RETURNING *; }
step b_by_key { UPDATE hold SET tonnes = tonnes * 2 WHERE id = 1 RETURNING *; }
step b_delete { DELETE FROM hold WHERE tonnes < 50 RETURNING *; }
step b_sorted { SELECT * FROM hold ORDER BY tonnes FOR UPDATE; }
step b_limited { SELECT * FROM hold WHERE tonnes < 25 ORDER BY id LIMIT 1 FOR UPDATE; }
step b_subquery { UPDATE hold SET tonnes = tonnes + (SELECT sum(tonnes) FROM hold) WHERE id = 1 RETURNING *; }
step b_nested { SELECT sum(tonnes) FROM (SELECT tonnes FROM hold FOR SHARE) locked; }

permutation a_raise b_light a_commit
permutation a_raise b_light a_rollback
permutation a_raise b_by_key a_raise a_commit
permutation a_renumber b_by_key a_commit
permutation a_renumber b_light a_commit
permutation a_replace b_by_key a_commit
permutation a_raise b_delete a_commit
permutation a_raise b_sorted a_commit
permutation a_raise b_limited a_commit
permutation a_raise b_subquery a_commit
permutation a_raise b_nested a_commit
