//! Checks and compiles a whole world, and starts engines from it.

mod initial_state;
mod plugins;

use std::sync::Arc;

use sim_core::{
    Catalog, Engine, EngineState, Expectation, MindAssignment, MindId, Plugin, Ruleset,
    SectionError, Sections, TickError,
};
use sim_import::{Remarks, Sheet};

use self::initial_state::InitialState;
use crate::compile::{Compiler, LifeIncrements, MAX_ENTRIES, MAX_NAME, MAX_TICKS, lints};
use crate::config::{MindKind, NetworkConfig, WORLD_SCHEMA, WorldConfig};
use crate::decision::interview_profile::InterviewProfile;
use crate::decision::minds::MindSettings;
use crate::decision::relevance::Relevance;
use crate::decision::{expectations, fit, implicit_cues};
use crate::diagnostics::{Diagnostics, LoadError, parse_checked};
use crate::engine_event::EngineEvent;
use crate::layers::world_text::WorldText;
use crate::loading::packed_world::{self, PackedWorld};
use crate::mechanisms::custom;
use crate::mechanisms::intervention::Intervention;
use crate::metrics::life_reward;
use crate::network::measures::NetworkMeasures;
use crate::network::tie_rules;
use crate::population;
use crate::population::extra_attributes::FIRST_FORMAT_WARNING;

/// A checked and compiled world, from which any number of runs can start.
#[derive(Clone)]
pub struct World {
    pub name: String,
    pub ticks: u32,
    /// The tables `states` and `ties` are written once in this many ticks.
    pub sample_every: u32,
    pub mind: MindSettings,
    /// The settings of each of the catalog's groups.
    group_minds: Vec<MindSettings>,
    mind_assignment: Option<Arc<dyn MindAssignment>>,
    pub expectations: Vec<Expectation>,
    pub catalog: Arc<Catalog>,
    pub relevance: Relevance,
    /// The notes and warnings from loading the world.
    pub remarks: Remarks,
    pub(crate) interview_profile: Arc<InterviewProfile>,
    agents: usize,
    /// The names of the rewards that a judge gives.
    pub judge_dimensions: Vec<String>,
    has_life_reward: bool,
    life_increments: Option<LifeIncrements>,
    /// The names of the world's `[mechanisms]`.
    custom_mechanisms: Vec<String>,
    /// The table of the people file, as it was read.
    people: Option<Arc<Sheet>>,
    initial_state: Arc<InitialState>,
    /// The interventions, which run before all other mechanisms.
    interventions: Vec<Arc<Intervention>>,
    plugins: Vec<Arc<dyn Plugin>>,
}

impl World {
    /// Checks and compiles a world's text. The error lists all the mistakes that were found.
    pub fn load(source: &WorldText) -> Result<Self, LoadError> {
        Self::compile(source).map(|(world, _)| world)
    }

    /// Compiles a world, and returns the compiler too, since that knows the world's names.
    pub(crate) fn compile(source: &WorldText) -> Result<(Self, Compiler<'_>), LoadError> {
        let mut diagnostics = Diagnostics::new(source);
        let Some(config) = parse(source, &mut diagnostics)? else {
            return Err(diagnostics.report());
        };
        let no_network = NetworkConfig::default();
        let network = config.network.as_ref().unwrap_or(&no_network);
        let catalog = Catalog {
            events: EngineEvent::NAMES.iter().map(|&name| name.into()).collect(),
            tie_kinds: tie_rules::kind_names(network),
            tells_namesakes_apart: !source.is_first_format,
            records_vectors: !source.is_first_format,
            interventions: config
                .interventions
                .keys()
                .take(MAX_ENTRIES)
                .map(|name| name.to_string())
                .collect(),
            ..Catalog::default()
        };
        let mut compiler = Compiler::new(diagnostics, catalog, moves(&config));
        compiler.fits = config.fits.clone();

        let (initial_state, people) = initial_state::compile(&mut compiler, &config, network);
        let mut interventions = Vec::new();
        let mut plugins =
            plugins::compile(&mut compiler, &config, &initial_state, &mut interventions);
        population::show_personas(&mut compiler.catalog);
        population::hidden_traits::finish(&mut compiler);
        implicit_cues::finish(&mut compiler, &config);
        fit::finish(&mut compiler, &config);
        let relevance = Relevance::compile(&mut compiler, &config.memory);
        let expectations = expectations::compile(&mut compiler, &config.expect);

        compiler.catalog.setting =
            config.setting.as_ref().map(|text| compiler.plain_text(text)).unwrap_or_default();
        let is_valid_length =
            (1..=MAX_NAME).contains(&config.name.get_ref().trim().chars().count());
        compiler.diagnostics.require(
            is_valid_length,
            config.name.span(),
            format!("this must have from 1 to {MAX_NAME} characters"),
        );
        let ticks = compiler.count(&config.ticks, 0..=MAX_TICKS);
        let sample_every = compiler.count_or(&config.sample_every, 1, 1..=MAX_TICKS);
        let mind =
            MindSettings::compile(&mut compiler, &config, &initial_state.arrivals.population);
        compiler.catalog.external_agents.clone_from(&mind.external);
        let (group_minds, mind_assignment) = mind.compile_groups(&mut compiler, &config);
        initial_state
            .arrivals
            .population
            .file_report
            .iter()
            .for_each(|report| report.write(&mut compiler));
        plugins.push(Arc::new(NetworkMeasures::compile(&mut compiler, network)));
        lints::check_world(&mut compiler, &config);
        lints::check_memories(&mut compiler, initial_state.arrivals.population.size);
        let world = Self {
            remarks: std::mem::replace(&mut compiler.diagnostics, Diagnostics::new(source))
                .finish()?,
            name: config.name.to_string(),
            ticks,
            sample_every,
            mind,
            group_minds,
            mind_assignment,
            expectations,
            catalog: Arc::new(compiler.catalog.clone()),
            interview_profile: Arc::new(InterviewProfile::new(&compiler, &config)),
            relevance,
            agents: initial_state.arrivals.population.size as usize,
            judge_dimensions: config
                .judge
                .iter()
                .flat_map(|judge| judge.dimensions.keys())
                .map(ToString::to_string)
                .collect(),
            has_life_reward: config.life_reward.is_some(),
            life_increments: compiler.life_increments,
            custom_mechanisms: config.mechanisms.keys().map(ToString::to_string).collect(),
            people,
            initial_state: Arc::new(initial_state),
            interventions,
            plugins,
        };
        Ok((world, compiler))
    }

