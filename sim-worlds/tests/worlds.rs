//! These tests cover world files: what their expressions and blocks mean, and the messages for
//! mistakes.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sim_core::{
    Answer, Expectation, Mind, MindError, Question, RngStream, Round, Source, TickError, TickLog,
};
use sim_worlds::{LoadError, World, WorldText};

const HEAD: &str = r#"format = 1
name = "test"
ticks = 1
[population]
size = 3
first_names = ["Ada"]
last_names = ["Moss"]
persona = "You are {name}."
attributes.job = { values = ["cook", "vet"], weights = [0, 1] }
[stats]
energy = { start = 40, min = 0, max = 100 }
[memory.kinds]
met = { text = "You met {other.name}.", importance = 1 }
won = { text = "You won.", importance = 1 }
[cues]
tired = { when = "energy < 50", text = "I am tired.", group = "energy" }
"#;

/// This mind always takes the first alternative.
struct FirstOptionMind;

impl Mind for FirstOptionMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        let answer = |question: &Question| {
            let probs = (0..question.alternatives()).map(|index| f32::from(index == 0)).collect();
            Answer::new(probs, Source::External)
        };
        Ok(questions.iter().map(answer).collect())
    }
}

fn load(text: &str) -> Result<World, LoadError> {
    World::load(&WorldText::new("test.toml", text))
}

fn run(world: &World, agents: usize, ticks: usize) -> Result<Vec<TickLog>, TickError> {
    let mut engine = world.with_agents(agents).start(1)?;
    (0..ticks).map(|_| engine.step(&mut FirstOptionMind)).collect()
}

/// Returns an expression's mean over `agents` at the end of tick 1, in a world that also has
/// `more`.
fn mean(expression: &str, more: &str, agents: usize) -> Result<f64, String> {
    let world = load(&format!("{HEAD}{more}\n[metrics.it]\nvalue = \"{expression}\""))
        .map_err(|error| error.to_string())?;
    Ok(run(&world, agents, 1).map_err(|error| error.to_string())?[0].metrics[0].value.unwrap())
}

fn town() -> World {
    World::load(&WorldText::read("town").unwrap()).unwrap()
}

#[test]
fn expressions_have_their_usual_values() {
    let cases = [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("10 - 3 - 2", 5.0),
        ("-2 * -(1 + 2) - 1", 5.0),
        ("-1 % 7 + 1e-1 + .4", 6.5),
        ("not tired or tick == 1 and energy >= 40", 1.0),
        ("not energy > 50", 1.0),
        ("true or 1 / 0 > 1", 1.0),
        ("false and 1 / 0 > 1", 0.0),
        ("3 * tired + (job == 'vet') + ('cook' == job) + (job != 'cook')", 5.0),
        ("if(tired, 2, 1 / 0) + min(1, 2) + max(1, 2) + clamp(9, 0, 4)", 9.0),
        ("abs(-2) + floor(-0.5) + exp(0) + log(1) + pow(2, 3) + ties", 10.0),
        ("remembers('won')", 0.0),
        ("round(2.5) + round(-0.4) + sqrt(16)", 7.0),
    ];
    for (expression, value) in cases {
        assert_eq!(mean(expression, "", 1), Ok(value), "{expression}");
    }
}

#[test]
fn random_draws_have_their_distributions() {
    let cases = [
        ("chance(0.3)", 0.3),
        ("uniform(2, 3)", 2.5),
        ("abs(normal(5, 2) - 5) < 2", 0.683),
        ("chance(0.5) and chance(0.5)", 0.25),
    ];
    for (expression, value) in cases {
        assert!((mean(expression, "", 8000).unwrap() - value).abs() < 0.02, "{expression}");
    }
}

