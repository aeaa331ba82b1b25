//! Holds the rows of the `transitions` format until their next state is known.

use std::collections::BTreeMap;

use sim_core::{AgentId, SocietyView};

use crate::dataset::example::TrainingExample;

/// The transitions that are waiting for their agent's next decision. An agent has at most one.
pub(super) struct OpenTransitions {
    pub(super) by_agent: BTreeMap<u32, TrainingExample>,
    /// Whether every decision is in a game, so that no transition continues into the next tick.
    is_episodic: bool,
}

impl OpenTransitions {
    pub(super) fn new(is_episodic: bool) -> Self {
        Self { by_agent: BTreeMap::new(), is_episodic }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_agent.is_empty()
    }

    /// Adds a tick's `rewards`, then removes and returns the transitions that can have no next
    /// state.
    pub(super) fn end_tick(
        &mut self,
        rewards: &BTreeMap<u32, f64>,
        society: &SocietyView<'_>,
    ) -> Vec<TrainingExample> {
        for (agent, example) in &mut self.by_agent {
            example.reward += rewards.get(agent).unwrap_or(&0.0);
        }
        let is_done = |&agent: &u32, _: &mut TrainingExample| {
            self.is_episodic || society.is_gone(AgentId(agent))
        };
        let done = self.by_agent.extract_if(.., is_done);
        done.map(|(_, example)| TrainingExample { is_done: true, ..example }).collect()
    }
}
