//! Transitions that wait for their next state. An agent has at most one.

use std::collections::BTreeMap;

use sim_core::{AgentId, SocietyView};

use crate::dataset::formats::Example;

pub(super) struct Waiting {
    /// By agent.
    pub(super) examples: BTreeMap<u32, Example>,
    /// Whether every decision is in a game, so that none leads on to the next tick.
    pub(super) is_episodic: bool,
}

impl Waiting {
    pub(super) fn is_empty(&self) -> bool {
        self.examples.is_empty()
    }

    /// Adds a tick's `rewards`, and gives up the transitions that have no next state.
    pub(super) fn end_tick(
        &mut self,
        rewards: &BTreeMap<u32, f64>,
        society: &SocietyView<'_>,
    ) -> Vec<Example> {
        for (agent, example) in &mut self.examples {
            example.reward += rewards.get(agent).unwrap_or(&0.0);
        }
        let is_done = |&agent: &u32, _: &mut Example| {
            self.is_episodic || society.life(AgentId(agent)).is_gone
        };
        let done = self.examples.extract_if(.., is_done);
        done.map(|(_, example)| Example { is_done: true, ..example }).collect()
    }
}
