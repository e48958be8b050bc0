# Changes to a table wait for its users, and those who wait for a change then see it, even with a
# plan from before.
setup {
  CREATE TABLE hold (id int PRIMARY KEY, tonnes int);
  INSERT INTO hold VALUES (1, 10), (2, 20), (3, 30);
}
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_truncate { TRUNCATE hold; }
step a_replace { DROP TABLE hold; CREATE TABLE hold (id int, name text); INSERT INTO hold VALUES (1, 'new'); }
step a_drop { DROP TABLE hold; }
step a_rename { ALTER TABLE hold RENAME TO bilge; CREATE TABLE hold AS SELECT 1 AS id; DROP TABLE bilge; }
step a_add_column { ALTER TABLE hold ADD wet bool DEFAULT false; }
step a_add_check { ALTER TABLE hold ADD CHECK (tonnes < 35); }
step a_index { CREATE UNIQUE INDEX ON hold (tonnes); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step b_read { SELECT * FROM hold WHERE id = 1; }
step b_heavy { INSERT INTO hold VALUES (4, 40); }
step b_twin { INSERT INTO hold VALUES (5, 30); }
step b_commit { COMMIT; }
teardown { CREATE TABLE IF NOT EXISTS hold (); }

permutation b_begin b_read a_truncate b_read b_commit a_commit b_read
permutation b_read a_truncate b_read a_rollback
permutation b_rr a_truncate a_commit b_read b_commit
permutation b_read a_replace b_read a_commit
permutation b_read a_replace b_read a_rollback
permutation b_read a_drop b_read a_commit
permutation b_read a_rename b_read a_commit
permutation b_read a_add_column b_read a_commit
permutation a_add_check b_heavy a_commit
permutation b_begin b_heavy a_add_check b_commit a_commit
permutation a_index b_read b_twin a_commit
permutation b_begin b_twin a_index b_commit a_commit
