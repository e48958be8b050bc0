//! The banked cache of densely numbered logs.
