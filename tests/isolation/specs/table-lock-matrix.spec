# Each mode of table lock against each other.
setup { CREATE TABLE hold (); }
teardown { DROP TABLE hold; }

session a
setup { BEGIN; }
step a_access_share { LOCK hold IN ACCESS SHARE MODE; }
step a_row_share { LOCK hold IN ROW SHARE MODE; }
step a_row_exclusive { LOCK hold IN ROW EXCLUSIVE MODE; }
step a_share_update_exclusive { LOCK hold IN SHARE UPDATE EXCLUSIVE MODE; }
step a_share { LOCK hold IN SHARE MODE; }
step a_share_row_exclusive { LOCK hold IN SHARE ROW EXCLUSIVE MODE; }
step a_exclusive { LOCK hold IN EXCLUSIVE MODE; }
step a_access_exclusive { LOCK hold IN ACCESS EXCLUSIVE MODE; }
teardown { ROLLBACK; }

session b
setup { BEGIN; SAVEPOINT s; }
step access_share { ROLLBACK TO s; LOCK hold IN ACCESS SHARE MODE NOWAIT; }
step row_share { ROLLBACK TO s; LOCK hold IN ROW SHARE MODE NOWAIT; }
step row_exclusive { ROLLBACK TO s; LOCK hold IN ROW EXCLUSIVE MODE NOWAIT; }
step share_update_exclusive { ROLLBACK TO s; LOCK hold IN SHARE UPDATE EXCLUSIVE MODE NOWAIT; }
step share { ROLLBACK TO s; LOCK hold IN SHARE MODE NOWAIT; }
step share_row_exclusive { ROLLBACK TO s; LOCK hold IN SHARE ROW EXCLUSIVE MODE NOWAIT; }
step exclusive { ROLLBACK TO s; LOCK hold IN EXCLUSIVE MODE NOWAIT; }
step access_exclusive { ROLLBACK TO s; LOCK hold IN ACCESS EXCLUSIVE MODE NOWAIT; }
teardown { ROLLBACK; }

permutation a_access_share access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_row_share access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_row_exclusive access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_share_update_exclusive access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_share access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_share_row_exclusive access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_exclusive access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
permutation a_access_exclusive access_share row_share row_exclusive share_update_exclusive share share_row_exclusive exclusive access_exclusive
