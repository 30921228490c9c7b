//! Running a plan.
//!
//! One push-driven [`Pipeline`](pipeline::Pipeline) runs every job. A [`Run`] feeds it from the plan's sources on as
//! many threads as it may, and a [`Driver`] feeds it by hand.

mod burst;
pub mod checkpoint;
pub mod cluster;
mod deferred;
mod driver;
mod explain;
mod input;
mod job;
mod part;
mod pipeline;
mod quiet;
mod run;

pub use deferred::deferred;
pub use driver::{Driver, Feed};
pub use explain::{describe_job, explain};
pub use job::{Counts, Output, Status};
pub use run::{Options, Run};
