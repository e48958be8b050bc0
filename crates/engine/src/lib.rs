//! Sessions, statement dispatch, DDL, COPY and system views.
