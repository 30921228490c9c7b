//! Event-time windows on Arrow. Each module imports only from those listed above it.

pub mod error;

pub mod time;

pub mod flow;

pub mod window;

pub mod keys;

pub mod expr;

pub mod aggregate;

pub mod operator;

pub mod io;

pub mod plan;

pub mod runtime;

pub mod sql;

pub mod explore;

#[cfg(feature = "python")]
mod python;
