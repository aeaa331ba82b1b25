//! A checked and compiled world. This is where the blocks are put in order.

pub(crate) mod initial_state;

use std::sync::Arc;

use sim_core::{Catalog, Engine, EngineEvent, Expectation, Mechanism, MindId, Snapshot, TickError};
use sim_import::Sheet;

use self::initial_state::Founding;
use crate::compile::compiler::{Compiler, MAX_ENTRIES, MAX_NAME};
use crate::compile::{lints, params};
use crate::config::{MindKind, WorldFile};
use crate::decision::minds::MindSettings;
use crate::decision::relevance::Relevance;
use crate::decision::{cues, expectations, implicit_cues, memory_kinds};
use crate::diagnostics::collector::{Diagnostics, LoadError, Remarks};
use crate::diagnostics::schema_check::schema;
use crate::expr::names::Names;
use crate::inquiry::Outline;
use crate::loading::packed_world;
use crate::loading::packed_world::Packed;
use crate::mechanisms::arrivals::Newcomers;
use crate::mechanisms::choice::Choice;
use crate::mechanisms::claim::Claim;
use crate::mechanisms::conversation::Conversations;
use crate::mechanisms::custom::Custom;
use crate::mechanisms::encounter::Encounter;
use crate::mechanisms::events::Happening;
use crate::mechanisms::feed::Feed;
use crate::mechanisms::game::Game;
use crate::mechanisms::game::judge::Judge;
use crate::mechanisms::gathering::Gathering;
use crate::mechanisms::intervention::Intervention;
use crate::mechanisms::ledger::Books;
use crate::mechanisms::life::Life;
use crate::mechanisms::reflection::Reflection;
use crate::mechanisms::stats::{Drift, PerStat};
use crate::mechanisms::stocks::{Levels, Stocks};
use crate::mechanisms::story::Story;
use crate::mechanisms::work::Work;
use crate::mechanisms::{choice, claim, custom, feed, game, ledger, stats, stocks, work};
use crate::metrics::life_reward;
use crate::metrics::life_reward::LifeReward;
use crate::metrics::measures::Measure;
use crate::network::initial_ties::FirstTies;
use crate::network::tie_rules;
use crate::network::tie_rules::{Network, Upkeep};
use crate::population::Population;
use crate::population::input_files::Files;
use crate::text::world_text::WorldText;
use crate::{config, population};

pub const MAX_TICKS: u32 = 100_000_000;

