//! A checked and compiled world. This is where the blocks are put in order.

mod initial_state;
mod tick_order;

use std::sync::Arc;

use sim_core::{
    Catalog, Engine, EngineEvent, EngineState, Expectation, Mechanism, MindAssignment, MindId,
    Ruleset, TickError,
};
use sim_import::{Remarks, Sheet};

use self::initial_state::InitialState;
use crate::compile::{Compiler, MAX_ENTRIES, MAX_NAME, MAX_TICKS, lints};
use crate::config::{MindKind, NetworkConfig, WORLD_SCHEMA, WorldConfig};
use crate::decision::interview_profile::InterviewProfile;
use crate::decision::minds::MindSettings;
use crate::decision::relevance::Relevance;
use crate::decision::{expectations, implicit_cues};
use crate::diagnostics::{Diagnostics, LoadError, parse_checked};
use crate::loading::packed_world;
use crate::loading::packed_world::PackedWorld;
use crate::mechanisms::custom;
use crate::mechanisms::intervention::Intervention;
use crate::metrics::life_reward;
use crate::network::tie_rules;
use crate::population;
use crate::text::world_text::WorldText;

#[derive(Clone)]
pub struct World {
    pub name: String,
    pub ticks: u32,
    /// How often `states` and `ties` are written.
    pub sample_every: u32,
    pub mind: MindSettings,
    /// For each of the catalog's groups.
    group_minds: Vec<MindSettings>,
    mind_assignment: Option<Arc<dyn MindAssignment>>,
    pub expectations: Vec<Expectation>,
    pub catalog: Arc<Catalog>,
    pub relevance: Relevance,
    pub remarks: Remarks,
    pub(crate) outline: Arc<InterviewProfile>,
    agents: usize,
    has_life_reward: bool,
    /// The names of its `[mechanisms]`.
    custom: Vec<String>,
    /// As its file gave them.
    people: Option<Arc<Sheet>>,
    founding: Arc<InitialState>,
    /// These run first.
    interventions: Vec<Arc<Intervention>>,
    mechanisms: Vec<Arc<dyn Mechanism>>,
}

impl World {
    pub fn load(source: &WorldText) -> Result<Self, LoadError> {
        Ok(Self::compile(source)?.0)
    }

    /// With the compiler that knows its names.
    pub(crate) fn compile(source: &WorldText) -> Result<(Self, Compiler<'_>), LoadError> {
        let mut diagnostics = Diagnostics::new(source);
        let Some(file) = parse(source, &mut diagnostics)? else { return Err(diagnostics.report()) };
        let no_network = NetworkConfig::default();
        let network = file.network.as_ref().unwrap_or(&no_network);
        let catalog = Catalog {
            events: EngineEvent::NAMES.iter().map(|&name| name.into()).collect(),
            tie_kinds: tie_rules::kind_names(network),
            has_families: file.life.is_some(),
            interventions: file
                .interventions
                .keys()
                .take(MAX_ENTRIES)
                .map(|it| it.to_string())
                .collect(),
            ..Catalog::default()
        };
        let mut compiler = Compiler::new(diagnostics, catalog, moves(&file));
        let c = &mut compiler;

        let (founding, people) = initial_state::compile(c, &file, network);
        let mut interventions = Vec::new();
        let mechanisms = tick_order::compile_mechanisms(c, &file, &founding, &mut interventions);
        population::show_personas(c);
        implicit_cues::finish(c, &file);
        let relevance = Relevance::compile(c, &file.memory);
        let expectations = expectations::compile(c, &file.expect);

        c.catalog.setting =
            file.setting.as_ref().map(|text| c.plain_text(text)).unwrap_or_default();
        let fits = (1..=MAX_NAME).contains(&file.name.get_ref().trim().chars().count());
        c.diagnostics.require(
            fits,
            file.name.span(),
            format!("this must have from 1 to {MAX_NAME} characters"),
        );
        let ticks = c.count(&file.ticks, 0..=MAX_TICKS);
        let sample_every = c.count_or(&file.sample_every, 1, 1..=MAX_TICKS);
        let mind = MindSettings::compile(c, &file, &founding.newcomers.population);
        let (group_minds, mind_assignment) = mind.of_groups(c, &file);
        lints::check_world(c, &file);
        let world = Self {
            remarks: std::mem::replace(&mut c.diagnostics, Diagnostics::new(source)).finish()?,
            name: file.name.to_string(),
            ticks,
            sample_every,
            mind,
            group_minds,
            mind_assignment,
            expectations,
            catalog: Arc::new(c.catalog.clone()),
            outline: Arc::new(InterviewProfile::new(c, &file)),
            relevance,
            agents: founding.newcomers.population.size as usize,
            has_life_reward: file.life_reward.is_some(),
            custom: file.mechanisms.keys().map(ToString::to_string).collect(),
            people,
            founding: Arc::new(founding),
            interventions,
            mechanisms,
        };
        Ok((world, compiler))
    }

    /// `source` is what it was loaded from, and `folder` where the files will be, from the text's.
    pub fn pack(&self, source: &WorldText, folder: &str) -> Result<PackedWorld, LoadError> {
        packed_world::pack(
            source,
            &self.catalog,
            self.people.as_deref(),
            self.founding.ties.file(),
            folder,
        )
    }

