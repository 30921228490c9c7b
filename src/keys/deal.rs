//! Sharing rows out among piles.

use multiversion::multiversion;

use super::{BLOCK, Keys};
use crate::flow::Rows;

/// One pile's rows, in order, and their keys' codes.
pub type Hand = (Vec<u32>, Vec<u64>);

/// With more piles than this, a block has too few rows for each to be worth gathering.
const FEW_PILES: usize = 32;

impl Keys {
    /// Deals `rows` out among `lanes` so that a key always goes to the same one.
    pub fn deal(&self, rows: &Rows, lanes: usize) -> Vec<Hand> {
        self.deal_by(rows, lanes, |_, codes, piles| choose(codes, lanes, piles))
    }

    /// Deals `rows` out among `count` piles. `pick` is given a block of them and their codes, and fills in their piles.
    pub fn deal_by(&self, rows: &Rows, count: usize, mut pick: impl FnMut(&Rows, &[u64], &mut [u32])) -> Vec<Hand> {
        let room = rows.len() / count + BLOCK.min(rows.len() / count);
        let mut hands = Vec::from_iter((0..count).map(|_| (Vec::with_capacity(room), Vec::with_capacity(room))));
        let (stride, gathered) = (rows.len().min(BLOCK) + 32, if count > FEW_PILES { 0 } else { count });
        let (mut piles, mut ends) = (vec![0_u16; gathered * stride], vec![0; gathered]);
        let (mut codes, mut numbers, mut places) = ([0; BLOCK], [0; BLOCK], [0; BLOCK]);
        for block in rows.blocks(BLOCK) {
            let places = &mut places[..block.len()];
            self.codes(&block, &mut codes[..block.len()]);
            block.fill(&mut numbers, |row| row as u32);
            pick(&block, &codes[..block.len()], places);
            if gathered == 0 || places.iter().fold(0, |differing, place| differing | place ^ places[0]) == 0 {
                let mut start = 0;
                for same in places.chunk_by(|a, b| a == b) {
                    let (rows, own) = &mut hands[same[0] as usize];
                    if let [_] = same {
                        rows.push(numbers[start]);
                        own.push(codes[start]);
                    } else {
                        rows.extend_from_slice(&numbers[start..start + same.len()]);
                        own.extend_from_slice(&codes[start..start + same.len()]);
                    }
                    start += same.len();
                }
                continue;
            }
            // In short passes no load waits for a store to learn its address. That halves the time.
            ends.iter_mut().enumerate().for_each(|(pile, end)| *end = (pile * stride) as u32);
            for place in places.iter_mut() {
                let end = &mut ends[*place as usize];
                (*place, *end) = (*end, *end + 1);
            }
            places.iter().zip(0..).for_each(|(&place, at)| piles[place as usize] = at);
            for (index, (rows, own)) in hands.iter_mut().enumerate() {
                let pile = &piles[index * stride..ends[index] as usize];
                rows.extend(pile.iter().map(|&at| numbers[usize::from(at) % BLOCK]));
                own.extend(pile.iter().map(|&at| codes[usize::from(at) % BLOCK]));
            }
        }
        hands
    }
}

/// Each code's lane. The hash is not the key table's, so a lane has no say in where a table puts its keys.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn choose(codes: &[u64], lanes: usize, chosen: &mut [u32]) {
    for (lane, &code) in chosen.iter_mut().zip(codes) {
        let hash =
            (code as u32).wrapping_add(((code >> 32) as u32).wrapping_mul(0x27d4_eb2f)).wrapping_mul(0x85eb_ca6b);
        *lane = (((hash ^ hash >> 15).wrapping_mul(0xc2b2_ae35) >> 16) * lanes as u32) >> 16;
    }
}
