# Notifications go out at commit, in commit order, to listeners that are between transactions.

session a
step a_begin { BEGIN; }
step a_notify { NOTIFY bell, 'a'; NOTIFY horn; NOTIFY bell, 'a'; SELECT pg_notify('bell', 'again'); }
step a_undone { SAVEPOINT s; NOTIFY bell, 'undone'; ROLLBACK TO s; NOTIFY bell, 'kept'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_notify { NOTIFY bell, 'b'; }

session c
step c_listen { LISTEN bell; }
step c_unlisten { UNLISTEN bell; }
step c_begin { BEGIN; }
step c_poll { SHOW transaction_read_only; }
step c_commit { COMMIT; }
step c_rollback { ROLLBACK; }
teardown { UNLISTEN *; }

permutation c_listen a_begin a_notify c_poll b_notify a_commit c_poll
permutation c_listen a_begin a_notify a_rollback c_poll
permutation c_listen a_begin a_undone a_commit c_poll
permutation c_listen c_begin b_notify b_notify c_poll c_commit
permutation b_notify c_listen c_poll c_unlisten b_notify c_poll
permutation a_begin a_notify c_listen a_commit c_poll
permutation c_begin c_listen b_notify c_commit c_poll
permutation c_begin c_listen c_rollback b_notify c_poll
