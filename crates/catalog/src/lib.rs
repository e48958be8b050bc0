//! The schema, as rows in ordinary tables.
