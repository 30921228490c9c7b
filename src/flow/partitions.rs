//! The partitions of a source whose rows are in order only within each.

use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Partitions {
    /// The one that the latest morsel came from.
    pub current: Option<u32>,
    /// Those that have not ended, each with how long it has been connected, caught up and silent.
    pub open: Vec<(u32, Duration)>,
}
