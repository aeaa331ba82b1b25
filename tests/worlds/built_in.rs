//! One harness for every built-in world: the laws that all of them keep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;
use sim_data::Status;
use sim_llm::{Progress, Quiet};
use sim_runner::{Job, Models, Resume, Watcher, replay};
use sim_worlds::{BUILT_IN, MindKind, WorldText};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;

type Settings<'a> = &'a [(&'a str, &'a str)];

/// A built-in world with all its switches on, and then with these settings.
pub(crate) fn world(name: &str, settings: Settings<'_>) -> WorldText {
    let switches = ["punishment", "third_party", "threats", "reputation", "partner_choice"];
    let own: &[_] = match name {
        "commons" => &switches.map(|it| (it, "true")),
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

fn models(job: &Job, model: fn() -> FakeModel) -> Models {
    let minds = job.world().minds();
    minds.map(|mind| (mind.kind != MindKind::Rules).then(|| Box::new(model()) as _)).collect()
}

pub(crate) fn ran(world: WorldText, model: fn() -> FakeModel) -> Scratch {
    let (scratch, job) = (Scratch::new(), Job::new(world, 1, Some(2)).unwrap());
    job.run_with(&scratch.path("r"), models(&job, model), &Quiet).unwrap();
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
    for ((name, _), mind) in BUILT_IN.iter().flat_map(|it| MindKind::ALL.map(|mind| (it, mind))) {
        // Threads share the work only where there is enough of it.
        let size = if mind == MindKind::Rules { "700" } else { "16" };
        let mut settings =
            vec![("mind.kind", mind.name()), ("population.size", size), ("mind.panel", "2")];
        // A short town never asks its rarer questions in a rehearsal.
        settings.extend((mind == MindKind::Model).then_some(("mind.calibrate", "false")));
        let (scratch, what) = (Scratch::new(), format!("{name} under {}", mind.name()));
        let [one, three] =
            [1, 3].map(|threads| Job::new(world(name, &settings), 1, Some(threads)).unwrap());
        let models = || models(&one, FakeModel::noisy);
        let whole = one.run_with(&scratch.path("whole"), models(), &Quiet).expect(&what);
        let stopped =
            three.run_with(&scratch.path("r"), models(), &Stopper::default()).expect(&what);
        assert_eq!((stopped.status, stopped.tick), (Status::Interrupted, 3), "{what}");
        let mut resume = Resume::open(&scratch.path("r")).unwrap();
        resume.threads = Some(2);
        assert_eq!(resume.run_with(models(), &Quiet).expect(&what).digest, whole.digest, "{what}");
        let replayed = replay(&scratch.path("r"), Some(3), &Quiet).unwrap();
        assert!(replayed.verified, "{what}: {replayed:?}");
        let has_questions = whole.questions.iter().any(|it| it.decisions > 0);
        assert_eq!(whole.model_tokens > 0, has_questions && mind != MindKind::Rules, "{what}");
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
        // What these come to depends on the play, and `test_social.py` works it out.
        ("trust", None),
        ("ultimatum", None),
        ("commons", None),
        ("negotiation", None),
    ]);
    let mut seen = BTreeSet::new();
    for (name, _) in BUILT_IN {
        let scratch = ran(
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
                totals[&*game].is_none_or(|it| it == payoffs.iter().sum::<f64>()),
                "{game} {episode}"
            );
            seen.extend(payoffs.iter().any(|&it| it != 0.0).then_some(game));
        }
    }
    assert!(seen.iter().eq(totals.keys()));
}

