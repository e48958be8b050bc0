//! Heaps, B-link trees, checkpoints and recovery.
