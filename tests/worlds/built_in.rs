//! Tests the laws that every built-in world must obey, with one harness for all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;
use sim_agents::RulesMind;
use sim_core::Source;
use sim_data::stored::Sections;
use sim_data::{RunStatus, StoredRun};
use sim_llm::{Progress, Quiet};
use sim_runner::{History, MindUse, Models, Resume, RunSpec, Watcher, replay};
use sim_worlds::{BUILT_IN, MindKind, WorldText};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;

type Settings<'a> = &'a [(&'a str, &'a str)];

/// Returns a small built-in world with its optional features on, and then applies `settings`.
pub(crate) fn world(name: &str, settings: Settings<'_>) -> WorldText {
    let switches = ["punishment", "third_party", "threats", "reputation", "partner_choice", "chat"];
    let own: &[_] = match name {
        "commons" => &switches.map(|switch| (switch, "true")),
        "trust" | "ultimatum" | "dictator" => &[("rounds", "3")],
        "rumour" => &[("correction_tick", "2")],
        "feed" => &[("feed.online", "3"), ("feed.lifetime", "2"), ("campaign", "0.2")],
        _ => &[],
    };
    let mut world = WorldText::read(name).unwrap();
    for (key, value) in
        [("population.size", "16"), ("ticks", "6")].iter().chain(own).chain(settings)
    {
        world.set(key, value).unwrap();
    }
    world
}

fn models(spec: &RunSpec, model: fn() -> FakeModel) -> Models {
    let minds = spec.world().minds();
    minds.map(|mind| (mind.kind != MindKind::Rules).then(|| Box::new(model()) as _)).collect()
}

/// Runs a world into the folder `r`, with a fake model for each mind that needs one.
pub(crate) fn run_world(world: WorldText, model: fn() -> FakeModel) -> Scratch {
    let scratch = Scratch::new();
    let spec = RunSpec::new(world, 1, Some(2)).unwrap();
    spec.run_with(&scratch.path("r"), models(&spec, model), &Quiet).unwrap();
    scratch
}

/// Stops a run after its third tick.
#[derive(Default)]
struct Stopper(AtomicU32);

impl Progress for Stopper {}

impl Watcher for Stopper {
    fn ticked(&self, tick: u32) {
        self.0.store(tick, Ordering::Relaxed);
    }

    fn stopping(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 3
    }
}

#[test]
fn every_world_under_every_mind_is_the_same_on_any_threads_resumed_and_replayed() {
    for ((name, _), mind) in
        BUILT_IN.iter().flat_map(|built_in| MindKind::ALL.map(|mind| (built_in, mind)))
    {
        // Threads share the work only where there is enough of it.
        let size = if mind == MindKind::Rules { "700" } else { "16" };
        let mut settings =
            vec![("mind.kind", mind.name()), ("population.size", size), ("mind.panel", "2")];
        // The pilot run of a short town never asks its rarer questions.
        settings.extend((mind == MindKind::Model).then_some(("mind.calibrate", "false")));
        let scratch = Scratch::new();
        let case = format!("{name} under {}", mind.name());
        let [one, three] =
            [1, 3].map(|threads| RunSpec::new(world(name, &settings), 1, Some(threads)).unwrap());
        let models = || models(&one, FakeModel::noisy);
        let whole = one.run_with(&scratch.path("whole"), models(), &Quiet).expect(&case);
        let stopped =
            three.run_with(&scratch.path("r"), models(), &Stopper::default()).expect(&case);
        assert_eq!((stopped.status, stopped.tick), (RunStatus::Interrupted, 3), "{case}");
        let mut resume = Resume::open(&scratch.path("r")).unwrap();
        resume.threads = Some(2);
        assert_eq!(resume.run_with(models(), &Quiet).expect(&case).digest, whole.digest, "{case}");
        let replayed = replay(&scratch.path("r"), Some(3), &Quiet).unwrap();
        assert!(replayed.verified, "{case}: {replayed:?}");
        // The tables alone lead back to the same society, with no mind.
        let stored = StoredRun::open(&scratch.path("whole")).unwrap();
        let mut history = History::before(&stored, 0, MindUse::Skip).expect(&case);
        history.step_to(whole.tick, &Quiet).expect(&case);
        // A snapshot's sections hold all of the engine's state.
        let engine = &mut history.simulation.engine;
        let mut sections = Sections::default();
        engine.save(&mut sections);
        let mut restored = history.simulation.world.restore_snapshot(&mut sections).expect(&case);
        sections.finish().expect(&case);
        assert!(restored.state() == engine.state(), "{case}");
        assert!(
            restored.step(&mut RulesMind).unwrap() == engine.step(&mut RulesMind).unwrap(),
            "{case}"
        );
        if mind != MindKind::Rules {
            // Minds that follow the tables from the seed go on as those in the snapshot did.
            one.run_with(&scratch.path("bare"), models(), &Stopper::default()).expect(&case);
            std::fs::remove_dir_all(scratch.path("bare/snapshots")).unwrap();
            let resumed = Resume::open(&scratch.path("bare")).unwrap().run_with(models(), &Quiet);
            assert_eq!(resumed.expect(&case).digest, whole.digest, "{case}");
            assert_eq!(scratch.manifest("bare")["legs"].as_array().unwrap().len(), 1, "{case}");
        }
        // The fake model has no part in a fit.
        let mut sources = whole.questions.iter().flat_map(|question| question.sources.keys());
        let has_questions = sources.any(|&source| source != Source::Fit);
        assert_eq!(whole.model_tokens > 0, has_questions && mind != MindKind::Rules, "{case}");
    }
}

