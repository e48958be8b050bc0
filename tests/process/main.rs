//! Tests from the outside: the built program, driven through its command line, its socket and
//! signals, and the embedded API.

mod crash;
mod embedded;
mod import;
mod lifecycle;
mod login;
mod memory;
mod memory_cases;
mod program;
mod protocol;
mod shell;
mod terminal;
mod wire;
