//! Loading the next block of rows while this one is worked on.

use super::{BLOCK, prefetch_at};

/// Rows between two rounds of hints.
const STEP: usize = 8;

/// The next block's part of a few columns.
///
/// A block is read a column at a time, in stretches too short for the processor's own prefetcher, and a burst of hints
/// only waits as long. Spread over a loop that reads from cache, they take about a quarter off a plain window's time.
#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    /// Where each part starts, and how far it moves with each step.
    parts: [(*const u8, usize); 6],
    count: usize,
}

impl Upcoming {
    /// Adds a column's part, if there is room. Of a large one, only the start is loaded.
    pub fn add<T>(&mut self, part: Option<&[T]>) {
        if let (Some(part), Some(place)) = (part, self.parts.get_mut(self.count)) {
            *place = (part.as_ptr().cast(), size_of_val(part).div_ceil(BLOCK / STEP).min(64));
            self.count += 1;
        }
    }

    /// Calls `each` for the rows of this block, and loads the next meanwhile.
    #[inline(always)]
    pub fn during<A, B: Copy>(&self, outputs: &mut [A], inputs: &[B], each: impl Fn(&mut A, B)) {
        let ((outputs, last_outputs), (inputs, last_inputs)) =
            (outputs.as_chunks_mut::<STEP>(), inputs.as_chunks::<STEP>());
        for (step, (outputs, inputs)) in outputs.iter_mut().zip(inputs).enumerate() {
            self.parts[..self.count].iter().for_each(|(start, stride)| prefetch_at(start.wrapping_add(step * stride)));
            outputs.iter_mut().zip(inputs).for_each(|(output, &input)| each(output, input));
        }
        last_outputs.iter_mut().zip(last_inputs).for_each(|(output, &input)| each(output, input));
    }
}