#[derive(Clone)]
pub struct World {
    pub name: String,
    pub ticks: u32,
    /// How often `states` and `ties` are written.
    pub sample_every: u32,
    pub mind: MindSettings,
    /// For each of the catalog's groups.
    group_minds: Vec<MindSettings>,
    pub expectations: Vec<Expectation>,
    pub catalog: Arc<Catalog>,
    pub relevance: Relevance,
    pub remarks: Remarks,
    pub(crate) outline: Arc<Outline>,
    agents: usize,
    has_life_reward: bool,
    /// The names of its `[mechanisms]`.
    custom: Vec<String>,
    /// As its file gave them.
    people: Option<Arc<Sheet>>,
    founding: Arc<Founding>,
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
        let no_network = file::Network::default();
        let network = file.network.as_ref().unwrap_or(&no_network);
        let catalog = Catalog {
            events: EngineEvent::NAMES.iter().map(|&name| name.into()).collect(),
            tie_kinds: network::kind_names(network),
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

        let (founding, people) = founding(c, &file, network);
        let mut interventions = Vec::new();
        let mechanisms = mechanisms(c, &file, &founding, &mut interventions);
        population::show_personas(c);
        sway::finish(c, &file);
        let relevance = Relevance::compile(c, &file.memory);
        let expectations = expect::compile(c, &file.expect);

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
        let group_minds = mind.of_groups(c, &file);
        vetting::vet(c, &file);
        let world = Self {
            remarks: std::mem::replace(&mut c.diagnostics, Diagnostics::new(source)).finish()?,
            name: file.name.to_string(),
            ticks,
            sample_every,
            mind,
            group_minds,
            expectations,
            catalog: Arc::new(c.catalog.clone()),
            outline: Arc::new(Outline::new(c, &file)),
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
    pub fn pack(&self, source: &WorldText, folder: &str) -> Result<Packed, LoadError> {
        kept::pack(source, &self.catalog, self.people.as_deref(), self.founding.ties.file(), folder)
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

    fn all_mechanisms(&self) -> Arc<[Arc<dyn Mechanism>]> {
        let first = self.interventions.iter().map(|it| it.clone() as Arc<dyn Mechanism>);
        first.chain(self.mechanisms.iter().cloned()).collect()
    }

    /// An engine at tick 0.
    pub fn start(&self, seed: u64) -> Result<Engine, TickError> {
        let first = self.founding.newcomers.population.seed.unwrap_or(seed);
        let engine = Engine::new(self.catalog.clone(), self.all_mechanisms(), first, |tick| {
            self.founding.run(tick, self.agents)
        });
        Ok(engine?.with_seed(seed))
    }

    /// An engine that goes on from a snapshot of this world.
    pub fn restore(&self, snapshot: Snapshot) -> Engine {
        Engine::restore(snapshot, self.catalog.clone(), self.all_mechanisms())
    }
}

fn moves(file: &WorldFile) -> Vec<String> {
    let steps = file.games.values().flat_map(|game| game.steps.values());
    let talks = file.conversations.values().chain(steps.filter(|step| step.is_in_turn()));
    talks.flat_map(file::Question::option_names).collect()
}

fn parse(
    source: &WorldText,
    diagnostics: &mut Diagnostics<'_>,
) -> Result<Option<WorldFile>, LoadError> {
    if toml::de::DeTable::parse(&source.text)
        .is_ok_and(|it| ["world", "seeds"].iter().all(|key| it.get_ref().contains_key(*key)))
    {
        let origin = source.origin();
        return Err(LoadError(format!(
            "`{origin}` is an experiment, and no world; run it with `populace experiment`"
        )));
    }
    let Some(file) = schema::parse::<WorldFile>(source, &schema::SCHEMA, diagnostics)? else {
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

/// Gives every name its meaning, and compiles the blocks that make the starting state.
fn founding(
    c: &mut Compiler<'_>,
    file: &WorldFile,
    network: &file::Network,
) -> (Founding, Option<Arc<Sheet>>) {
    file.ledger.iter().for_each(|its| ledger::declare(c, its));
    file.work.iter().for_each(|its| work::declare(c, its));
    c.names = Names::new(&c.catalog, &c.moves);
    params::declare(c, file);
    stocks::declare(c, &file.stocks);
    file.metrics.keys().for_each(|name| c.names.add_metric(name.get_ref()));
    let files = Files::read(c, file);
    let population = Population::compile(c, file, &files);
    stats::declare(c, &file.stats);
    choice::declare(c, &file.choices);
    game::declare(c, &file.games);
    claim::declare(c, &file.claims);
    file.feed.iter().for_each(|its| feed::declare(c, its));
    memory::declare(c, &file.memory);
    cues::declare(c, &file.cues);
    sway::declare(c, file);
    let upkeep = Network::compile(c, network);
    let ties = FirstTies::compile(
        c,
        (network, file.network.is_some()),
        upkeep.clone(),
        &files,
        &population,
    );
    let newcomers = Arc::new(Newcomers::compile(c, population, file));
    let founding = Founding {
        stocks: Arc::new(Stocks::compile(c, &file.stocks)),
        ties,
        network: upkeep,
        life: file.life.as_ref().map(|its| Arc::new(Life::compile(c, its, newcomers.clone()))),
        work: file.work.as_ref().map(|its| Arc::new(Work::compile(c, its))),
        newcomers,
    };
    (founding, files.sheet())
}

/// In the order that they run within a tick.
fn mechanisms(
    c: &mut Compiler<'_>,
    file: &WorldFile,
    founding: &Founding,
    interventions: &mut Vec<Arc<Intervention>>,
) -> Vec<Arc<dyn Mechanism>> {
    let mut all: Vec<Arc<dyn Mechanism>> = Vec::new();
    let (sequels, events): (Vec<_>, Vec<_>) =
        c.entries(&file.events).into_iter().partition(|(_, event)| event.after.is_some());
    for (name, event) in events {
        all.push(Arc::new(Happening::compile(c, name, event)));
    }
    for (name, choice) in c.entries(&file.choices) {
        all.push(Arc::new(Choice::compile(c, name, choice)));
    }
    let judge = file.judge.as_ref().map(|its| Arc::new(Judge::compile(c, its)));
    if let Some(its) = &file.judge {
        let is_used = file.games.values().any(|game| game.judged);
        c.diagnostics.require(is_used, its.ask.span(), "no game has `judged = true`");
    }
    for game in file.games.iter().take(MAX_ENTRIES) {
        all.push(Arc::new(Game::compile(c, game, judge.as_ref())));
    }
    for (name, claim) in file.claims.iter().take(MAX_ENTRIES) {
        all.push(Arc::new(Claim::compile(c, name, claim)));
    }
    all.extend(file.feed.as_ref().map(|its| Arc::new(Feed::compile(c, its)) as _));
    let mut conversations = Conversations::new(c, &file.conversations);
    for (_, encounter) in c.entries(&file.encounters) {
        all.push(Arc::new(Encounter::compile(c, &mut conversations, encounter)));
    }
    for (name, gathering) in c.entries(&file.gatherings) {
        all.push(Arc::new(Gathering::compile(c, &mut conversations, name.get_ref(), gathering)));
    }
    conversations.finish(c);
    for (name, story) in c.entries(&file.stories) {
        all.push(Arc::new(Story::compile(c, name, story)));
    }
    for (name, mechanism) in c.entries(&file.mechanisms) {
        all.push(Arc::new(Custom::compile(c, name, mechanism)));
    }
    all.extend(founding.work.clone().map(|it| it as _));
    all.extend(founding.life.clone().map(|it| it as _));
    for (name, intervention) in c.entries(&file.interventions) {
        let world = (file, &founding.newcomers.population);
        interventions.push(Arc::new(Intervention::compile(c, name, intervention, world)));
    }
    for (name, event) in sequels {
        all.push(Arc::new(Happening::compile(c, name, event)));
    }
    all.push(Arc::new(Drift(PerStat::drifts(c, &file.stats))));
    all.push(founding.stocks.clone());
    all.extend(
        founding.network.needs_upkeep.then(|| Arc::new(Upkeep(founding.network.clone())) as _),
    );
    all.extend(Reflection::compile(c, &file.memory).map(|it| Arc::new(it) as _));
    all.extend(file.life_reward.as_ref().map(|it| Arc::new(LifeReward::compile(c, it)) as _));
    for (name, reward) in c.entries(&file.rewards) {
        all.push(Arc::new(Measure::reward(c, name, reward)));
    }
    let books = file.ledger.as_ref().map(|it| Arc::new(Books::compile(c, it)) as _);
    for (name, metric) in c.entries(&file.metrics) {
        all.push(Arc::new(Measure::metric(c, name, metric)));
    }
    all.extend(books);
    all.push(Arc::new(Levels::compile(c)));
    all
}
