//! The section for the agents that each holder of a claim has had the chance to tell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, StatId};

use super::EngineSection;
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimsSection {
    /// The ties that have been approached, by holder and by the claim's stat.
    pub(crate) approached: BTreeMap<(u32, u16), Vec<u32>>,
}

impl Section for ClaimsSection {
    const NAME: &str = "claims";
    const VERSION: u32 = 1;
}

impl EngineSection for ClaimsSection {
    fn save(engine: &Engine) -> Self {
        let approached = engine.society().view().registry.approached.iter();
        let approached = approached.map(|((holder, claim), others)| {
            ((holder.0, claim.0), others.iter().map(|other| other.0).collect())
        });
        Self { approached: approached.collect() }
    }

    fn restore(self, state: &mut EngineState) {
        for ((holder, claim), others) in self.approached {
            let others = others.into_iter().map(AgentId).collect();
            state.registry.approached.insert((AgentId(holder), StatId(claim)), others);
        }
    }
}
