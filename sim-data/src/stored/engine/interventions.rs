//! The section for the interventions that have begun.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, Treatment};

use super::EngineSection;
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct InterventionsSection {
    pub(crate) begun: BTreeMap<String, StoredTreatment>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredTreatment {
    pub(crate) tick: u32,
    pub(crate) agents: Vec<u32>,
}

impl Section for InterventionsSection {
    const NAME: &str = "interventions";
    const VERSION: u32 = 1;
}

impl EngineSection for InterventionsSection {
    fn save(engine: &Engine) -> Self {
        let treatments = &engine.society().view().registry.treatments;
        let begun = treatments.iter().map(|(name, treatment)| {
            let agents = treatment.agents.iter().map(|agent| agent.0).collect();
            (name.clone(), StoredTreatment { tick: treatment.tick, agents })
        });
        Self { begun: begun.collect() }
    }

    fn restore(self, state: &mut EngineState) {
        for (name, StoredTreatment { tick, agents }) in self.begun {
            let agents = agents.into_iter().map(AgentId).collect();
            state.registry.treatments.insert(name, Treatment { tick, agents });
        }
    }
}
