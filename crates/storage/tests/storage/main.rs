//! Storage on the simulated disk.

mod crash;
mod heap;
mod histories;
mod large;
mod rig;
mod tree;
mod vacuum;
