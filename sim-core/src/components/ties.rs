//! Directed ties. Each agent's ties are stored together, sorted by the other's id, so their order
//! does not depend on history and a pass over them reads memory in order.

use bevy_ecs::component::Component;

use super::{AgentComponent, make_room};
use crate::ids::{AgentId, TieKindId};
use crate::sections::Saved;

/// What one agent feels about another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tie {
    pub kind: TieKindId,
    pub affection: f32,
    pub respect: f32,
    /// The last tick at which something between the two agents changed the tie.
    pub touched: u32,
}

impl Tie {
    /// The bound on the absolute value of affection and of respect.
    pub const LIMIT: f32 = 100.0;

    fn strength(&self) -> f32 {
        self.affection.abs() + self.respect.abs()
    }
}

/// The ties that one agent holds, as two parallel lists. The ids are kept apart, so that a search
/// among them reads a single cache line.
#[derive(Component, Debug, Default, PartialEq)]
pub(crate) struct Ties {
    pub(crate) others: Vec<AgentId>,
    pub(crate) ties: Vec<Tie>,
}

impl Ties {
    /// Returns the position of the tie to `other`, or else the position at which it would go.
    #[inline]
    pub(crate) fn position(&self, other: AgentId) -> Result<usize, usize> {
        self.others.binary_search(&other)
    }

    /// Sets a tie, and returns its position.
    pub(crate) fn set(&mut self, other: AgentId, tie: Tie) -> usize {
        let at = self.position(other).unwrap_or_else(|at| {
            make_room(&mut self.others);
            make_room(&mut self.ties);
            self.others.insert(at, other);
            self.ties.insert(at, tie);
            at
        });
        self.ties[at] = tie;
        at
    }

    pub(crate) fn remove(&mut self, other: AgentId) -> Option<Tie> {
        let at = self.position(other).ok()?;
        self.others.remove(at);
        Some(self.ties.remove(at))
    }

    /// Returns the other end of the weakest tie. Among equally weak ties it is the longest
    /// untouched, and among those the lowest by `tie_break`.
    pub(crate) fn weakest(&self, tie_break: impl Fn(AgentId) -> u64) -> Option<AgentId> {
        let weakest =
            self.others.iter().zip(&self.ties).min_by(|&(&other_a, a), &(&other_b, b)| {
                let by_tie = a.strength().total_cmp(&b.strength()).then(a.touched.cmp(&b.touched));
                by_tie.then_with(|| tie_break(other_a).cmp(&tie_break(other_b)))
            });
        weakest.map(|(&other, _)| other)
    }
}

impl AgentComponent for Ties {}

impl Saved for Ties {
    const SECTION: &str = "network";
    /// Each tie's other end, kind, affection, respect and last touch.
    type Stored = Vec<(u32, u16, f32, f32, u32)>;

    fn store(&self) -> Self::Stored {
        let ties = self.others.iter().zip(&self.ties);
        ties.map(|(other, tie)| (other.0, tie.kind.0, tie.affection, tie.respect, tie.touched))
            .collect()
    }

    fn load(stored: Self::Stored) -> Self {
        let live = |(other, kind, affection, respect, touched)| {
            (AgentId(other), Tie { kind: TieKindId(kind), affection, respect, touched })
        };
        let (others, ties) = stored.into_iter().map(live).unzip();
        Self { others, ties }
    }
}
