//! Sorting and spooling byte rows within a grant.