/// Another deal of a game's hidden things, and the players who should be unable to tell.
struct Secret {
    world: &'static str,
    game: &'static str,
    dealt: (&'static str, &'static str),
    blind: &'static str,
    /// A change to a cue that would give it away.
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

/// A table's blind players, and each decision with all its prompts.
type Played = (BTreeSet<u64>, Vec<(Value, Vec<Value>)>);

/// Steps that the others do not see being taken.
const UNSEEN: [&str; 4] = ["inspect", "quest", "assassinate", "guard"];

impl Secret {
    /// By episode. The fake model has no preferences here, so the same dice make the same moves in
    /// both deals.
    fn played(&self, more: Settings<'_>) -> BTreeMap<u64, Played> {
        let payoff = format!("games.{}.payoff", self.game);
        let mut settings =
            vec![("mind.kind", "model"), ("mind.calibrate", "false"), ("ticks", "3")];
        settings.extend([("population.size", "48"), (&payoff, self.blind)]);
        // How a quest ends is public, and rightly tells of who was on it.
        if self.world == "avalon" {
            settings.push(("games.avalon.steps.quest.options.sabotage.when", "false"));
            settings.push(("games.avalon.steps.quest.options.help.weight", "1"));
        }
        let scratch = ran(world(self.world, &[&settings, more].concat()), FakeModel::default);
        let (mut prompts, mut tables) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new());
        for call in scratch.table("r", "calls") {
            prompts.entry(call["decision"].as_u64()).or_default().push(call["prompt"].clone());
        }
        for row in scratch
            .table("r", "rewards")
            .iter()
            .filter(|it| it["name"] == self.game && it["value"] == 1.0)
        {
            tables
                .entry(row["episode"].as_u64().unwrap())
                .or_default()
                .0
                .extend(row["agent"].as_u64());
        }
        for row in scratch.table("r", "decisions") {
            let is_private = UNSEEN.iter().any(|&it| row["question"] == it)
                || row["question"] == "hunt" && self.blind != "wolf";
            if let Some(table) =
                tables.get_mut(&row["episode"].as_u64().unwrap()).filter(|_| !is_private)
            {
                let step = ["agent", "question", "options", "choice"].map(|it| row[it].clone());
                table
                    .1
                    .push((step.into_iter().collect(), prompts[&row["decision"].as_u64()].clone()));
            }
        }
        tables
    }

    /// The decisions of blind players whose prompts differ between the deals, and all that were
    /// compared: those of each table, for as long as all that is public has been the same.
    fn told_apart(&self, more: Settings<'_>) -> (usize, usize) {
        let key = format!("games.{}.{}", self.game, self.dealt.0);
        let (usual, other) =
            (self.played(more), self.played(&[more, &[(&key, self.dealt.1)]].concat()));
        let (mut apart, mut compared) = (0, 0);
        for ((blind, steps), (also_blind, others)) in
            usual.iter().filter_map(|(at, it)| Some((it, other.get(at)?)))
        {
            for ((step, prompts), (_, other)) in
                steps.iter().zip(others).take_while(|(a, b)| a.0 == b.0)
            {
                let agent = step[0].as_u64().unwrap();
                if blind.contains(&agent) && also_blind.contains(&agent) {
                    (apart, compared) = (apart + usize::from(prompts != other), compared + 1);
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
        assert_eq!(SECRETS.iter().any(|it| it.world == name), hides, "{name}");
    }
    for secret in SECRETS {
        let (apart, compared) = secret.told_apart(&[]);
        assert!(
            apart == 0 && compared >= 10,
            "{} {}: {apart} of {compared}",
            secret.game,
            secret.blind
        );
        let key = format!("cues.{}.when", secret.leak.0);
        assert!(secret.told_apart(&[(&key, secret.leak.1)]).0 > 0, "{key} was not noticed");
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
        let scratch = ran(world(name, &letters), FakeModel::noisy);
        let (events, memories) = (scratch.table("r", "events"), scratch.table("r", "memories"));
        // Each is an event and the memories that it leaves: the harness's, and the world's own.
        let own = match name {
            "rumour" => Some(("tell", "heard_")),
            "werewolf" => Some(("accuse", "accused_me")),
            "house" => Some(("chat", "chatted")),
            _ => None,
        };
        for (event, memory) in [("mailed", "letter")].into_iter().chain(own) {
            let routes = |rows: Vec<&Value>, columns: [&str; 3]| {
                let mut routes: Vec<_> =
                    rows.iter().map(|row| columns.map(|it| row[it].as_u64())).collect();
                routes.sort_unstable();
                routes
            };
            let sent = routes(
                events.iter().filter(|it| it["kind"] == event).collect(),
                ["tick", "target", "actor"],
            );
            let is_left = |it: &&Value| it["kind"].as_str().unwrap().starts_with(memory);
            assert_eq!(
                sent,
                routes(memories.iter().filter(is_left).collect(), ["tick", "agent", "about"]),
                "{name}"
            );
            assert!(
                sent.windows(2).any(|it| it[0][..2] == it[1][..2]),
                "{name} has no such tick for {event}"
            );
        }
        let first = |it: &&Value| it["tick"] == 1;
        let count = events.iter().filter(first).filter(|it| it["kind"] == "mailed").count();
        let metrics = scratch.table("r", "metrics");
        assert_eq!(
            metrics.iter().filter(first).find(|it| it["name"] == "letters").unwrap()["value"],
            count as f64
        );
    }
}
