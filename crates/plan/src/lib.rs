//! Syntax tree to bound, optimised plan.
