//! Key columns to dense ids, and back.
