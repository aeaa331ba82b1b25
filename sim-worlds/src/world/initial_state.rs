//! The making of the starting state, in order.

use std::sync::Arc;

use sim_core::{AgentId, Tick, TickError};

use crate::mechanisms::arrivals::Newcomers;
use crate::mechanisms::life::Life;
use crate::mechanisms::stocks::Stocks;
use crate::mechanisms::work::Work;
use crate::network::initial_ties::FirstTies;
use crate::network::tie_rules::Network;

/// The blocks that have a part in it.
pub(crate) struct Founding {
    pub(crate) newcomers: Arc<Newcomers>,
    pub(crate) stocks: Arc<Stocks>,
    pub(crate) ties: FirstTies,
    pub(crate) network: Arc<Network>,
    pub(crate) life: Option<Arc<Life>>,
    pub(crate) work: Option<Arc<Work>>,
}

impl Founding {
    pub(crate) fn run(&self, tick: &mut Tick<'_>, agents: usize) -> Result<(), TickError> {
        let (population, file) = (&self.newcomers.population, self.ties.file());
        let lineup = &population.lineup(tick, agents, file);
        let founders = population.founders(tick, lineup).into_iter();
        let founders: Vec<AgentId> = founders.map(|persona| tick.admit(persona)).collect();
        self.stocks.start(tick)?;
        self.newcomers.start(tick, &founders)?;
        population.give_stats(tick, lineup);
        self.ties.connect(tick, lineup)?;
        if let Some(life) = &self.life {
            life.found(tick, file.is_some())?;
            self.network.classify(tick)?;
        }
        self.newcomers.settle(tick, &founders)?;
        population.give_attributes(tick, lineup);
        if let Some(work) = &self.work {
            work.found(tick)?;
            population.give_attributes(tick, lineup);
        }
        Ok(self.ties.finish(tick, lineup)?)
    }
}