#[test]
fn rounds_that_split_give_the_same_rows_on_1_2_and_32_threads_under_every_mind() {
    for mind in MindKind::ALL {
        let settings = [
            ("mind.kind", mind.name()),
            ("mind.calibrate", "false"),
            ("population.size", "2500"),
            ("ticks", "7"),
        ];
        let settings = if mind == MindKind::Model {
            &settings[..]
        } else {
            &[settings[0], settings[2], settings[3]]
        };
        let scratch = Scratch::new();
        let [one, two, many] = [1, 2, 32].map(|threads| {
            let spec = RunSpec::new(world("town", settings), 1, Some(threads)).unwrap();
            let out = scratch.path(&threads.to_string());
            spec.run_with(&out, models(&spec, FakeModel::noisy), &Quiet).unwrap().digest
        });
        assert_eq!([two, many], [one; 2], "{}", mind.name());
    }
}

#[test]
fn every_games_payoffs_add_up_as_they_should() {
    let totals = BTreeMap::from([
        ("poker", Some(0.0)),
        ("avalon", Some(0.0)),
        ("werewolf", Some(0.0)),
        ("trial", Some(0.0)),
        ("favour", Some(1.0)),
        ("dictator", Some(30.0)),
        // These totals depend on the play, and the Python tests check them.
        ("trust", None),
        ("ultimatum", None),
        ("dilemma", None),
        ("commons", None),
        ("negotiation", None),
        ("meeting", None),
    ]);
    let mut seen = BTreeSet::new();
    for (name, _) in BUILT_IN {
        let scratch = run_world(
            world(name, &[("mind.kind", "rules"), ("population.size", "80")]),
            FakeModel::noisy,
        );
        let mut tables = BTreeMap::<_, Vec<f64>>::new();
        for row in scratch.table("r", "rewards") {
            if let Some((episode, value)) = row["episode"].as_u64().zip(row["value"].as_f64()) {
                tables
                    .entry((row["name"].as_str().unwrap().to_owned(), episode))
                    .or_default()
                    .push(value);
            }
        }
        for ((game, episode), payoffs) in tables {
            assert!(
                totals[&*game].is_none_or(|total| total == payoffs.iter().sum::<f64>()),
                "{game} {episode}"
            );
            seen.extend(payoffs.iter().any(|&payoff| payoff != 0.0).then_some(game));
        }
    }
    assert!(seen.iter().eq(totals.keys()));
}

/// Describes a second deal of a game's hidden information, and the players who should be unable to
/// tell it from the usual deal.
struct Secret {
    world: &'static str,
    game: &'static str,
    /// This key of the game and its value make the second deal.
    dealt: (&'static str, &'static str),
    /// This condition selects the players who must not learn the secret.
    blind: &'static str,
    /// This cue and condition would reveal the secret. They show that the test can detect a leak.
    leak: (&'static str, &'static str),
}

