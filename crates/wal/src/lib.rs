//! The redo log.
