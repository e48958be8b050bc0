# Two transactions create or drop the same table, and a constraint is validated beside writers.
setup {
  CREATE TABLE ship (id int PRIMARY KEY);
  CREATE TABLE crew (ship int);
  INSERT INTO ship VALUES (1);
  INSERT INTO crew VALUES (1);
  ALTER TABLE crew ADD CONSTRAINT aboard FOREIGN KEY (ship) REFERENCES ship NOT VALID;
}
teardown { DROP TABLE IF EXISTS crew, ship, port; }

session a
setup { BEGIN; }
step a_create { CREATE TABLE port (n int); }
step a_drop { DROP TABLE crew; }
step a_validate { ALTER TABLE crew VALIDATE CONSTRAINT aboard; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_read { SELECT * FROM port; }
step b_create { CREATE TABLE port (n int); }
step b_drop { DROP TABLE crew; }
step b_drop_if { DROP TABLE IF EXISTS crew; }
step b_hire { INSERT INTO crew VALUES (1); }
step b_scrap { DELETE FROM ship; }
step b_vacuum { VACUUM crew; }

permutation a_create b_read a_commit b_read
permutation a_create b_create a_rollback b_read
permutation a_drop b_drop a_commit
permutation a_drop b_drop_if a_commit
permutation a_drop b_scrap a_commit
permutation a_validate b_hire b_scrap b_vacuum a_commit
