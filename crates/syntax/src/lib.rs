//! SQL text to syntax tree.
//!
//! The tree in [`ast`] says what was written and nothing more: no name is resolved and no type
//! is known. It lives in a charged arena, borrows from the text, and needs no `Drop`.

#![forbid(unsafe_code)]

pub mod ast;
