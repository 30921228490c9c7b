//! The running parts of a job.
//!
//! A job advances in [turns](Turn). In each, one thread carries a piece of input through every [`Stage`]. Several
//! turns run at once; whatever must see them in input order sits behind a [`Turnstile`].

mod over;
mod stage;
mod turn;

pub use over::Frame;
pub use stage::{Operator, Outlook, Stage, in_order, stateless};
pub use turn::{Late, Turn, Turnstile};
