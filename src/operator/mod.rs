//! The running parts of a job.
//!
//! A job advances in [turns](Turn). In each, one thread carries a piece of input through every [`Stage`]. Several
//! turns run at once; whatever must see them in input order sits behind a [`Turnstile`].

mod chains;
mod event_time;
mod held;
mod join;
mod late;
mod over;
mod processing_time;
mod sorting;
mod stage;
mod top_n;
mod turn;
mod union;
pub mod window;

pub use chains::Keying;
pub use event_time::{EventTimeStage, Timestamps};
pub use join::{Drawn, JoinKind, JoinSide, Pairing};
pub use late::{drop_late, is_ahead};
pub use over::{Frame, Framing, Measure};
pub use processing_time::Stamper;
pub use stage::{Operator, Outlook, Stage, in_order, stateless};
pub use top_n::Ranking;
pub use turn::{BadRows, Failure, Late, Turn, Turnstile};
pub use union::{Merger, Tributary};
