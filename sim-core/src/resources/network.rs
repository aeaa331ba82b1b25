//! Directed ties. Each agent's ties are stored together, sorted by the other's id, so their order
//! does not depend on history and a pass over them reads memory in order.

use crate::ids::{AgentId, TieKindId};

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

/// A row with this bit is the index of a record in the archive.
const ARCHIVED: u32 = 1 << 31;

/// Every agent's ties, as adjacency lists in the order of the rows of the society's table.
pub struct Network {
    /// Row 0 is a placeholder, which stands for all who are archived and has no ties.
    lists: Vec<AgentTies>,
    /// Each agent's row, by id.
    rows: Vec<u32>,
    /// Until someone is archived, the rows are in the order of the ids, which saves looking them up.
    is_reordered: bool,
}

impl Default for Network {
    fn default() -> Self {
        Self { lists: vec![AgentTies::default()], rows: Vec::new(), is_reordered: false }
    }
}

/// One agent's ties, as two parallel lists. The ids are kept apart, so that a search among them
/// reads a single cache line.
#[derive(Default)]
struct AgentTies {
    others: Vec<AgentId>,
    ties: Vec<Tie>,
}

impl Network {
    pub fn tie_count(&self) -> usize {
        self.lists.iter().map(|held| held.ties.len()).sum()
    }

    /// Returns the agents that `agent` holds a tie to, sorted by id.
    #[inline]
    pub fn others(&self, agent: AgentId) -> &[AgentId] {
        &self.lists[self.row(agent)].others
    }

    /// Returns the ties that `agent` holds, in the order of [`others`](Self::others).
    #[inline]
    pub fn ties_of(
        &self,
        agent: AgentId,
    ) -> impl ExactSizeIterator<Item = (AgentId, &Tie)> + use<'_> {
        let AgentTies { others, ties } = &self.lists[self.row(agent)];
        others.iter().copied().zip(ties)
    }

    #[inline]
    pub fn tie(&self, agent: AgentId, other: AgentId) -> Option<&Tie> {
        let held = &self.lists[self.row(agent)];
        held.others.binary_search(&other).ok().map(|at| &held.ties[at])
    }

    /// Returns the local clustering coefficient: the share of the ordered pairs among an agent's
    /// ties in which the first has a tie to the second.
    pub fn clustering(&self, agent: AgentId) -> f64 {
        let others = self.others(agent);
        let links: usize = others.iter().map(|&other| self.mutual(agent, other)).sum();
        links as f64 / (others.len() * others.len().saturating_sub(1)).max(1) as f64
    }

    /// Returns the number of people that both agents have a tie to.
    pub fn mutual(&self, a: AgentId, b: AgentId) -> usize {
        self.others(a).iter().filter(|other| self.others(b).binary_search(other).is_ok()).count()
    }

    /// Returns the number of agents that have ever lived.
    pub(crate) fn agent_count(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    fn entry(&self, agent: AgentId) -> u32 {
        if self.is_reordered { self.rows[agent.index()] } else { agent.index() as u32 + 1 }
    }

    /// Returns an agent's row, or the placeholder's if the agent is archived.
    #[inline]
    pub(crate) fn row(&self, agent: AgentId) -> usize {
        Some(self.entry(agent)).filter(|&row| row < ARCHIVED).unwrap_or(0) as usize
    }

    /// Returns an agent's value in one of the table's columns, or else the index of its record in
    /// the archive.
    #[inline]
    pub(crate) fn find<'a, T>(&self, agent: AgentId, column: &'a [T]) -> Result<&'a T, usize> {
        let row = self.entry(agent);
        column.get(row as usize).ok_or((row & !ARCHIVED) as usize)
    }

    /// Gives an agent the next row.
    pub(crate) fn add_agent(&mut self, agent: AgentId) {
        self.place(agent, self.lists.len() as u32);
        self.lists.push(AgentTies::default());
    }

    pub(crate) fn mark_archived(&mut self, agent: AgentId, record: usize) {
        self.place(agent, ARCHIVED | record as u32);
    }

    /// Removes a row, and moves into it the `last` agent's, as the society's table does.
    pub(crate) fn remove_row(&mut self, row: usize, last: AgentId) {
        self.lists.swap_remove(row);
        self.place(last, row as u32);
    }

    fn place(&mut self, agent: AgentId, row: u32) {
        self.rows.resize(self.rows.len().max(agent.index() + 1), 0);
        self.rows[agent.index()] = row;
        self.is_reordered |= row as usize != agent.index() + 1;
    }

    #[inline]
    fn list_mut(&mut self, agent: AgentId) -> Option<&mut AgentTies> {
        let row = self.entry(agent);
        self.lists.get_mut(row as usize)
    }

    #[inline]
    pub(crate) fn tie_mut(&mut self, agent: AgentId, other: AgentId) -> Option<&mut Tie> {
        let held = self.list_mut(agent)?;
        held.others.binary_search(&other).ok().map(|at| &mut held.ties[at])
    }

    pub(crate) fn set(&mut self, agent: AgentId, other: AgentId, tie: Tie) {
        let Some(AgentTies { others, ties }) = self.list_mut(agent) else { return };
        match others.binary_search(&other) {
            Ok(at) => ties[at] = tie,
            Err(at) => {
                others.insert(at, other);
                ties.insert(at, tie);
            }
        }
    }

    pub(crate) fn remove(&mut self, agent: AgentId, other: AgentId) -> Option<Tie> {
        let AgentTies { others, ties } = self.list_mut(agent)?;
        let at = others.binary_search(&other).ok()?;
        others.remove(at);
        Some(ties.remove(at))
    }

    /// Returns the other end of an agent's weakest tie. Among equally weak ties it is the longest
    /// untouched, and among those the lowest by `tie_break`.
    pub(crate) fn weakest(
        &self,
        agent: AgentId,
        tie_break: impl Fn(AgentId) -> u64,
    ) -> Option<AgentId> {
        let weakest = self.ties_of(agent).min_by(|&(other_a, a), &(other_b, b)| {
            let by_tie = a.strength().total_cmp(&b.strength()).then(a.touched.cmp(&b.touched));
            by_tie.then_with(|| tie_break(other_a).cmp(&tie_break(other_b)))
        });
        weakest.map(|(other, _)| other)
    }
}
