# Each finds a berth free and books it. The range that they read was empty, by index or by table.
setup {
  CREATE TABLE booking (berth int, ship text);
  CREATE INDEX ON booking (berth);
  INSERT INTO booking SELECT n, 'other' FROM generate_series(100, 2000) n;
}
teardown { DROP TABLE booking; }

session a
setup { SET enable_seqscan = off; }
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_look { SELECT count(*) FROM booking WHERE berth BETWEEN 5 AND 9; }
step a_scan { SELECT count(*) FROM booking WHERE ship <> 'other'; }
step a_book { INSERT INTO booking VALUES (7, 'Ada'); }
step a_commit { COMMIT; }

session b
setup { SET enable_seqscan = off; }
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_look { SELECT count(*) FROM booking WHERE berth = 7; }
step b_book { INSERT INTO booking VALUES (7, 'Bea'); }
step b_move { UPDATE booking SET berth = 7 WHERE berth = 1500; }
step b_look_far { SELECT count(*) FROM booking WHERE berth = 5000; }
step b_book_far { INSERT INTO booking VALUES (5000, 'Bea'); }
step b_commit { COMMIT; }

session c
step c_split { INSERT INTO booking SELECT 1, 'other' FROM generate_series(1, 2000); }

permutation a_rc b_rc a_look b_look a_book b_book a_commit b_commit
permutation a_rr b_rr a_look b_look a_book b_book a_commit b_commit
permutation a_ser b_ser a_look b_look a_book b_book a_commit b_commit
permutation a_ser b_ser a_scan b_look a_book b_book a_commit b_commit
permutation a_ser b_ser a_look b_look a_book b_move a_commit b_commit
permutation a_ser b_ser a_look b_look c_split a_book b_book a_commit b_commit
permutation a_ser b_ser a_look b_look_far a_book b_book_far a_commit b_commit
