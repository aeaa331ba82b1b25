//! Compiles the blocks that make the starting state, and runs them in order.

use std::sync::Arc;

use sim_core::{Tick, TickError};
use sim_import::Sheet;

use crate::compile::{Compiler, params};
use crate::config::{NetworkConfig, WorldConfig};
use crate::decision::{cues, implicit_cues, memory_kinds};
use crate::expr::SymbolTable;
use crate::mechanisms::arrivals::Arrivals;
use crate::mechanisms::life::LifeCycle;
use crate::mechanisms::places::declaration::DeclaredPlaces;
use crate::mechanisms::places::{PlaceRules, StartStage};
use crate::mechanisms::stocks::Stocks;
use crate::mechanisms::work::LabourMarket;
use crate::mechanisms::{
    choice, claim, encounter, feed, game, intervention, ledger, life, stats, stocks, story, work,
};
use crate::network::initial_ties::InitialTies;
use crate::network::measures;
use crate::network::tie_rules::TieRules;
use crate::population::input_files::InputFiles;
use crate::population::{self, Population};

/// The blocks that take part in making the starting state.
pub(crate) struct InitialState {
    pub(crate) arrivals: Arc<Arrivals>,
    pub(crate) stocks: Arc<Stocks>,
    pub(crate) ties: InitialTies,
    pub(crate) tie_rules: Arc<TieRules>,
    pub(crate) life: Option<Arc<LifeCycle>>,
    pub(crate) work: Option<Arc<LabourMarket>>,
    pub(crate) places: Option<Arc<PlaceRules>>,
}

impl InitialState {
    /// Creates `agents` founders, with their stats, places, ties, families and jobs.
    pub(crate) fn run(&self, tick: &mut Tick<'_>, agents: usize) -> Result<(), TickError> {
        let population = &self.arrivals.population;
        let file_edges = self.ties.file_edges();
        let selection = &population.select_founders(tick, agents, file_edges);
        let founders = tick.admit(population.founders(tick, selection));
        population.log_supplied(tick, selection);
        self.stocks.start(tick)?;
        self.arrivals.start(tick, &founders)?;
        population.set_supplied_stats(tick, selection);
        let overfills = agents != population.size as usize;
        let settle = |tick: &mut Tick<'_>, stage| {
            self.places.as_ref().map_or(Ok(()), |places| places.start(tick, stage, overfills))
        };
        settle(tick, StartStage::Stats)?;
        self.ties.connect(tick, selection)?;
        if let Some(life) = &self.life {
            life.create_initial_families(tick, file_edges.is_some())?;
            self.tie_rules.classify(tick)?;
            settle(tick, StartStage::Families)?;
        }
        self.arrivals.apply_arrival_effects(tick, &founders)?;
        population.set_supplied_attributes(tick, selection);
        if let Some(work) = &self.work {
            work.assign_initial_jobs(tick)?;
            population.set_supplied_attributes(tick, selection);
        }
        settle(tick, StartStage::Jobs)?;
        Ok(self.ties.finish(tick, selection)?)
    }
}

/// Declares every name, and compiles the blocks that make the starting state. Returns the table of
/// the people file too, if there is one.
pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    config: &WorldConfig,
    network: &NetworkConfig,
) -> (InitialState, Option<Arc<Sheet>>) {
    compiler.names = SymbolTable::new(&compiler.catalog, &compiler.moves);
    compiler.names.is_first_format = compiler.is_first_format();
    encounter::booking::declare(compiler);
    ledger::declare(compiler, config.ledger.as_ref());
    life::names::declare(compiler, config.life.is_some());
    work::declare(compiler, config.work.as_ref());
    intervention::declare(compiler);
    params::declare(compiler, config);
    stocks::declare(compiler, &config.stocks);
    config.metrics.keys().for_each(|name| compiler.names.add_metric(name.get_ref()));
    let places = config
        .places
        .as_ref()
        .map(|places| (places, DeclaredPlaces::new(compiler, config, places)));
    let files = InputFiles::read(compiler, config);
    let population = Population::compile(compiler, config, &files);
    stats::declare(compiler, &config.stats);
    choice::declare(compiler, &config.choices);
    game::declare(compiler, &config.games);
    claim::declare(compiler, config);
    story::declare(compiler, config);
    config.feed.iter().for_each(|feed| feed::declare(compiler, feed));
    measures::declare(compiler);
    memory_kinds::declare(compiler, &config.memory);
    cues::declare(compiler, &config.cues);
    implicit_cues::declare(compiler, config);
    population::declare_persona(compiler, &config.population);
    let tie_rules = TieRules::compile(compiler, network);
    let ties = compiler.for_founders(true, |compiler| {
        let has_block = config.network.is_some();
        InitialTies::compile(compiler, network, has_block, tie_rules.clone(), &files, &population)
    });
    let arrivals = Arc::new(Arrivals::compile(compiler, population, config));
    let places = places.map(|(places, declared)| {
        Arc::new(PlaceRules::compile(compiler, config, places, declared, &ties.groups()))
    });
    let initial_state = InitialState {
        places,
        stocks: Arc::new(Stocks::compile(compiler, &config.stocks)),
        ties,
        tie_rules,
        life: config
            .life
            .as_ref()
            .map(|life| Arc::new(LifeCycle::compile(compiler, life, arrivals.clone()))),
        work: config.work.as_ref().map(|work| Arc::new(LabourMarket::compile(compiler, work))),
        arrivals,
    };
    (initial_state, files.sheet())
}
