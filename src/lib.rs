//! A transactional SQL database that stays under one memory limit.
