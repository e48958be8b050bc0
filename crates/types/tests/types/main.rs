//! Checks values against PostgreSQL's, and the properties that storage and indexes rely on.

mod evaluate;
mod properties;
mod recorded;
mod samples;
