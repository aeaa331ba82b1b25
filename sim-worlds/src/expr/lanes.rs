//! Sets of lanes. An expression is evaluated for a batch of agents at once, each in a lane of its own.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// The number of lanes in a full batch.
pub(crate) const BATCH: usize = 64;

/// A set of a batch's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lanes(u64);

impl Lanes {
    pub(crate) const NONE: Self = Self(0);
    /// The only lane of a scope for one agent.
    pub(crate) const FIRST: Self = Self(1);

    /// Returns the first `count` lanes.
    #[inline]
    pub(crate) fn up_to(count: usize) -> Self {
        Self(u64::MAX.unbounded_shr((BATCH - count) as u32))
    }

    #[inline]
    pub(crate) fn only(lane: usize) -> Self {
        Self(1 << lane)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn has(self, lane: usize) -> bool {
        self.0 >> lane & 1 == 1
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lane = (rest != 0).then(|| rest.trailing_zeros() as usize % BATCH);
            rest &= rest.wrapping_sub(1);
            lane
        })
    }

    /// Returns those of these lanes that pass a test.
    #[inline]
    pub(crate) fn filter(self, mut passes: impl FnMut(usize) -> bool) -> Self {
        Self(self.iter().fold(0, |bits, lane| bits | u64::from(passes(lane)) << lane))
    }

    /// Does the same as [`filter`](Self::filter), for a test so cheap that it is faster to put to
    /// all `N` lanes with vector instructions.
    #[inline(always)]
    pub(super) fn filter_all<const N: usize>(self, passes: impl Fn(usize) -> bool) -> Self {
        if !N.is_multiple_of(8) {
            return self.filter(passes);
        }
        let flags: [u8; N] = std::array::from_fn(|lane| passes(lane).into());
        let (bytes, _) = flags.as_chunks::<8>();
        // The product has the lowest bit of each of eight bytes in its highest byte.
        let packed = bytes
            .iter()
            .map(|&eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56);
        Self(packed.zip((0..).step_by(8)).fold(0, |bits, (byte, shift)| bits | byte << shift))
            & self
    }
}

impl BitAnd for Lanes {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Lanes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Lanes {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Sub for Lanes {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
