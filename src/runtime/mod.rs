//! Running a plan.

pub mod checkpoint;