#[test]
fn an_undefined_value_is_a_located_fault() {
    for expression in [
        "1 / (energy - 40) > 0",
        "1 % 0",
        "log(0)",
        "sqrt(-1)",
        "exp(1000) > 0",
        "pow(-1, 0.5)",
        "clamp(1, 2, 0)",
    ] {
        let fault = mean(expression, "", 500).unwrap_err();
        assert!(
            fault.starts_with("test.toml:19: ") && fault.ends_with("agent 0 (Ada Moss) at tick 1"),
            "{fault}"
        );
    }
}

#[test]
fn effects_read_the_state_before_them_and_apply_in_order() {
    let after = |effects: &str, expression| {
        mean(expression, &format!("[events.e]\nwhen = true\namount = 7\neffects = {effects}"), 1)
    };
    assert_eq!(after(r#"["energy = 0", "energy += energy + amount"]"#, "energy"), Ok(47.0));
    assert_eq!(
        after(r#"["energy += 500", "energy -= 1 if tired", "energy = 0 if not tired"]"#, "energy"),
        Ok(99.0)
    );
    assert_eq!(after(r#"["remember('won')"]"#, "remembers('won')"), Ok(1.0));
    assert_eq!(after(r#"["remember('won')", "forget('won')"]"#, "remembers('won')"), Ok(0.0));
}

#[test]
fn parameters_names_and_metrics_can_be_read() {
    let more = "[params]\nn = 3\nis_on = true\nwho = 'Zed'\ntrade = 'vet'\n[population.cast]\nZed = {}\n\
                [metrics.most]\nvalue = 'energy + tick'\nstatistic = 'max'";
    let cases = [
        ("n * is_on + (job == trade) + (trade == 'cook')", 4.0),
        ("(name == who) + 2 * (name != 'Zed')", 1.75),
    ];
    for (expression, value) in cases {
        let more = more.split("[metrics").next().unwrap();
        assert_eq!(mean(expression, more, 4), Ok(value), "{expression}");
    }
    let world =
        load(&format!("{HEAD}{more}\n[events.e]\nevery = 1\namount = 'metrics.most'")).unwrap();
    let amounts: Vec<_> =
        run(&world, 1, 3).unwrap().iter().map(|log| log.events[0].amount).collect();
    assert_eq!(amounts, [0.0, 41.0, 42.0].map(Some));
}

#[test]
fn what_is_taken_from_a_stock_adds_up_and_is_allocated_at_random() {
    let more = "[stocks.fish]\nstart = 250\nmin = 0\n[events.e]\nevery = 1\neffects = [\"energy += take('fish', 4)\"]";
    assert_eq!([mean("energy", more, 125), mean("stocks.fish", more, 125)], [Ok(42.0), Ok(0.0)]);
    assert_eq!(mean("stocks.fish", &more.replace("4)", "500)"), 2), Ok(130.0));
    let mut engine = load(&format!("{HEAD}{more}")).unwrap().with_agents(125).start(1).unwrap();
    engine.step(&mut FirstOptionMind).unwrap();
    let early = (0..62).filter(|&agent| engine.society().stat(agent.into(), 0.into()) > 40.0);
    assert!((20..42).contains(&early.count()));
    let fault = mean("1", "[stocks.s]\nstart = 0\ndrift = '1 / stocks.s'", 1);
    assert_eq!(fault, Err("test.toml:19: division by zero, at tick 1".into()));
}

/// Generates a random condition, which occasionally has a stray token in it.
fn condition(rng: &mut RngStream, depth: u32) -> String {
    let stray_tokens =
        ["(", ")", "'", "take", "name", "other.", "1e308", "é", ",", "-", "not", "if(", ""];
    let pick = |rng: &mut RngStream, words: &[&str]| words.choose(rng).unwrap().to_string();
    match rng.random_range(0..if depth == 0 { 20 } else { 50 }) {
        0 => pick(rng, &stray_tokens),
        1..5 => pick(rng, &["tired", "job == 'vet'", "job != 'vet'"]),
        5..20 => {
            let term = pick(rng, &["energy", "energy", "tick", "tick % 3", "floor(energy / 50)"]);
            let comparison = pick(rng, &["<", "<=", "==", "!=", ">", ">="]);
            format!(
                "{term} {comparison} {}",
                pick(rng, &["0", "1", "2.5", "50", "100", "-1", "tick"])
            )
        }
        20..26 => format!("not ({})", condition(rng, depth - 1)),
        kind => {
            let join = if kind < 43 { "and" } else { "or" };
            format!("({}) {join} ({})", condition(rng, depth - 1), condition(rng, depth - 1))
        }
    }
}

#[test]
fn a_random_condition_never_panics_and_one_said_never_to_hold_does_not() {
    let mut never = 0;
    let mut refused = 0;
    for seed in 0..1500 {
        let when = condition(&mut RngStream::seed_from_u64(seed), 3);
        let head = HEAD
            .replace("start = 40", "start = 0, drift = 'round(uniform(-60, 60))'")
            .replace("[0, 1]", "[1, 1]");
        let Ok(world) =
            load(&format!("{head}c = {{ when = \"{when}\", text = '' }}\n[events.e]\nwhen = 'c'"))
        else {
            refused += 1;
            continue;
        };
        if world.remarks.warnings.iter().any(|warning| warning.contains("`c` can never hold")) {
            never += 1;
            assert!(run(&world, 30, 55).unwrap().iter().all(|log| log.events.is_empty()), "{when}");
        }
    }
    assert!(never > 100 && (50..700).contains(&refused), "{never} {refused}");
}

#[test]
fn only_the_first_cue_of_a_group_and_the_open_options_are_shown() {
    let more = r#"drained = { when = "energy < 45", text = "I am drained.", group = "energy" }
        [choices.c]
        ask = ""
        lead = ""
        cues = ["drained", "tired"]
        options = { a = { text = "a", when = "not tired" }, b = { text = "b", base = 2, weight = 3 } }"#;
    let log = run(&load(&format!("{HEAD}{more}")).unwrap(), 1, 1).unwrap().remove(0);
    let question = &log.decisions[0].questions[0];
    assert_eq!(question.situations[0].cues.as_slice(), [1.into()]);
    assert_eq!((question.option(0), question.weights.as_slice()), (1, &[6.0][..]));
    assert_eq!(mean("c == 'b'", more, 1), Ok(1.0));
    assert!(
        mean("1", &more.replace("base = 2", "when = 'energy * 2 > 80'"), 1)
            .unwrap_err()
            .contains("no option is open")
    );
}

#[test]
fn the_towns_people_are_distinct_and_have_human_traits() {
    let mut text = WorldText::read("town").unwrap();
    // Founders' families and jobs depend on who else there is.
    for key in ["life.founders.partners_when", "life.founders.parent_when", "work.starts_when"] {
        text.set(key, "false").unwrap();
    }
    let world = World::load(&text).unwrap();
    let count = 20_000;
    let engine = world.with_agents(count).start(5).unwrap();
    let society = engine.society();
    let people: Vec<_> = society.everyone().map(|agent| society.persona(agent)).collect();
    assert_eq!(people.iter().map(|person| &person.name).collect::<BTreeSet<_>>().len(), count);
    assert!(people[..1000].iter().all(|person| person.name.split(' ').count() == 2));
    let few = world.with_agents(10).start(5).unwrap();
    let few = few.society();
    assert!(few.everyone().all(|agent| few.persona(agent) == people[agent.index()]));

    let column = |name: &str| -> Vec<f64> {
        let index =
            world.catalog.attributes.iter().position(|attribute| attribute.name == name).unwrap();
        people.iter().map(|person| person.attributes[index]).collect()
    };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / count as f64;
    let covariance = |a: &[f64], b: &[f64]| {
        mean(&a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>()) - mean(a) * mean(b)
    };
    let correlation =
        |a: &[f64], b: &[f64]| covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt();
    let [extraversion, agreeableness, neuroticism] =
        ["extraversion", "agreeableness", "neuroticism"].map(column);
    assert!(
        (mean(&extraversion) - 4.15).abs() < 0.05
            && (covariance(&extraversion, &extraversion).sqrt() - 1.06).abs() < 0.06
    );
    assert!(
        (correlation(&extraversion, &agreeableness) - 0.46).abs() < 0.03
            && (correlation(&extraversion, &neuroticism) + 0.22).abs() < 0.03
    );
    assert!(
        column("age").iter().map(|&age| age as u32).collect::<BTreeSet<_>>().into_iter().eq(0..=79)
    );
}

#[test]
fn the_town_has_enough_expectations_and_a_third_are_social() {
    let town = town();
    let social =
        ["loan", "relationship", "seek", "accept", "keep", "together", "fancy", "romance", "move"];
    let is_social =
        |claim: &&Expectation| social.contains(&&*town.catalog.question(claim.question).name);
    let all = town.expectations.len();
    let social = town.expectations.iter().filter(is_social).count();
    assert!(all >= 24 && social * 3 >= all, "{social} of {all}");
}

#[test]
fn one_agents_life_does_not_shift_anothers_random_draws() {
    let world =
        load(&format!("{HEAD}[events.luck]\nwhen = \"chance(0.5)\"\namount = \"uniform(0, 1)\""))
            .unwrap();
    let events = |agents| -> Vec<_> {
        run(&world, agents, 9)
            .unwrap()
            .into_iter()
            .flat_map(|log| log.events)
            .filter(|event| event.actor.0 < 5)
            .collect()
    };
    assert!(!events(5).is_empty() && events(5) == events(300));
}

#[test]
fn an_event_with_a_tie_meets_each_neighbour_alike() {
    let world = World::load(&WorldText::read("contact").unwrap()).unwrap();
    let ties = world
        .with_agents(40)
        .start(1)
        .unwrap()
        .society()
        .network
        .ties_of(0.into())
        .map(|(other, tie)| (other, *tie))
        .collect::<Vec<_>>();
    let mut meetings = BTreeMap::new();
    for log in run(&world, 40, 2000).unwrap() {
        assert_eq!(log.events.len(), 40);
        *meetings.entry(log.events[0].target.unwrap()).or_insert(0.0) += ties.len() as f64 / 2000.0;
    }
    assert!(meetings.keys().eq(ties.iter().map(|(other, _)| other)));
    assert!(meetings.values().all(|share| (0.8..1.2).contains(share)), "{meetings:?}");
}

#[test]
fn a_low_id_does_not_win_a_contested_host() {
    let world = town();
    let mut text = WorldText::read("town").unwrap();
    text.set("encounters.visit.seek.when", "true").unwrap();
    text.set("encounters.visit.delay", "0").unwrap();
    let accept = world.catalog.questions.iter().position(|kind| kind.name == "accept").unwrap();
    let missed = world.catalog.events.iter().position(|kind| kind == "missed").unwrap();
    let logs = run(&World::load(&text).unwrap(), 400, 10).unwrap();
    let mut lower_lost = Vec::new();
    for log in &logs {
        for loss in log.events.iter().filter(|event| event.kind.index() == missed) {
            let visits =
                &log.decisions.iter().find(|round| round.kind.index() == accept).unwrap().questions;
            // If there is no such visit, the host was away on a visit of its own.
            if let Some(visit) = visits.iter().find(|visit| Some(visit.agent) == loss.target) {
                lower_lost.push(Some(loss.actor) < visit.situations[0].other);
            }
        }
    }
    let share = lower_lost.iter().filter(|&&lost| lost).count() as f64 / lower_lost.len() as f64;
    assert!(lower_lost.len() > 500 && (share - 0.5).abs() < 0.06, "{share}");
}

#[test]
fn mistakes_are_pointed_at() {
    let choice = |body: &str| {
        format!("[choices.c]\nask = \"\"\nlead = \"\"\noptions.a.text = \"a\"\n{body}")
    };
    let mistakes = [
        "[metrics.m]\nvalue = \"energy +\"\nwhen = \"energy\"".into(),
        "[metrics.m]\nvalue = \"job == 'vat'\"\nwhen = \"0 < energy < 9\"".into(),
        "[metrics.m]\nvalue = \"other.energy\"\nwhen = \"energy = 3\"".into(),
        "lucky = { when = \"chance(0.5)\", text = \"I am {jobb}.\" }".into(),
        "energy = { when = \"later\", text = \"{\" }\nlater = { when = true, text = \"\" }".into(),
        "[events.e]\nwhen = \"tired && tired\"\neffects = [\"job = 1\", \"remember('met')\", \"energy += amount\"]".into(),
        "[events.e]\nwhen = true\nefects = []".into(),
        choice("cues = [\"tird\"]"),
        choice("options.b = { text = \"a\", ends = true, base = 0 }"),
        choice("options.b.text = \"b\"\n[expect]\nc = [\"tired raises a\", \"tired means a\"]"),
        "[population.attributes.height]\nmean = 3".into(),
        "[metrics.m\n".into(),
        "[events.tie_formed]\nwhen = \"chance(50)\"\n[stats.Energy]\nstart = 1".into(),
        choice("options.missed.text = \"work as a {job}\""),
    ];
    let reports =
        mistakes.map(|more: String| load(&format!("{HEAD}{more}")).err().expect(&more).to_string());
    insta::assert_snapshot!(reports.join("\n\n==========\n"));
}

#[test]
fn input_past_the_limits_is_refused() {
    assert!(
        mean(&format!("{}1{}", "(".repeat(900), ")".repeat(900)), "", 1)
            .unwrap_err()
            .contains("nest at most")
    );
    assert!(mean(&"1 + ".repeat(900), "", 1).unwrap_err().contains("at most 2000 characters"));
    let doubling =
        (0..60).map(|n| format!("c{} = {{ when = \"c{n} or c{n}\", text = \"\" }}\n", n + 1));
    let cues = format!("c0 = {{ when = true, text = \"\" }}\n{}", doubling.collect::<String>());
    assert!(mean("c60", &cues, 1).unwrap_err().contains("over 2000 parts"));
    assert!(
        load(&HEAD.replace("format = 1", "format = 2\nnew_key = 1"))
            .err()
            .unwrap()
            .to_string()
            .contains("reads format 1")
    );
}

#[test]
fn a_mangled_world_is_refused_or_runs_but_never_panics() {
    for (world, ticks) in [("town", 8), ("campus", 3), ("house", 3), ("office", 3), ("fishery", 3)]
    {
        mangle(world, ticks);
    }
}

/// Replaces one random word of a built-in world, many times over, and runs each result that loads.
fn mangle(world: &str, ticks: usize) {
    let text = WorldText::read(world).unwrap().text().to_owned();
    let breaks = |c: char| !c.is_alphanumeric() && c != '_' && c != '.';
    let pieces: Vec<&str> = text.split_inclusive(breaks).collect();
    let stray_tokens = [
        "0",
        "-1",
        "nan",
        "inf",
        "1e308",
        "4294967295",
        "é",
        "other.",
        "true",
        "none",
        "{",
        "'",
        "",
    ];
    let mut loaded = 0;
    for seed in 0..1500 {
        let mut rng = RngStream::seed_from_u64(seed);
        let mut mangled: Vec<String> = pieces.iter().map(|&piece| piece.into()).collect();
        let index = rng.random_range(0..pieces.len());
        let word =
            if rng.random() { stray_tokens.choose(&mut rng) } else { pieces.choose(&mut rng) }
                .unwrap();
        let ending = pieces[index].trim_start_matches(|c| !breaks(c));
        mangled[index] = format!("{}{ending}", word.strip_suffix(' ').unwrap_or(word));
        if let Ok(world) = load(&mangled.concat()) {
            loaded += usize::from(run(&world, 12, ticks).is_ok());
        }
    }
    assert!((100..1400).contains(&loaded), "{loaded}");
}
