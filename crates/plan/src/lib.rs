//! Syntax tree to bound, optimised plan.
//!
//! [`Planner`] is the way in. It binds a statement (names, types and every error that has a
//! position) to a logical tree, then chooses scans, joins and their order, which gives a [`Plan`].

#![forbid(unsafe_code)]

mod expr;
mod modify;
mod node;
mod plan;
mod planner;
mod schema;
mod window;

pub use expr::*;
pub use modify::*;
pub use node::*;
pub use plan::*;
pub use planner::*;
pub use plimsoll_catalog::Action as KeyAction;
pub use plimsoll_syntax::ast::{FrameExclusion, FrameUnit, LockStrength, LockWait, MergeMatch};
pub use schema::*;
pub use window::*;
