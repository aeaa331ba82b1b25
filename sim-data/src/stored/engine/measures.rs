//! The sections for the society's own numbers: stocks, metrics and the life reward's normalizers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_core::{Engine, EngineState};

use super::EngineSection;
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StocksSection {
    pub(crate) levels: Vec<f64>,
}

impl Section for StocksSection {
    const NAME: &str = "stocks";
    const VERSION: u32 = 1;
}

impl EngineSection for StocksSection {
    fn save(engine: &Engine) -> Self {
        Self { levels: engine.society().view().registry.stocks.clone() }
    }

    fn restore(self, state: &mut EngineState) {
        state.registry.stocks = self.levels;
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MetricsSection {
    /// The latest value of each metric that has had one.
    pub(crate) latest: BTreeMap<String, f64>,
}

impl Section for MetricsSection {
    const NAME: &str = "metrics";
    const VERSION: u32 = 1;
}

impl EngineSection for MetricsSection {
    fn save(engine: &Engine) -> Self {
        Self { latest: engine.society().view().registry.metrics.clone() }
    }

    fn restore(self, state: &mut EngineState) {
        state.registry.metrics = self.latest;
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LifeRewardSection {
    /// The mean and spread of each part of the reward.
    pub(crate) normalizers: Vec<(f64, f64)>,
}

impl Section for LifeRewardSection {
    const NAME: &str = "life_reward";
    const VERSION: u32 = 1;
}

impl EngineSection for LifeRewardSection {
    fn save(engine: &Engine) -> Self {
        Self { normalizers: engine.society().view().registry.reward_normalizers.clone() }
    }

    fn restore(self, state: &mut EngineState) {
        state.registry.reward_normalizers = self.normalizers;
    }
}
