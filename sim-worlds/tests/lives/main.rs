//! These tests cover the blocks that make up whole lives, each in the smallest world that shows its
//! behaviour.

mod life_reward;
mod memory;

use std::collections::BTreeSet;

use sim_core::{
    AgentId, Answer, Engine, Event, Line, LineRequest, Mind, MindError, Question, Round, Source,
    TickLog,
};
use sim_worlds::{Accounts, BUILT_IN, Families, Family, Wallet, World, WorldText};

const HEAD: &str = r#"format = 1
name = "test"
ticks = 1
[population]
size = 1
first_names = ["Ada", "Ben"]
last_names = ["Moss", "Reed", "Vane"]
persona = "You are {name}."
"#;

/// This mind follows the rules' weights, and tells every story with these numbers. If there are no
/// numbers, it tells none.
struct RulesMind(Vec<f64>);

impl Mind for RulesMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        let answer = |question: &Question| {
            let total: f32 = question.weights.iter().sum();
            let probs = question.weights.iter().map(|weight| weight / total).collect();
            Answer::new(probs, Source::Rules)
        };
        Ok(questions.iter().map(answer).collect())
    }

    fn speak(
        &mut self,
        _: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let line = Line { numbers: self.0.clone(), ..Line::of("It rains.") };
        Ok(vec![Some(line).filter(|_| !self.0.is_empty()); requests.len()])
    }
}

/// Holds a world, its engine and the log of every tick that it has run.
struct Simulation {
    world: World,
    engine: Engine,
    logs: Vec<TickLog>,
}

impl Simulation {
    /// Runs a world of `agents` people, each with its id as the attribute `n`. `more` is appended
    /// to [`HEAD`].
    fn new(agents: usize, more: &str, ticks: u32) -> Self {
        let cast: String = (0..agents).map(|n| format!("cast.P{n}.n = {n}\n")).collect();
        let text = format!("{HEAD}attributes.n = {{ min = -1, max = -1 }}\n{cast}{more}");
        Self::run_world(load(&text).with_agents(agents), ticks, Vec::new())
    }

    fn run_world(world: World, ticks: u32, numbers: Vec<f64>) -> Self {
        let mut engine = world.start(1).unwrap();
        let mind = &mut RulesMind(numbers);
        let logs = (0..ticks).map(|_| engine.step(mind).unwrap()).collect();
        Self { world, engine, logs }
    }

    fn events(&self, kind: &str) -> Vec<(u32, Event)> {
        let all =
            self.logs.iter().flat_map(|log| log.events.iter().map(|&event| (log.tick, event)));
        all.filter(|(_, event)| self.world.catalog.events[event.kind.index()] == kind).collect()
    }

    fn actors(&self, kind: &str) -> Vec<u32> {
        self.events(kind).iter().map(|(_, event)| event.actor.0).collect()
    }

    /// Returns each question of this name that was asked, with its tick and its answer.
    fn asked(&self, name: &str) -> Vec<(u32, &Question, &Answer)> {
        let rounds =
            self.logs.iter().flat_map(|log| log.decisions.iter().map(|round| (log.tick, round)));
        let rounds =
            rounds.filter(|(_, round)| self.world.catalog.question(round.kind).name == name);
        rounds
            .flat_map(|(tick, round)| {
                round
                    .questions
                    .iter()
                    .zip(&round.answers)
                    .map(move |(question, answer)| (tick, question, answer))
            })
            .collect()
    }

    fn money(&self) -> Vec<i64> {
        let society = self.engine.society();
        society.everyone().map(|agent| society.agents::<Wallet>().get(agent).money.0).collect()
    }

    fn kind(&self, memory: &sim_core::Memory) -> &str {
        &self.world.catalog.memories[memory.kind.index()].name
    }
}

fn load(text: &str) -> World {
    World::load(&WorldText::new("test.toml", text)).unwrap_or_else(|error| panic!("{error}"))
}

fn town(settings: &[(&str, &str)], agents: usize, ticks: u32) -> Simulation {
    let mut text = WorldText::read("town").unwrap();
    settings.iter().for_each(|(key, value)| text.set(key, value).unwrap());
    Simulation::run_world(load(text.text()).with_agents(agents), ticks, Vec::new())
}

