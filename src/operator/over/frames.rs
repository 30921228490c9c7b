//! Which rows are in each key's frame, and the steps that keep its aggregates up to date.
//!
//! A frame is a queue made of two stacks. Each older row's slot holds the aggregate from that row to the end of the
//! older part, and one more slot holds that of all newer rows. A result combines two slots. When the older part runs
//! out the newer part takes its place, so a row costs the same whatever the frame's length, and nothing is subtracted.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Frame;
use crate::aggregate::{Op, Slot};
use crate::bail;
use crate::error::Result;
use crate::flow::State;
use crate::keys::{KeyId, NONE};
use crate::time::DAWN;

/// Where the two parts of a frame are combined.
const SCRATCH: Slot = 0;

/// What has happened to the frames, for the aggregates to follow.
pub(super) struct Log {
    pub ops: Vec<Op>,
    /// Kept only if asked for.
    pub moves: Option<Vec<Move>>,
    /// The most rows that a frame has held.
    pub longest: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Enter { key: KeyId, slot: Slot, row: u32 },
    Leave { key: KeyId, slot: Slot },
    Answer { key: KeyId },
}

impl Log {
    pub fn new(with_moves: bool) -> Self {
        Self { ops: Vec::new(), moves: with_moves.then(Vec::new), longest: 0 }
    }

