//! Sharing rows out among lanes.

use multiversion::multiversion;

use super::BLOCK;
use crate::flow::Rows;

/// One lane's rows, in order, and their codes.
pub type Hand = (Vec<u32>, Vec<u64>);

/// Deals `rows` out so that those with the same code go to the same one of `lanes`. `find` gives a block's codes.
pub fn deal(rows: &Rows, lanes: usize, mut find: impl FnMut(&Rows, &mut [u64])) -> Vec<Hand> {
    let room = rows.len() / lanes + BLOCK;
    let mut hands = Vec::from_iter((0..lanes).map(|_| (Vec::with_capacity(room), Vec::with_capacity(room))));
    let stride = rows.len().min(BLOCK) + 32;
    let (mut piles, mut ends) = (vec![0_u16; lanes * stride], vec![0; lanes]);
    let (mut codes, mut numbers, mut places) = ([0; BLOCK], [0; BLOCK], [0; BLOCK]);
    for block in rows.blocks(BLOCK) {
        let places = &mut places[..block.len()];
        find(&block, &mut codes[..block.len()]);
        block.fill(&mut numbers, |row| row as u32);
        // In short passes no load waits for a store to learn its address. That halves the time.
        choose(&codes, lanes as u32, places);
        ends.iter_mut().enumerate().for_each(|(lane, end)| *end = (lane * stride) as u32);
        for place in places.iter_mut() {
            let end = &mut ends[*place as usize];
            (*place, *end) = (*end, *end + 1);
        }
        places.iter().zip(0..).for_each(|(&place, at)| piles[place as usize] = at);
        for (lane, (rows, own)) in hands.iter_mut().enumerate() {
            let pile = &piles[lane * stride..ends[lane] as usize];
            rows.extend(pile.iter().map(|&at| numbers[usize::from(at) % BLOCK]));
            own.extend(pile.iter().map(|&at| codes[usize::from(at) % BLOCK]));
        }
    }
    hands
}

/// Each code's lane. The hash is not the key table's, so a lane has no say in where a table puts its keys.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn choose(codes: &[u64], lanes: u32, chosen: &mut [u32]) {
    for (lane, &code) in chosen.iter_mut().zip(codes) {
        let hash =
            (code as u32).wrapping_add(((code >> 32) as u32).wrapping_mul(0x27d4_eb2f)).wrapping_mul(0x85eb_ca6b);
        *lane = (((hash ^ hash >> 15).wrapping_mul(0xc2b2_ae35) >> 16) * lanes) >> 16;
    }
}
