//! Storage on the simulated disk.

mod crash;
mod heap;
mod histories;
mod rig;
mod tree;
