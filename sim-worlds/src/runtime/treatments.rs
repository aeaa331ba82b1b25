//! The record of which interventions have begun, and whom they applied to.

use std::collections::BTreeMap;

use bevy_ecs::resource::Resource;
use sim_core::{AgentId, Saved};

/// Each intervention that has begun, by name. It outlasts a change to a world without them.
#[derive(Resource, Default)]
pub struct Treatments(pub BTreeMap<String, Treatment>);

/// When an intervention began, and whom it applied to.
pub struct Treatment {
    pub tick: u32,
    /// The agents that the intervention applied to, sorted by id.
    pub agents: Vec<AgentId>,
}

impl Treatments {
    /// Returns the agents that an intervention applied to, sorted by id.
    pub(crate) fn treated(&self, intervention: &str) -> &[AgentId] {
        self.0.get(intervention).map_or(&[], |treatment| &treatment.agents)
    }
}

impl Saved for Treatments {
    const SECTION: &str = "interventions";
    type Stored = BTreeMap<String, (u32, Vec<u32>)>;

    fn store(&self) -> Self::Stored {
        let stored = |(name, Treatment { tick, agents }): (&String, &Treatment)| {
            (name.clone(), (*tick, agents.iter().map(|agent| agent.0).collect()))
        };
        self.0.iter().map(stored).collect()
    }

    fn load(stored: Self::Stored) -> Self {
        let live = |(name, (tick, agents)): (_, (_, Vec<u32>))| {
            (name, Treatment { tick, agents: agents.into_iter().map(AgentId).collect() })
        };
        Self(stored.into_iter().map(live).collect())
    }
}
