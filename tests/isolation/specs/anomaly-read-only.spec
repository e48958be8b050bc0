# A report that only reads can still see a closed voyage without cargo that later joins it.
# READ ONLY DEFERRABLE waits for a snapshot with which that cannot happen.
setup {
  CREATE TABLE voyage (current int);
  CREATE TABLE cargo (voyage int, tonnes int);
  INSERT INTO voyage VALUES (1);
}
teardown { DROP TABLE voyage, cargo; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_look { SELECT current FROM voyage; }
step a_load { INSERT INTO cargo VALUES (1, 50); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_close { BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE voyage SET current = 2; COMMIT; }

session c
step c_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step c_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step c_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step c_read_only { BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY; }
step c_deferrable { BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; }
step c_report { SELECT current, (SELECT sum(tonnes) FROM cargo) FROM voyage; }
step c_commit { COMMIT; }

permutation a_rc a_look b_close c_rc c_report c_commit a_load a_commit
permutation a_rr a_look b_close c_rr c_report c_commit a_load a_commit
permutation a_ser a_look b_close c_ser c_report c_commit a_load a_commit
permutation a_ser a_look b_close a_load a_commit
permutation a_ser a_look b_close a_load c_read_only c_report a_commit c_commit
permutation a_ser a_look c_read_only c_report b_close a_load a_commit c_commit
permutation a_ser a_look b_close c_deferrable c_report a_load a_commit c_commit
permutation a_ser a_look c_deferrable c_report a_load a_commit c_commit
permutation a_ser a_look b_close c_deferrable c_report a_rollback c_commit
permutation a_rr a_look b_close c_deferrable c_report a_load a_commit c_commit