    /// Packs the world with its input files. `source` is the text that it was loaded from, and
    /// `folder` is where the files will be, relative to the packed text.
    pub fn pack(&self, source: &WorldText, folder: &str) -> Result<PackedWorld, LoadError> {
        packed_world::pack(
            source,
            &self.catalog,
            self.people.as_deref(),
            self.initial_state.ties.file_edges(),
            self.initial_state.places.as_ref().map_or([None; 2], |places| places.sheets()),
            folder,
        )
    }

    /// Fails unless this program has registered each of the world's `[mechanisms]`.
    pub fn check_mechanisms(&self) -> Result<(), LoadError> {
        self.custom_mechanisms
            .iter()
            .try_for_each(|name| custom::rule(name).map(drop))
            .map_err(LoadError)
    }

    /// Returns whether any tie from the world's file of ties, or any tie that it names, goes one
    /// way.
    pub fn has_directed_ties(&self) -> bool {
        self.initial_state.ties.edges().any(|edge| edge.is_directed == Some(true))
    }

    /// Returns the rewards that count unless others are named. The life reward counts once: by its
    /// increments if it has them, or else by its total.
    pub fn default_rewards(&self) -> impl Iterator<Item = &String> {
        let repeats = match self.life_increments {
            Some(_) => &life_reward::NAMES,
            None => self.life_reward_parts(),
        };
        self.catalog.rewards.iter().filter(|name| !repeats.contains(&name.as_str()))
    }

