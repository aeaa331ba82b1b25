//! The first few random draws of many keys at once.
//!
//! Most streams give one draw and are dropped, while `rand_chacha` starts each by making four blocks
//! with the processor's vectors. This makes the first block of eight streams at once instead,
//! and leaves the rest of a stream to `rand_chacha`.

use std::array::from_fn;
use std::convert::Infallible;

use multiversion::multiversion;
use rand::{Rng, RngExt, TryRng};

use crate::rng::{RngKey, RngStream};

const LANES: usize = 8;
const BLOCK_WORDS: usize = 16;

/// The same numbers as a key's [`stream`](RngKey::stream), for a user who needs only a few.
pub struct Draws {
    first_block: [u32; BLOCK_WORDS],
    used: usize,
    key: RngKey,
    rest: Option<Box<RngStream>>,
}

impl Draws {
    /// Passes the draws of each of the `keys` to `receive`, in order.
    #[inline]
    pub fn for_each(keys: impl IntoIterator<Item = RngKey>, mut receive: impl FnMut(Self)) {
        let mut keys = keys.into_iter();
        while let Some(first) = keys.next() {
            let mut group = [first; LANES];
            let count =
                1 + group[1..].iter_mut().zip(&mut keys).map(|(slot, key)| *slot = key).count();
            let blocks = first_blocks(group.map(RngKey::words));
            for (lane, &key) in group[..count].iter().enumerate() {
                receive(Self {
                    first_block: from_fn(|word| blocks[word][lane]),
                    used: 0,
                    key,
                    rest: None,
                });
            }
        }
    }

    /// Returns the first draw of each of the `keys`.
    pub fn first_of<T>(keys: impl IntoIterator<Item = RngKey>) -> Vec<T>
    where
        rand::distr::StandardUniform: rand::distr::Distribution<T>,
    {
        let keys = keys.into_iter();
        let mut firsts = Vec::with_capacity(keys.size_hint().0);
        Self::for_each(keys, |mut draws| firsts.push(draws.random()));
        firsts
    }

    #[inline]
    fn word(&mut self) -> u32 {
        self.used += 1;
        self.first_block.get(self.used - 1).copied().unwrap_or_else(|| self.later_word())
    }

    #[cold]
    fn later_word(&mut self) -> u32 {
        let rest = self.rest.get_or_insert_with(|| {
            let mut stream = self.key.stream();
            stream.set_word_pos(BLOCK_WORDS as u128);
            Box::new(stream)
        });
        rest.next_u32()
    }
}

impl TryRng for Draws {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.word())
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from(self.word()) | u64::from(self.word()) << 32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes
            .chunks_mut(4)
            .for_each(|part| part.copy_from_slice(&self.word().to_le_bytes()[..part.len()]));
        Ok(())
    }
}

/// Returns block 0 of ChaCha8 for several keys, with one word of all the blocks in each entry.
#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn first_blocks(keys: [[u64; 5]; LANES]) -> [[u32; LANES]; BLOCK_WORDS] {
    const CONSTANTS: [u32; 4] = [0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574];
    const QUARTERS: [[usize; 4]; 8] = [
        [0, 4, 8, 12],
        [1, 5, 9, 13],
        [2, 6, 10, 14],
        [3, 7, 11, 15],
        [0, 5, 10, 15],
        [1, 6, 11, 12],
        [2, 7, 8, 13],
        [3, 4, 9, 14],
    ];
    let half = |word: usize, half: usize| keys.map(|key| (key[word] >> (32 * half)) as u32);
    let mut blocks: [[u32; LANES]; BLOCK_WORDS] = from_fn(|index| match index {
        0..4 => [CONSTANTS[index]; LANES],
        4..12 => half(index / 2 - 2, index % 2),
        12..14 => [0; LANES],
        _ => half(4, index % 2),
    });
    // The compiler turns this loop into vector instructions, once it has unrolled the rounds.
    #[expect(clippy::needless_range_loop, reason = "a lane is one position in every word")]
    for lane in 0..LANES {
        let mut x: [u32; BLOCK_WORDS] = from_fn(|word| blocks[word][lane]);
        macro_rules! quarters {
            ($($quarter:literal)*) => {$(
                let [a, b, c, d] = QUARTERS[$quarter];
                for (first, second) in [(16, 12), (8, 7)] {
                    x[a] = x[a].wrapping_add(x[b]);
                    x[d] = (x[d] ^ x[a]).rotate_left(first);
                    x[c] = x[c].wrapping_add(x[d]);
                    x[b] = (x[b] ^ x[c]).rotate_left(second);
                }
            )*};
        }
        quarters!(0 1 2 3 4 5 6 7  0 1 2 3 4 5 6 7  0 1 2 3 4 5 6 7  0 1 2 3 4 5 6 7);
        for word in 0..BLOCK_WORDS {
            blocks[word][lane] = blocks[word][lane].wrapping_add(x[word]);
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::{AgentKey, RngDomain};

    #[test]
    fn draws_are_those_of_rand_chacha() {
        let mut source = RngKey::new(1, RngDomain::new("keys"), 0).stream();
        let key = |index: u64| {
            let key = RngKey::new(source.random(), RngDomain::new("a"), source.random());
            let key = key.round(source.random()).agent(AgentKey(source.random()));
            key.other(AgentKey(index % 2 * source.random::<u64>()))
        };
        let keys: Vec<_> = (0..39).map(key).collect();
        let mut streams = keys.iter().map(|key| key.stream());
        Draws::for_each(keys.clone(), |mut draws| {
            let mut stream = streams.next().unwrap();
            for _ in 0..30 {
                assert_eq!(draws.random::<(u64, u32, f64)>(), stream.random());
            }
        });
        assert!(streams.next().is_none());
    }
}