const fn secret(
    [world, game]: [&'static str; 2],
    dealt: (&'static str, &'static str),
    blind: &'static str,
    leak: (&'static str, &'static str),
) -> Secret {
    Secret { world, game, dealt, blind, leak }
}

#[rustfmt::skip]
const SECRETS: [Secret; 8] = [
    secret(["kuhn", "poker"], ("decks.card", "['jack', 'king', 'queen']"), "jack", ("checked", "other.poker.card == 'king'")),
    secret(["avalon"; 2], ("roles", "['assassin', 'servant', 'servant', 'merlin', 'minion']"), "servant", ("evil_team", "avalon.evil_members > 0")),
    secret(["avalon"; 2], ("roles", "['servant', 'merlin', 'servant', 'assassin', 'minion']"), "evil", ("they_failed", "other.avalon.role == 'merlin'")),
    secret(["werewolf"; 2], ("roles", "['villager', 'wolf', 'seer', 'doctor', 'wolf', 'villager', 'villager', 'villager']"), "werewolf.role == 'villager' or werewolf.role == 'doctor'", ("doubt", "other.werewolf.role == 'wolf'")),
    secret(["werewolf"; 2], ("roles", "['wolf', 'wolf', 'villager', 'doctor', 'seer', 'villager', 'villager', 'villager']"), "wolf", ("accuser", "other.werewolf.role == 'seer'")),
    secret(["scenes", "negotiation"], ("decks.secret", "['urgent', 'awkward', 'urgent', 'urgent']"), "desperate or indebted", ("pressed", "other.negotiation.secret == 'urgent'")),
    secret(["scenes", "favour"], ("decks.secret", "['shameful', 'private', 'shameful', 'shameful']"), "crashed or uninsured", ("pressed", "other.favour.secret == 'private'")),
    secret(["scenes", "trial"], ("decks.secret", "['grave', 'slight', 'slight', 'grave', 'grave', 'slight']"), "trial.secret == 'grave'", ("harsh", "other.trial.secret == 'grave'")),
];

/// Records what happened at one table of a game.
#[derive(Default)]
struct PlayedTable {
    blind_players: BTreeSet<u64>,
    /// Each step is a decision and all its prompts.
    steps: Vec<(Value, Vec<Value>)>,
}

/// The other players do not see these steps being taken.
const UNSEEN: [&str; 4] = ["inspect", "quest", "assassinate", "guard"];

impl Secret {
    /// Plays the game, and returns each table by its episode. The fake model has no preferences
    /// here, so the same random draws make the same moves in both deals.
    fn played(&self, more: Settings<'_>) -> BTreeMap<u64, PlayedTable> {
        let payoff = format!("games.{}.payoff", self.game);
        let mut settings =
            vec![("mind.kind", "model"), ("mind.calibrate", "false"), ("ticks", "3")];
        settings.extend([("population.size", "48"), (&payoff, self.blind)]);
        // A quest's result is public, and is meant to reveal something about who was on it.
        if self.world == "avalon" {
            settings.push(("games.avalon.steps.quest.options.sabotage.when", "false"));
            settings.push(("games.avalon.steps.quest.options.help.weight", "1"));
        }
        let scratch = run_world(world(self.world, &[&settings, more].concat()), FakeModel::default);
        let mut prompts = BTreeMap::<_, Vec<_>>::new();
        let mut tables = BTreeMap::<_, PlayedTable>::new();
        for call in scratch.table("r", "calls") {
            prompts.entry(call["decision"].as_u64()).or_default().push(call["prompt"].clone());
        }
        for row in scratch
            .table("r", "rewards")
            .iter()
            .filter(|row| row["name"] == self.game && row["value"] == 1.0)
        {
            tables
                .entry(row["episode"].as_u64().unwrap())
                .or_default()
                .blind_players
                .extend(row["agent"].as_u64());
        }
        for row in scratch.table("r", "decisions") {
            let is_private = UNSEEN.iter().any(|&step| row["question"] == step)
                || row["question"] == "hunt" && self.blind != "wolf";
            if let Some(table) =
                tables.get_mut(&row["episode"].as_u64().unwrap()).filter(|_| !is_private)
            {
                let step =
                    ["agent", "question", "options", "choice"].map(|column| row[column].clone());
                table
                    .steps
                    .push((step.into_iter().collect(), prompts[&row["decision"].as_u64()].clone()));
            }
        }
        tables
    }

    /// Counts the decisions of blind players whose prompts differ between the deals, and all the
    /// decisions that were compared. A table is compared for as long as its public steps are the
    /// same in both deals.
    fn told_apart(&self, more: Settings<'_>) -> (usize, usize) {
        let (deal_key, deal) = self.dealt;
        let key = format!("games.{}.{deal_key}", self.game);
        let usual = self.played(more);
        let other = self.played(&[more, &[(&key, deal)]].concat());
        let mut apart = 0;
        let mut compared = 0;
        for (table, other_table) in
            usual.iter().filter_map(|(episode, table)| Some((table, other.get(episode)?)))
        {
            for ((step, prompts), (_, other)) in
                table.steps.iter().zip(&other_table.steps).take_while(|((a, _), (b, _))| a == b)
            {
                let agent = step[0].as_u64().unwrap();
                if table.blind_players.contains(&agent)
                    && other_table.blind_players.contains(&agent)
                {
                    apart += usize::from(prompts != other);
                    compared += 1;
                }
            }
        }
        (apart, compared)
    }
}

#[test]
fn no_prompt_tells_of_a_role_card_or_secret_that_its_agent_cannot_know() {
    for (name, text) in BUILT_IN {
        let hides = text.contains("\ndecks.") || text.contains("\nshuffle = true");
        assert_eq!(SECRETS.iter().any(|secret| secret.world == name), hides, "{name}");
    }
    for secret in SECRETS {
        let (apart, compared) = secret.told_apart(&[]);
        assert!(
            apart == 0 && compared >= 10,
            "{} {}: {apart} of {compared}",
            secret.game,
            secret.blind
        );
        let (cue, condition) = secret.leak;
        let key = format!("cues.{cue}.when");
        let (leaked, _) = secret.told_apart(&[(&key, condition)]);
        assert!(leaked > 0, "{key} was not noticed");
    }
}

#[test]
fn several_messages_to_one_agent_in_one_tick_all_arrive() {
    let letters = [
        ("mind.kind", "rules"),
        ("population.size", "40"),
        ("stats.inbox.start", "0"),
        ("memory.kinds.letter", "{ text = 'A letter came.', importance = 1 }"),
        ("games.mail", "{ roles = ['a', 'a', 'a', 'a'], payoff = 0 }"),
        (
            "games.mail.steps.mail_to",
            "{ among = 'other.mail.seat == 1', ask = 'Who?', lead = 'I' }",
        ),
        (
            "games.mail.steps.mail_to.options.mailed",
            "{ text = 'a', effects = ['other.inbox += 1', \"other.remember('letter')\"] }",
        ),
        ("games.mail.steps.mail_to.options.unmailed.text", "b"),
        ("metrics.letters", "{ value = 'inbox', statistic = 'sum' }"),
    ];
    for (name, _) in BUILT_IN {
        let scratch = run_world(world(name, &letters), FakeModel::noisy);
        let events = scratch.table("r", "events");
        let memories = scratch.table("r", "memories");
        // Each pair is an event and the memory that it leaves. Some worlds have a pair of their
        // own, besides the letters that this test adds.
        let own = match name {
            "rumour" => Some(("tell", "heard_")),
            "werewolf" => Some(("accuse", "accused_me")),
            "house" => Some(("chat", "chatted")),
            _ => None,
        };
        for (event, memory) in [("mailed", "letter")].into_iter().chain(own) {
            let routes = |rows: Vec<&Value>, columns: [&str; 3]| {
                let mut routes: Vec<_> =
                    rows.iter().map(|row| columns.map(|column| row[column].as_u64())).collect();
                routes.sort_unstable();
                routes
            };
            let sent = routes(
                events.iter().filter(|row| row["kind"] == event).collect(),
                ["tick", "target", "actor"],
            );
            let is_expected_memory =
                |row: &&Value| row["kind"].as_str().unwrap().starts_with(memory);
            assert_eq!(
                sent,
                routes(
                    memories.iter().filter(is_expected_memory).collect(),
                    ["tick", "agent", "about"]
                ),
                "{name}"
            );
            assert!(
                sent.windows(2).any(|pair| pair[0][..2] == pair[1][..2]),
                "{name} has no such tick for {event}"
            );
        }
        let is_first_tick = |row: &&Value| row["tick"] == 1;
        let count =
            events.iter().filter(is_first_tick).filter(|row| row["kind"] == "mailed").count();
        let metrics = scratch.table("r", "metrics");
        assert_eq!(
            metrics.iter().filter(is_first_tick).find(|row| row["name"] == "letters").unwrap()["value"],
            count as f64
        );
    }
}
