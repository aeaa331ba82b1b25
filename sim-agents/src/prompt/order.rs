//! The order in which a prompt lists options. It is varied, so that a model's taste for the first
//! place favours no option.

use rand::RngExt;
use sim_core::{AgentId, AgentKey, RngDomain, RngKey, Round};

const DOMAIN: RngDomain = RngDomain::new("option order");

/// One of the orders of a list: a rotation of it, forwards or backwards. Over all of them, each
/// option is in each place equally often.
#[derive(Clone, Copy, Debug, Default)]
pub struct OptionOrder {
    /// The order's number. The default, 0, is the order in which the options were declared.
    number: usize,
    is_scale: bool,
}

impl OptionOrder {
    /// Returns the order for one of several cases, such as a panel's, which take turns.
    pub fn nth(number: usize) -> Self {
        Self { number, is_scale: false }
    }

    /// Repeats some of the `cases` that will take turns, until each of `count` options will be in
    /// each place equally often.
    pub fn balance<T: Clone>(cases: &mut Vec<T>, count: usize) {
        let size = cases.len().next_multiple_of(count.max(1));
        *cases = cases.iter().cycle().take(size).cloned().collect();
    }

    /// Draws an order. It does not depend on the prompt's words, so prompts that are compared with
    /// each other can have the same one.
    pub fn drawn(seed: u64, question: &str, (tick, round): (u32, u32), agent: AgentKey) -> Self {
        let key = RngKey::new(seed, DOMAIN.and(question), tick).round(round).agent(agent);
        Self::nth(key.stream().random::<u32>() as usize)
    }

    /// Draws the order for an agent in a round. Without a seed, it is the declared one.
    pub(crate) fn in_round(seed: Option<u64>, round: &Round<'_>, agent: AgentId) -> Self {
        let Some(seed) = seed else { return Self::default() };
        let question = &round.society.catalog.question(round.kind).name;
        Self::drawn(seed, question, (round.tick, round.number), round.people.persona(agent).key)
    }

    /// Keeps neighbours together, as the points of a scale need. The list is then only reversed.
    pub fn for_scale(self) -> Self {
        Self { is_scale: true, ..self }
    }

    /// Returns the indices of `count` options in this order.
    pub(crate) fn indices(self, count: usize) -> Vec<usize> {
        let rotations = if self.is_scale { 1 } else { count.max(1) };
        let mut indices: Vec<usize> = (0..count).collect();
        if self.number / rotations % 2 == 1 {
            indices.reverse();
        }
        indices.rotate_left(self.number % rotations);
        indices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_in_turn_put_each_option_in_each_place_equally_often() {
        for count in 2..8 {
            for place in 0..count {
                let option_at = |number| OptionOrder::nth(number).indices(count)[place];
                let mut options: Vec<_> = (0..2 * count).map(option_at).collect();
                options.sort_unstable();
                assert_eq!(options, Vec::from_iter((0..2 * count).map(|index| index / 2)));
            }
        }
    }

    #[test]
    fn a_scale_is_only_reversed() {
        let orders = [0, 1, 2].map(|number| OptionOrder::nth(number).for_scale().indices(3));
        assert_eq!(orders, [[0, 1, 2], [2, 1, 0], [0, 1, 2]]);
    }
}
