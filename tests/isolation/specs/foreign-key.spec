# A new child locks its parent's key, and a parent's removal finds children that it cannot see.
setup {
  CREATE TABLE ship (id int PRIMARY KEY, name text);
  CREATE TABLE crew (id int PRIMARY KEY, ship int REFERENCES ship);
  INSERT INTO ship VALUES (1, 'Ada');
}
teardown { DROP TABLE crew, ship; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_look { SELECT count(*) FROM crew; }
step a_hire { INSERT INTO crew VALUES (1, 1); }
step a_hire_new { INSERT INTO crew VALUES (1, 2); }
step a_rename { UPDATE ship SET name = 'Ann'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_hire { INSERT INTO crew VALUES (2, 1); }
step b_launch { INSERT INTO ship VALUES (2, 'Bea'); }
step b_rename { UPDATE ship SET name = 'Bea'; }
step b_renumber { UPDATE ship SET id = 9; }
step b_scrap { DELETE FROM ship; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

permutation a_rc b_rc a_hire b_scrap a_commit b_commit
permutation a_rr b_rr a_hire b_scrap a_commit b_commit
permutation a_ser b_ser a_hire b_scrap a_commit b_commit
permutation a_rc b_rc b_scrap a_hire b_commit a_commit
permutation a_rr b_rr b_scrap a_hire b_commit a_commit
permutation a_ser b_ser b_scrap a_hire b_commit a_commit
permutation a_rc b_rc a_hire b_scrap a_rollback b_commit
permutation a_rc b_rc b_scrap a_hire b_rollback a_commit
permutation a_rc b_rc a_hire b_renumber a_commit b_commit
permutation a_rc b_rc b_renumber a_hire b_commit a_commit
permutation a_rc b_rc a_hire b_hire a_rename b_rename a_commit b_commit
permutation a_rr b_rc a_look b_rename b_commit a_hire a_commit
permutation a_rc b_rc b_launch a_hire_new b_commit a_commit
permutation a_rr b_rc a_look b_launch b_commit a_hire_new a_commit
