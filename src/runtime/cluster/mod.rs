//! One job in several processes. The caller schedules the work and moves the bytes.
//!
//! Each source has a [front](layout::Front): the steps that take one row at a time, and perhaps a window after them.
//! Three kinds of task each run a part of the same pipeline, and can be repeated:
//!
//! 1. [`Worker::read`] takes one *split* of a source up to the window, and gives a parcel for each lane of keys.
//! 2. [`Worker::fire`] takes one lane's parcels through the window, in input order.
//! 3. [`Worker::carry_on`] merges what the lanes fired, and runs the rest of the job.

mod layout;
mod report;
mod worker;

pub use layout::Split;
pub use worker::{Read, Worker};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checkpoint::{freeze, thaw};
use crate::error::Result;
use crate::flow::State;

/// What travels is in a checkpoint's format, and is refused by any other release.
const RELEASE: &str = concat!("ebbtide ", env!("CARGO_PKG_VERSION"));

fn pack(state: State) -> Result<Vec<u8>> {
    freeze(&[RELEASE.into()], &[state])
}

fn unpack(bytes: &[u8]) -> Result<State> {
    Ok(thaw(&[RELEASE.into()], bytes)?.pop().unwrap_or_default())
}

fn pack_value(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut state = State::default();
    state.set("value", value)?;
    pack(state)
}

fn unpack_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    unpack(bytes)?.get("value")
}
