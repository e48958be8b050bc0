//! Storage on the simulated disk.

mod crash;
mod heap;
mod rig;
mod tree;