/// Everyone has a tie to everyone, in a world of up to five.
const ALL_TIED: &str =
    "[network]\ndegree = 4\nrewiring = 0\nmax_ties = 9\naffection = 10\nrespect = 0\n";

#[test]
fn every_built_in_world_goes_on_from_a_snapshot_as_if_unbroken() {
    for (name, text) in BUILT_IN {
        let world = load(text).with_agents(60);
        let whole = Simulation::run_world(world.clone(), 400, vec![1.0; 2]);
        let half = Simulation::run_world(world.clone(), 190, vec![1.0; 2]);
        let mut engine = world.restore(half.engine.state());
        let rest = whole.logs[190..].iter();
        assert!(
            rest.into_iter().all(|log| *log == engine.step(&mut RulesMind(vec![1.0; 2])).unwrap()),
            "{name}"
        );
    }
}

#[test]
fn nobody_pays_more_than_they_have_or_repays_more_than_they_owe() {
    let rules = r#"effects = ["earn('mint', 100) if n == 0"]
        [ledger]
        accounts = ["mint"]
        [events.loan]
        when = "tick == 1 and n == 0"
        with = "tie"
        effects = ["lend(70)", "lend(70)"]
        [events.part]
        when = "tick == 2"
        with = "lender"
        effects = ["repay(30.4)"]
        [events.rest]
        when = "tick == 3"
        with = "lender"
        effects = ["earn('mint', 500)", "repay(400)"]
        "#;
    let after = |ticks, rules: &str| Simulation::new(2, &format!("{rules}{ALL_TIED}"), ticks);
    assert_eq!(
        [1, 2, 3].map(|ticks| after(ticks, rules).money()),
        [[0, 100], [30, 70], [100, 500]]
    );
    let forgiven = after(3, &rules.replace("repay(400)", "other.forgive()"));
    let (_, write_off) = forgiven.events("written_off")[0];
    assert_eq!((forgiven.money(), write_off.amount), (vec![30, 570], Some(70.0)));
}

#[test]
fn positions_are_limited_and_go_by_merit() {
    let simulation = Simulation::new(
        10,
        r#"[work]
        ranks = [0.25]
        applies_when = "not job.exists and tick == 1"
        merit = "n"
        employers.mill = { positions = "if(tick < 3, 4, 2)", pay = [1, 2], requires = "n != 9" }"#,
        3,
    );
    assert_eq!(simulation.actors("hired"), [8, 7, 6, 5]);
    assert_eq!(simulation.actors("rejected").len(), 6);
    assert_eq!(
        (simulation.actors("promoted"), simulation.actors("laid_off")),
        (vec![8], vec![6, 5])
    );
}

const FAMILY: &str = r#"effects = ["earn('mint', 101) if n == 0"]
    [ledger]
    accounts = ["mint", "estates"]
    [life]
    estates = "estates"
    gives_birth_when = "n == 0 and tick <= 2"
    dies_when = "n == 0 and tick == 3 or n == 1 and tick == 4"
    founders.partners_when = "n + other.n == 1"
    "#;

#[test]
fn an_estate_goes_to_the_partner_and_then_to_the_children() {
    assert_eq!(Simulation::new(3, FAMILY, 3).money(), [0, 101, 0, 0, 0]);
    let simulation = Simulation::new(3, FAMILY, 4);
    assert_eq!(
        (simulation.money(), simulation.actors("bereaved")),
        (vec![0, 0, 0, 50, 50], vec![1, 3, 4, 3, 4])
    );
    let society = simulation.engine.society();
    assert_eq!(
        (society.living(), society.resource::<Accounts>().0[1].0),
        (&[2, 3, 4].map(AgentId)[..], 1)
    );
    assert_eq!(Families::new(&society).housemates(AgentId(3)), [AgentId(4)]);
}

