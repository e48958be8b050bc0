//! Values and functions.
