//! Keyed randomness. No generator is ever shared or advanced across uses, so neither the thread
//! count nor a change in one agent's life can shift another's random draws.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The stream of random numbers for one [`RngKey`].
pub type RngStream = ChaCha8Rng;

/// What a random draw is for. A domain is a hash of names, so adding a block to a world leaves the
/// other blocks' draws alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RngDomain(u64);

impl RngDomain {
    pub const fn new(name: &str) -> Self {
        Self(0xcbf2_9ce4_8422_2325).and(name)
    }

    /// Returns a narrower domain within this one. The hash is FNV-1a, with a separator that UTF-8
    /// cannot contain.
    pub const fn and(self, name: &str) -> Self {
        const PRIME: u64 = 0x0100_0000_01b3;
        let bytes = name.as_bytes();
        let mut hash = (self.0 ^ 0xff).wrapping_mul(PRIME);
        let mut at = 0;
        while at < bytes.len() {
            hash = (hash ^ bytes[at] as u64).wrapping_mul(PRIME);
            at += 1;
        }
        Self(hash)
    }
}

/// An agent's part of an [`RngKey`]. It differs from the id, which for a newborn depends on how
/// many others came before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentKey(pub u64);

impl AgentKey {
    /// Returns the key of a founder, who is one of the people that a world starts with.
    #[inline]
    pub fn founder(index: usize) -> Self {
        Self(index as u64 + 1)
    }

    /// Returns the key of someone who arrives later through these two agents, such as their child.
    /// `count` tells apart the arrivals through the same two.
    pub fn of_arrival(domain: RngDomain, [a, b]: [Self; 2], count: u32) -> Self {
        Self(RngKey::new(0, domain, count).agent(a).other(b).stream().random::<u64>() | 1 << 63)
    }
}

/// The key of a random stream: seed, domain, tick, round, agent and, for a pair, the other agent.
#[derive(Clone, Copy, Debug)]
pub struct RngKey {
    seed: u64,
    /// The seed of a counterfactual branch, or zero outside one.
    branch_seed: u64,
    domain: RngDomain,
    tick: u32,
    round: u32,
    agent: u64,
    other: u64,
}

impl RngKey {
    pub fn new(seed: u64, domain: RngDomain, tick: u32) -> Self {
        Self { seed, branch_seed: 0, domain, tick, round: 0, agent: 0, other: 0 }
    }

    /// Returns the same key at tick 0 and outside any branch, for what is drawn once in a life.
    pub fn timeless(self) -> Self {
        Self { tick: 0, branch_seed: 0, ..self }
    }

    pub(crate) fn branch_seed(self, branch_seed: u64) -> Self {
        Self { branch_seed, ..self }
    }

    /// Returns the same key in a narrower domain.
    pub fn within(self, name: &str) -> Self {
        Self { domain: self.domain.and(name), ..self }
    }

    pub fn round(self, round: u32) -> Self {
        Self { round, ..self }
    }

    #[inline]
    pub fn agent(self, agent: AgentKey) -> Self {
        Self { agent: agent.0, ..self }
    }

    #[inline]
    pub fn other(self, other: AgentKey) -> Self {
        Self { other: other.0, ..self }
    }

    /// Returns ChaCha's key, and then its stream's number.
    #[inline]
    pub(crate) fn words(self) -> [u64; 5] {
        let when = u64::from(self.tick) << 32 | u64::from(self.round);
        [self.seed ^ self.branch_seed, self.domain.0, when, self.agent, self.other]
    }

    #[inline]
    pub fn stream(self) -> RngStream {
        let mut key = [0; 32];
        for (bytes, word) in key.chunks_mut(8).zip(self.words()) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        let mut stream = RngStream::from_seed(key);
        if self.other != 0 {
            stream.set_stream(self.other);
        }
        stream
    }

    /// Returns one uniform draw in `0..1` for each founder, in order. Each founder's draw has its
    /// own position in one stream, which is far cheaper than a stream for each.
    pub fn founder_draws(self, founders: usize) -> Vec<f64> {
        let mut stream = self.stream();
        (0..founders).map(|_| stream.random()).collect()
    }
}

/// Returns the index that a uniform `draw` in `0..1` picks. A weight of zero is never picked, and
/// `None` means that all are zero. One draw serves any weights, so paired runs differ only where
/// they must.
#[inline]
pub fn weighted_index<W: Copy + Into<f64>>(weights: &[W], draw: f64) -> Option<usize> {
    let mut left = draw * weights.iter().map(|&weight| weight.into()).sum::<f64>();
    let mut last = None;
    for (index, weight) in weights.iter().map(|&weight| weight.into()).enumerate() {
        if weight > 0.0 {
            last = Some(index);
            left -= weight;
            if left < 0.0 {
                break;
            }
        }
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_key_changes_the_stream() {
        let domain = RngDomain::new("a");
        let base = RngKey::new(1, domain, 2);
        let keys = [
            base,
            RngKey::new(2, domain, 2),
            RngKey::new(1, domain.and(""), 2),
            RngKey::new(1, domain.and("b"), 2),
            RngKey::new(1, RngDomain::new("ab"), 2),
            RngKey::new(1, domain, 3),
            base.round(1),
            base.branch_seed(7),
            base.agent(AgentKey::founder(0)),
            base.other(AgentKey::founder(0)),
            base.agent(AgentKey::founder(0)).other(AgentKey::founder(0)),
        ];
        let draws: std::collections::BTreeSet<u64> =
            keys.iter().map(|rng_key| rng_key.stream().random()).collect();
        assert_eq!(draws.len(), keys.len());
        assert!(draws.contains(&base.stream().random()));
        assert_eq!(base.branch_seed(7).timeless().stream(), base.timeless().stream());
    }

    #[test]
    fn a_zero_weight_is_never_picked() {
        let weights = [0.0, 1.0, 0.0, 3.0, 0.0];
        let picks = [0.0, 0.24, 0.25, 1.0].map(|draw| weighted_index(&weights, draw));
        assert_eq!(picks, [Some(1), Some(1), Some(3), Some(3)]);
        assert_eq!(weighted_index(&[0.0, 0.0], 0.5), None);
    }
}