    #[inline]
    fn note(&mut self, change: Move) {
        if let Some(moves) = &mut self.moves {
            moves.push(change);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct KeyFrame {
    /// Times and slots, oldest first. A frame with no beginning needs none.
    rows: VecDeque<(i64, Slot)>,
    older: usize,
    /// The aggregate of the newer part. [`NONE`] until a row enters.
    newer: Slot,
    /// The time of the last row to enter, and when it was due.
    last: (i64, i64),
    /// The [`Life::birth`] of the rows in the frame.
    birth: i64,
    life: Option<Life>,
}

/// As in Flink, a key with a `RANGE` frame is forgotten once it has had no row for one to one and a half lengths. Each
/// new row may put that off; but a row from before a deadline that has passed is late, put off or not.
#[derive(Clone, Serialize, Deserialize)]
struct Life {
    /// The watermark that its first row met.
    birth: i64,
    deadline: Deadline,
    /// Earlier deadlines that have yet to pass.
    put_off: VecDeque<Deadline>,
    /// The last one that has.
    passed: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Deadline {
    time: i64,
    /// The watermark at which it was set. It cannot pass until that moves.
    set_at: i64,
}

impl Deadline {
    fn has_passed(&self, mark: i64) -> bool {
        mark >= self.time && mark > self.set_at
    }
}

const UNUSED: KeyFrame =
    KeyFrame { rows: VecDeque::new(), older: 0, newer: NONE, last: (DAWN, DAWN), birth: 0, life: None };

pub(super) struct Frames {
    pub frame: Frame<i64>,
    keys: Vec<KeyFrame>,
    slots: Slots,
}

#[derive(Serialize, Deserialize)]
struct Slots {
    count: Slot,
    free: Vec<Slot>,
}

impl Slots {
    #[inline]
    fn take(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    #[inline]
    fn release(&mut self, slot: Slot, log: &mut Log) {
        log.ops.push(Op::Clear { slot });
        self.free.push(slot);
    }
}

impl KeyFrame {
    #[inline]
    fn drop_oldest(&mut self, key: KeyId, slots: &mut Slots, log: &mut Log) {
        if self.older == 0 {
            let pairs = self.rows.iter().rev().zip(self.rows.iter().skip(1).rev().skip(1));
            log.ops.extend(pairs.map(|(&(_, from), &(_, into))| Op::Copy { from, into }));
            log.ops.push(Op::Clear { slot: self.newer });
            self.older = self.rows.len();
        }
        if let Some((_, slot)) = self.rows.pop_front() {
            self.older -= 1;
            slots.release(slot, log);
            log.note(Move::Leave { key, slot });
        }
    }

    /// Empties the frame, and leaves its key's life as it is.
    fn reset(&mut self, key: KeyId, slots: &mut Slots, log: &mut Log) {
        let old = std::mem::replace(self, UNUSED);
        self.life = old.life;
        for (_, slot) in old.rows {
            slots.release(slot, log);
            log.note(Move::Leave { key, slot });
        }
        if old.newer != NONE {
            slots.release(old.newer, log);
        }
    }
}

impl Frames {
    pub fn new(frame: Frame<i64>) -> Self {
        Self { frame, keys: Vec::new(), slots: Slots { count: SCRATCH + 1, free: Vec::new() } }
    }

    pub fn grow(&mut self, keys: usize) {
        self.keys.resize(keys.max(self.keys.len()), UNUSED);
    }

    pub fn slots(&self) -> usize {
        self.slots.count as usize
    }

    /// Keeps `key` alive for a row that arrives at the watermark `mark`. Gives the birth of the life that the row is in,
    /// unless it is late.
    #[inline]
    pub fn arrive(&mut self, key: KeyId, time: i64, mark: i64, length: i64) -> Option<i64> {
        let (place, needed) = (&mut self.keys[key as usize].life, time.saturating_add(length).saturating_add(1));
        let deadline = Deadline { time: needed.saturating_add(length / 2), set_at: mark };
        let Some(life) = place.as_mut().filter(|life| !life.deadline.has_passed(mark)) else {
            return Some(place.insert(Life { birth: mark, deadline, put_off: VecDeque::new(), passed: DAWN }).birth);
        };
        while let Some(passed) = life.put_off.pop_front_if(|earlier| earlier.has_passed(mark)) {
            life.passed = passed.time;
        }
        if life.deadline.time < needed {
            life.put_off.push_back(std::mem::replace(&mut life.deadline, deadline));
        }
        (time > life.passed).then_some(life.birth)
    }

    /// Adds row number `row`, which has a time and was due at some watermark, unless it is too late.
    #[inline]
    pub fn enter(&mut self, key: KeyId, (time, due): (i64, i64), birth: i64, row: u32, log: &mut Log) -> bool {
        let (frame, slots) = (&mut self.keys[key as usize], &mut self.slots);
        if frame.birth != birth || frame.newer == NONE {
            frame.reset(key, slots, log);
            (frame.birth, frame.newer) = (birth, slots.take());
        } else if time <= frame.last.0 && (time, due) != frame.last {
            return false;
        }
        frame.last = (time, due);
        while match self.frame {
            Frame::Rows(Some(count)) => frame.rows.len() as u64 > count,
            Frame::Range(Some(length)) => {
                frame.rows.front().is_some_and(|oldest| oldest.0 < time.saturating_sub(length))
            }
            _ => false,
        } {
            frame.drop_oldest(key, slots, log);
        }
        log.ops.push(Op::Add { row, slot: frame.newer });
        if self.frame.is_bounded() {
            let slot = slots.take();
            frame.rows.push_back((time, slot));
            log.ops.push(Op::Add { row, slot });
            log.note(Move::Enter { key, slot, row });
            log.longest = log.longest.max(frame.rows.len());
        }
        true
    }

    /// Gives the present result of `key`.
    #[inline]
    pub fn answer(&self, key: KeyId, log: &mut Log) {
        let frame = &self.keys[key as usize];
        match frame.rows.front().filter(|_| frame.older > 0) {
            Some(&(_, oldest)) => log.ops.extend([
                Op::Copy { from: oldest, into: SCRATCH },
                Op::Copy { from: frame.newer, into: SCRATCH },
                Op::Emit { slot: SCRATCH },
                Op::Clear { slot: SCRATCH },
            ]),
            None => log.ops.push(Op::Emit { slot: frame.newer }),
        }
        log.note(Move::Answer { key });
    }

    pub fn expire(&mut self, mark: i64, log: &mut Log) {
        for (frame, key) in self.keys.iter_mut().zip(0..) {
            if frame.life.take_if(|life| life.deadline.has_passed(mark)).is_some() {
                frame.reset(key, &mut self.slots, log);
            }
        }
    }

    /// The keys that have state.
    pub fn keys(&self) -> impl Iterator<Item = KeyId> {
        self.keys.iter().zip(0..).filter(|(frame, _)| frame.newer != NONE || frame.life.is_some()).map(|(_, key)| key)
    }

    /// The key and the slot of each row in the frames of `keys`.
    pub fn entries(&self, keys: &[KeyId]) -> impl Iterator<Item = (KeyId, Slot)> {
        keys.iter().flat_map(|&key| self.keys[key as usize].rows.iter().map(move |&(_, slot)| (key, slot)))
    }

    pub fn used_slots(&self, keys: &[KeyId]) -> Vec<Slot> {
        let newer = keys.iter().map(|&key| self.keys[key as usize].newer).filter(|&slot| slot != NONE);
        self.entries(keys).map(|(_, slot)| slot).chain(newer).collect()
    }

    pub fn save(&self, keys: &[KeyId], state: &mut State) -> Result<()> {
        state.set("frames", &keys.iter().map(|&key| &self.keys[key as usize]).collect::<Vec<_>>())?;
        state.set("slots", &self.slots)
    }

    /// `keys` are the new ids of those that were saved.
    pub fn load(&mut self, keys: &[KeyId], state: &State) -> Result<()> {
        let frames: Vec<KeyFrame> = state.get("frames")?;
        let fits = frames.len() == keys.len();
        keys.iter().zip(frames).for_each(|(&key, frame)| self.keys[key as usize] = frame);
        self.slots = state.get("slots")?;
        // Every slot but the scratch one is either free or in one frame.
        let mut slots = [self.used_slots(keys), self.slots.free.clone()].concat();
        slots.sort_unstable();
        let is_whole =
            |frame: &KeyFrame| frame.older <= frame.rows.len() && (frame.newer != NONE || frame.rows.is_empty());
        if !fits
            || self.slots.count == 0
            || !slots.into_iter().eq(SCRATCH + 1..self.slots.count)
            || !self.keys.iter().all(is_whole)
        {
            bail!(Checkpoint, "the saved frames of an OVER window are damaged");
        }
        Ok(())
    }
}