    /// Returns the names of the life reward's parts, which are the rewards that have raw values.
    pub fn life_reward_parts(&self) -> &'static [&'static str] {
        if self.has_life_reward { &life_reward::NAMES[..3] } else { &[] }
    }

    /// Returns how often the life reward's increments are paid, if it has any.
    pub fn life_increments(&self) -> Option<LifeIncrements> {
        self.life_increments
    }

    /// Returns the settings of the world's own mind, and then those of each group.
    pub fn minds(&self) -> impl Iterator<Item = &MindSettings> {
        [&self.mind].into_iter().chain(&self.group_minds)
    }

    pub fn mind_of(&self, id: MindId) -> &MindSettings {
        id.index().checked_sub(1).map_or(&self.mind, |group| &self.group_minds[group])
    }

    pub fn has_mind(&self, kind: MindKind) -> bool {
        self.minds().any(|mind| mind.kind == kind)
    }

    /// Returns the warning that this world fills gaps because of its run's format, if it does.
    pub fn filled_gaps_warning(&self) -> Option<&String> {
        self.remarks.warnings.iter().find(|warning| warning.starts_with(FIRST_FORMAT_WARNING))
    }

    /// Returns the table of the people file, if the world has one.
    pub(crate) fn people(&self) -> Option<&Sheet> {
        self.people.as_deref()
    }

    /// Returns the number of founders.
    pub fn agents(&self) -> usize {
        self.agents
    }

    /// Returns whether `population.seed` gives every run the same founders.
    pub fn has_fixed_population(&self) -> bool {
        self.initial_state.arrivals.population.seed.is_some()
    }

    /// Returns the same world with another number of founders. A smaller sampled population is a
    /// prefix of a larger one.
    pub fn with_agents(&self, agents: usize) -> Self {
        Self { agents, ..self.clone() }
    }

    /// Returns the same world without its interventions.
    pub fn without_interventions(&self) -> Self {
        Self { interventions: Vec::new(), ..self.clone() }
    }

    /// Returns each intervention that can begin at only one tick, with that tick.
    pub fn scheduled_interventions(&self) -> impl Iterator<Item = (&str, u32)> {
        self.interventions
            .iter()
            .filter_map(|intervention| Some((&*intervention.name, intervention.only_tick()?)))
    }

    /// Returns the names of the interventions that have no `at`.
    pub fn unscheduled_interventions(&self) -> impl Iterator<Item = &str> {
        self.interventions
            .iter()
            .filter(|intervention| intervention.at.is_none())
            .map(|intervention| &*intervention.name)
    }

    /// Returns each intervention that an `old` world defines differently, with the earliest tick at
    /// which it could begin there.
    pub fn redefined_interventions<'a>(
        &'a self,
        old: &'a Self,
    ) -> impl Iterator<Item = (&'a str, u32)> {
        let differs = |previous: &&Arc<Intervention>| {
            self.interventions
                .iter()
                .any(|new| new.name == previous.name && new.definition != previous.definition)
        };
        old.interventions
            .iter()
            .filter(differs)
            .map(|previous| (&*previous.name, previous.at.unwrap_or(1)))
    }

    /// Returns whether an intervention limits this group of `[minds]` to the agents that it treats.
    pub fn has_intervention_for_group(&self, group: &String) -> bool {
        self.interventions.iter().any(|intervention| intervention.mind.as_ref() == Some(group))
    }

    fn ruleset(&self) -> Ruleset {
        let interventions =
            self.interventions.iter().map(|intervention| intervention.clone() as Arc<dyn Plugin>);
        Ruleset {
            catalog: self.catalog.clone(),
            plugins: interventions.chain(self.plugins.iter().cloned()).collect(),
            mind_assignment: self.mind_assignment.clone(),
        }
    }

    /// Returns an engine at tick 0.
    pub fn start(&self, seed: u64) -> Result<Engine, TickError> {
        let start_seed = self.initial_state.arrivals.population.seed.unwrap_or(seed);
        let engine = Engine::new(self.ruleset(), start_seed, |tick| {
            self.initial_state.run(tick, self.agents)
        });
        Ok(engine?.with_seed(seed))
    }

    /// Returns an engine that continues from a saved state of this world.
    pub fn restore(&self, state: EngineState) -> Engine {
        Engine::restore(self.ruleset(), state)
    }

    /// Returns an engine that continues from a snapshot of this world, and takes its sections out.
    pub fn restore_snapshot(&self, sections: &mut Sections) -> Result<Engine, SectionError> {
        Engine::load(self.ruleset(), sections)
    }
}

/// Returns the option names of every conversation, and of every game step that is played in turn.
fn moves(config: &WorldConfig) -> Vec<String> {
    let steps = config.games.values().flat_map(|game| game.steps.values());
    let steps = steps.filter(|step| step.is_in_turn()).map(|step| step.keys());
    let talks = config.conversations.values().map(|conversation| conversation.keys());
    talks.chain(steps).flat_map(|question| question.option_names()).collect()
}

/// Checks a world's keys, and deserializes it. Returns `None` if its mistakes could not be
/// repaired.
fn parse(
    source: &WorldText,
    diagnostics: &mut Diagnostics<'_>,
) -> Result<Option<WorldConfig>, LoadError> {
    if toml::de::DeTable::parse(&source.text)
        .is_ok_and(|table| ["world", "seeds"].iter().all(|key| table.get_ref().contains_key(*key)))
    {
        let origin = source.origin();
        return Err(LoadError(format!(
            "`{origin}` is an experiment, and no world; run it with `populace experiment`"
        )));
    }
    let Some(config) = parse_checked::<WorldConfig>(source, &WORLD_SCHEMA, diagnostics)? else {
        return Ok(None);
    };
    // Reading a file acts on these keys and removes them, so any that remain are mistakes.
    if let Some(extends) = &config.extends {
        diagnostics
            .error(extends.span(), "only a world that is read from a file can extend another");
    } else if let Some(remove) = &config.remove {
        diagnostics.error(remove.span(), "this key has no effect without `extends`");
    }
    Ok(Some(config))
}
