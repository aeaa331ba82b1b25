//! The making of the starting state, in order.

use std::sync::Arc;

use sim_core::{AgentId, Tick, TickError};
use sim_import::Sheet;

use crate::compile::{Compiler, params};
use crate::config::{NetworkConfig, WorldConfig};
use crate::decision::{cues, implicit_cues, memory_kinds};
use crate::expr::SymbolTable;
use crate::mechanisms::arrivals::Arrivals;
use crate::mechanisms::life::LifeCycle;
use crate::mechanisms::stocks::Stocks;
use crate::mechanisms::work::LabourMarket;
use crate::mechanisms::{choice, claim, feed, game, ledger, stats, stocks, work};
use crate::network::initial_ties::InitialTies;
use crate::network::tie_rules::TieRules;
use crate::population::Population;
use crate::population::input_files::InputFiles;

/// The blocks that have a part in it.
pub(crate) struct InitialState {
    pub(crate) newcomers: Arc<Arrivals>,
    pub(crate) stocks: Arc<Stocks>,
    pub(crate) ties: InitialTies,
    pub(crate) network: Arc<TieRules>,
    pub(crate) life: Option<Arc<LifeCycle>>,
    pub(crate) work: Option<Arc<LabourMarket>>,
}

impl InitialState {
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

/// Gives every name its meaning, and compiles the blocks that make the starting state.
pub(super) fn compile(
    c: &mut Compiler<'_>,
    file: &WorldConfig,
    network: &NetworkConfig,
) -> (InitialState, Option<Arc<Sheet>>) {
    file.ledger.iter().for_each(|its| ledger::declare(c, its));
    file.work.iter().for_each(|its| work::declare(c, its));
    c.names = SymbolTable::new(&c.catalog, &c.moves);
    params::declare(c, file);
    stocks::declare(c, &file.stocks);
    file.metrics.keys().for_each(|name| c.names.add_metric(name.get_ref()));
    let files = InputFiles::read(c, file);
    let population = Population::compile(c, file, &files);
    stats::declare(c, &file.stats);
    choice::declare(c, &file.choices);
    game::declare(c, &file.games);
    claim::declare(c, &file.claims);
    file.feed.iter().for_each(|its| feed::declare(c, its));
    memory_kinds::declare(c, &file.memory);
    cues::declare(c, &file.cues);
    implicit_cues::declare(c, file);
    let upkeep = TieRules::compile(c, network);
    let ties = InitialTies::compile(
        c,
        (network, file.network.is_some()),
        upkeep.clone(),
        &files,
        &population,
    );
    let newcomers = Arc::new(Arrivals::compile(c, population, file));
    let founding = InitialState {
        stocks: Arc::new(Stocks::compile(c, &file.stocks)),
        ties,
        network: upkeep,
        life: file.life.as_ref().map(|its| Arc::new(LifeCycle::compile(c, its, newcomers.clone()))),
        work: file.work.as_ref().map(|its| Arc::new(LabourMarket::compile(c, its))),
        newcomers,
    };
    (founding, files.sheet())
}
