//! The page cache: every table and index page is read and changed here, pinned and latched.
//!
//! The pool grows into whatever the budget has idle, and gives 2 MB chunks back on request. It
//! knows of a page only its first [`HEADER`] bytes.

mod evict;
mod files;
mod frame;
mod guard;
mod latch;
mod pins;
mod pool;
mod seal;
mod table;

use plimsoll_base::sync;

pub use files::{DataFile, Files};
pub use guard::{Pin, ReadPage, WritePage};
pub use pool::{Pool, PoolSession};
pub use seal::{HEADER, Page, page_lsn, set_page_lsn};