#[test]
fn a_debt_between_two_who_die_together_reaches_the_heir_whatever_their_ids() {
    for lender in [0, 1] {
        let rules = format!(
            r#"effects = ["earn('mint', 100) if n == {lender}"]
            [ledger]
            accounts = ["mint"]
            [life]
            estates = "mint"
            gives_birth_when = "n == {lender} and tick == 1"
            dies_when = "n >= 0 and tick == 2"
            [events.loan]
            when = "tick == 1 and n == {lender}"
            with = "tie"
            effects = ["lend(100)"]
            {ALL_TIED}"#
        );
        assert_eq!(Simulation::new(2, &rules, 2).money(), [0, 0, 100]);
        let outlived = Simulation::new(2, &rules.replace("n >= 0", &format!("n == {lender}")), 2);
        let (_, write_off) = outlived.events("written_off")[0];
        assert_eq!(write_off.amount, Some(100.0));
    }
}

#[test]
fn a_low_id_does_not_win_a_contested_partner() {
    let network = ALL_TIED.replace("rewiring = 0", "rewiring = 1");
    let rules =
        format!("{network}[life]\n[events.suit]\nevery = 1\nwith = 'tie'\neffects = ['couple()']");
    let winners = Simulation::new(900, &rules, 1).actors("coupled");
    let low = winners.iter().filter(|&&agent| agent < 450).count() as f64 / winners.len() as f64;
    assert!(winners.len() > 250 && (low - 0.5).abs() < 0.08, "{low}");
}

#[test]
fn a_child_stays_with_its_own_parent_when_a_couple_parts() {
    let rules = r#"[life]
        gives_birth_when = "n == 0 and tick == 1"
        [events.romance]
        when = "n == 0 and tick == 2"
        with = "tie"
        effects = ["couple()"]
        [events.parting]
        when = "n == 0 and tick == 3"
        with = "partner"
        effects = ["separate()"]
        "#;
    let housemates = |ticks| {
        let simulation = Simulation::new(2, &format!("{rules}{ALL_TIED}"), ticks);
        Families::new(&simulation.engine.society()).housemates(AgentId(2))
    };
    assert_eq!([housemates(2), housemates(3)], [vec![AgentId(0), AgentId(1)], vec![AgentId(0)]]);
}

#[test]
fn a_family_moves_away_together() {
    let simulation = Simulation::new(3, &FAMILY.replace("dies_when", "leaves_when"), 4);
    assert_eq!(simulation.actors("departure"), [0, 1, 3, 4]);
}

#[test]
fn another_familys_birth_does_not_shift_a_childs_random_draws() {
    let child_and_draws = |others: &str| {
        let rules = format!(
            "[life]\ngives_birth_when = \"n == 1 and tick == 2 or {others}\"\n\
             [events.luck]\nwhen = \"arrived == 2\"\namount = \"uniform(0, 1)\""
        );
        let simulation = Simulation::new(2, &rules, 5);
        let events = simulation.events("luck");
        let (_, first) = events[0];
        (first.actor.0, events.iter().map(|(_, event)| event.amount).collect::<Vec<_>>())
    };
    let (only_child, draws_alone) = child_and_draws("false");
    let (second_child, draws_as_second) = child_and_draws("n == 0 and tick == 1");
    assert_eq!((only_child, second_child, draws_alone), (2, 3, draws_as_second));
}

#[test]
fn children_take_after_their_parents_and_vary_as_much() {
    let rules = "attributes.wit = { mean = 5, sd = 2 }\n[life]\ngives_birth_when = \"tick == 1\"\n\
                 heredity.wit = 0.6\nfounders.partners_when = true";
    let simulation =
        Simulation::run_world(load(&format!("{HEAD}{rules}")).with_agents(6000), 1, Vec::new());
    let society = simulation.engine.society();
    let wit = |agent: &AgentId| society.persona(*agent).attributes[0] - 5.0;
    let pair = |child| {
        (
            society.agents::<Family>().get(child).parents.iter().map(wit).sum::<f64>() / 2.0,
            wit(&child),
        )
    };
    let pairs: Vec<(f64, f64)> = society.everyone().skip(6000).map(pair).collect();
    let mean = |term: fn(&(f64, f64)) -> f64| pairs.iter().map(term).sum::<f64>() / 6000.0;
    let slope = mean(|(parents, child)| parents * child) / mean(|(parents, _)| parents * parents);
    let spread = mean(|(_, child)| child * child).sqrt();
    assert!((slope - 0.6).abs() < 0.05 && (spread - 2.0).abs() < 0.08, "{slope} {spread}");
}

