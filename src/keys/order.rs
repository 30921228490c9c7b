//! Putting keys in order.

use arrow_buffer::BooleanBuffer;

use super::{KeyId, KeyList};

/// So many keys are sorted by counting the lesser ones.
const FEW: usize = 16;

/// The indices of `numbers`, from the least up. `untie` must sort indices whose numbers may be equal.
///
/// Each number's leading bits are packed with its index, since bare integers sort several times faster than anything.
pub fn ascending(mut numbers: Vec<u64>, mut untie: impl FnMut(&mut [u64])) -> Vec<u64> {
    let (least, bits) = (numbers.iter().copied().min().unwrap_or(0), numbers.len().max(1).ilog2() + 1);
    let coarse = bits.saturating_sub(numbers.iter().fold(0, |all, number| all | (number - least)).leading_zeros());
    numbers.iter_mut().zip(0..).for_each(|(number, index)| *number = (*number - least) >> coarse << bits | index);
    numbers.sort_unstable();
    for tied in numbers.chunk_by_mut(|a, b| a >> bits == b >> bits) {
        tied.iter_mut().for_each(|number| *number &= (1 << bits) - 1);
        if tied.len() > 1 {
            untie(tied);
        }
    }
    numbers
}

impl KeyList {
    /// `items` in the order of their keys.
    pub fn sorted<T: Copy>(&self, items: &[T], key: impl Fn(&T) -> KeyId) -> Vec<T> {
        let id = |index: &u64| key(&items[*index as usize]) as usize;
        let order = |a: usize, b: usize| self.prefix(a).cmp(&self.prefix(b)).then_with(|| self.break_tie(a, self, b));
        let prefixes = items.iter().map(|item| self.prefix(key(item) as usize)).collect();
        let indices = ascending(prefixes, |tied| tied.sort_unstable_by(|a, b| order(id(a), id(b))));
        indices.iter().map(|&index| items[index as usize]).collect()
    }

    /// Each key's place in sorted order.
    pub(super) fn ranks(&self) -> Vec<u32> {
        let (ids, mut ranks) = (Vec::from_iter(0..self.len() as KeyId), vec![0; self.len()]);
        self.sorted(&ids, |id| *id).into_iter().zip(0..).for_each(|(id, rank)| ranks[id as usize] = rank);
        ranks
    }
}

/// Whether [`sort_by_rank`] is quick for so many items.
pub(super) fn suits_ranks(items: usize, ranks: usize) -> bool {
    items <= FEW || ranks <= items * 64
}

/// Puts each of `items`, of which there are some, straight in its place.
pub(super) fn sort_by_rank<T: Copy>(items: &mut [T], ranks: &[u32], key: impl Fn(&T) -> KeyId) {
    if items.len() <= FEW {
        let (mut own, mut unsorted) = ([u32::MAX; FEW], [items[0]; FEW]);
        unsorted[..items.len()].copy_from_slice(items);
        own.iter_mut().zip(&*items).for_each(|(rank, item)| *rank = ranks[key(item) as usize]);
        for (item, rank) in unsorted.iter().zip(&own[..items.len()]) {
            items[own.iter().map(|other| u32::from(other < rank)).sum::<u32>() as usize] = *item;
        }
        return;
    }
    let (mut placed, mut taken) = (vec![items[0]; ranks.len()], vec![0_u64; ranks.len().div_ceil(64)]);
    for item in items.iter() {
        let rank = ranks[key(item) as usize] as usize;
        placed[rank] = *item;
        taken[rank / 64] |= 1 << (rank % 64);
    }
    let taken = BooleanBuffer::new(taken.into(), 0, placed.len());
    items.iter_mut().zip(taken.set_indices()).for_each(|(item, rank)| *item = placed[rank]);
}