    /// Fails unless this program has each of its `[mechanisms]`.
    pub fn check_mechanisms(&self) -> Result<(), LoadError> {
        self.custom.iter().try_for_each(|name| custom::rule(name).map(drop)).map_err(LoadError)
    }

    /// Whether its file of ties, or a tie that it names, goes one way.
    pub fn has_directed_ties(&self) -> bool {
        self.founding.ties.edges().any(|edge| edge.is_directed == Some(true))
    }

    /// The rewards that count unless others are named: all but the parts of the life reward.
    pub fn usual_rewards(&self) -> impl Iterator<Item = &String> {
        let parts = if self.has_life_reward { &life_reward::NAMES[..3] } else { &[] };
        self.catalog.rewards.iter().filter(|name| !parts.contains(&name.as_str()))
    }

    /// The world's own, and then each group's.
    pub fn minds(&self) -> impl Iterator<Item = &MindSettings> {
        [&self.mind].into_iter().chain(&self.group_minds)
    }

    pub fn mind_of(&self, id: MindId) -> &MindSettings {
        id.index().checked_sub(1).map_or(&self.mind, |group| &self.group_minds[group])
    }

    pub fn has_mind(&self, kind: MindKind) -> bool {
        self.minds().any(|mind| mind.kind == kind)
    }

    pub fn agents(&self) -> usize {
        self.agents
    }

    /// Whether `population.seed` gives every run the same founders.
    pub fn has_own_people(&self) -> bool {
        self.founding.newcomers.population.seed.is_some()
    }

    /// The same world with another population. A smaller sampled one is a prefix of a larger.
    pub fn with_agents(&self, agents: usize) -> Self {
        Self { agents, ..self.clone() }
    }

    /// The same world, as it would go if nobody intervened.
    pub fn left_alone(&self) -> Self {
        Self { interventions: Vec::new(), ..self.clone() }
    }

    /// Each intervention that can begin at one tick only, with that tick.
    pub fn timetable(&self) -> impl Iterator<Item = (&str, u32)> {
        self.interventions.iter().filter_map(|it| Some((&*it.name, it.only_tick()?)))
    }

    /// The interventions that have no `at`.
    pub fn untimed(&self) -> impl Iterator<Item = &str> {
        self.interventions.iter().filter(|it| it.at.is_none()).map(|it| &*it.name)
    }

    /// Each intervention that an `old` world has otherwise, with the earliest tick that it had there.
    pub fn redefined<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = (&'a str, u32)> {
        let differs = |was: &&Arc<Intervention>| {
            self.interventions
                .iter()
                .any(|it| it.name == was.name && it.definition != was.definition)
        };
        old.interventions.iter().filter(differs).map(|was| (&*was.name, was.at.unwrap_or(1)))
    }

    /// Whether an intervention limits this group of `[minds]` to those whom it befalls.
    pub fn swaps_in(&self, group: &String) -> bool {
        self.interventions.iter().any(|it| it.mind.as_ref() == Some(group))
    }

    fn ruleset(&self) -> Ruleset {
        let first = self.interventions.iter().map(|it| it.clone() as Arc<dyn Mechanism>);
        Ruleset {
            catalog: self.catalog.clone(),
            mechanisms: first.chain(self.mechanisms.iter().cloned()).collect(),
            mind_assignment: self.mind_assignment.clone(),
        }
    }

    /// An engine at tick 0.
    pub fn start(&self, seed: u64) -> Result<Engine, TickError> {
        let first = self.founding.newcomers.population.seed.unwrap_or(seed);
        let engine =
            Engine::new(self.ruleset(), first, |tick| self.founding.run(tick, self.agents));
        Ok(engine?.with_seed(seed))
    }

    /// An engine that goes on from a snapshot of this world.
    pub fn restore(&self, state: EngineState) -> Engine {
        Engine::restore(state, self.ruleset())
    }
}

fn moves(file: &WorldConfig) -> Vec<String> {
    let steps = file.games.values().flat_map(|game| game.steps.values());
    let steps = steps.filter(|step| step.is_in_turn()).map(|step| step.keys());
    let talks = file.conversations.values().map(|conversation| conversation.keys());
    talks.chain(steps).flat_map(|question| question.option_names()).collect()
}

fn parse(
    source: &WorldText,
    diagnostics: &mut Diagnostics<'_>,
) -> Result<Option<WorldConfig>, LoadError> {
    if toml::de::DeTable::parse(&source.text)
        .is_ok_and(|it| ["world", "seeds"].iter().all(|key| it.get_ref().contains_key(*key)))
    {
        let origin = source.origin();
        return Err(LoadError(format!(
            "`{origin}` is an experiment, and no world; run it with `populace experiment`"
        )));
    }
    let Some(file) = parse_checked::<WorldConfig>(source, &WORLD_SCHEMA, diagnostics)? else {
        return Ok(None);
    };
    // Reading a file has acted on these, and taken them out.
    if let Some(extends) = &file.extends {
        diagnostics
            .error(extends.span(), "only a world that is read from a file can extend another");
    } else if let Some(remove) = &file.remove {
        diagnostics.error(remove.span(), "this key has no effect without `extends`");
    }
    Ok(Some(file))
}