#[test]
fn an_agreed_meeting_happens_on_its_day_unless_one_cancels() {
    let simulation = town(&[("encounters.visit.delay", "2")], 200, 40);
    let meetings = |kind: &str, shift: u32| -> BTreeSet<_> {
        let pair = |event: &Event| BTreeSet::from([event.actor, event.target.unwrap()]);
        simulation
            .events(kind)
            .iter()
            .map(|(tick, event)| (tick + shift, pair(event)))
            .filter(|&(tick, _)| tick <= 40)
            .collect()
    };
    let agreed = meetings("accept", 2);
    let cancelled = meetings("cancel", 0);
    let held: BTreeSet<_> =
        ["walk", "dine", "dance"].iter().flat_map(|kind| meetings(kind, 0)).collect();
    assert!(!cancelled.is_empty() && held.is_disjoint(&cancelled));
    // The few that remain were with someone who died or left.
    let kept = &held | &cancelled;
    assert!(kept.is_subset(&agreed) && agreed.len() - kept.len() <= 2 && kept.len() > 300);
    let people = agreed.iter().flat_map(|(tick, pair)| pair.iter().map(move |agent| (tick, agent)));
    assert_eq!(people.collect::<BTreeSet<_>>().len(), 2 * agreed.len());
}

#[test]
fn a_group_talks_in_turn_and_bystanders_hear() {
    let simulation = Simulation::new(
        7,
        r#"[stats]
        laughs.start = 0
        [gatherings.inn]
        place = "n < 3"
        size = 3
        talk = "talk"
        [conversations.talk]
        turns = 3
        ask = ""
        lead = ""
        options.joke = { text = "a", effects = ["other.laughs += 10"], audience = ["other.laughs += 1"] }
        options.sulk = { text = "b", weight = 0 }"#,
        1,
    );
    let society = simulation.engine.society();
    let mut laughs: Vec<f64> =
        society.everyone().map(|agent| society.stat(agent, 0.into())).collect();
    assert!(
        simulation
            .events("inn")
            .iter()
            .all(|(_, event)| (event.actor.0 < 3) == (event.target.unwrap().0 < 3))
    );
    laughs.sort_by(f64::total_cmp);
    // The second is addressed twice, the first once, and the third only listens. One is left over.
    assert_eq!(laughs, [0.0, 2.0, 2.0, 11.0, 11.0, 20.0, 20.0]);
}

#[test]
fn mistakes_in_life_blocks_are_pointed_at() {
    let mistakes = [
        "[events.e]\nwhen = \"family.married\"\nwith = \"lender\"\neffects = [\"pay(1)\", \"fly()\"]",
        "[ledger]\naccounts = ['mint']\n[life]\ndies_when = true\n[events.e]\nevery = 7\non = 8\neffects = [\"money += 1\", \"earn('mnt', 1)\"]",
        "[events.e]\nafter = 'death'\n[events.f]\nafter = 'hired'\nbefalls = 'actor'",
        "[events.e]\nafter = 'hird'\n[events.f]\nbefalls = 'both'",
        "[work]\napplies_when = true\nranks = [0.5]\nemployers.mill = { positions = 'ties', pay = [1] }",
        "[gatherings.inn]\ntalk = 'chatt'\n[conversations.chat]\nask = ''\nlead = ''\noptions = {}",
        "[ledger]\naccounts = ['sea']\n[stories.storm]\nask = ''\nlead = ''\nnumbers.cost = { min = -5, max = 5, effects = [\"spend('sea', amount)\"] }",
        "cast.Ada = { story = 'x' }\ncast.Ben = { stroy = 'y' }",
        "[memory.kinds]\nwon = { text = '', importance = 1, folds = ['won'] }\n[events.e]\nwhen = true\nwith = 'tie'\neffects = [\"tell('won', 1)\"]",
    ];
    let report = |more| {
        World::load(&WorldText::new("test.toml", &format!("{HEAD}{more}")))
            .err()
            .expect(more)
            .to_string()
    };
    insta::assert_snapshot!(mistakes.map(report).join("\n\n==========\n"));
}
