//! Tests what a situation holds: its numbers, its history, and the traits that a persona hides.

use sim_core::{
    AgentId, Answer, Catalog, Mind, MindError, Question, QuestionId, Round, Situation, SlotFiller,
};
use sim_worlds::{World, WorldText};

const WORLD: &str = r#"format = 1
name = "test"
ticks = 9

[population]
size = 4
persona = "You are {first_name}. Your warmth is {warmth}."
attributes.warmth = { mean = 5, sd = 1, min = 1, max = 9 }
attributes.arm = { values = ["treated"] }

[stats]
energy = { start = 47.26 }

[stocks]
votes = { start = 0 }

[cues]
warm = { when = "warmth > 0", text = "I am warm." }
glowing = { when = "warm and energy > 0", text = "I glow." }
dosed = { when = "arm == 'treated'", text = "I am dosed." }
rested = { when = "energy > 0", text = "I have {energy:.1}." }
ahead = { when = "stocks.votes > 0", text = "We have {4 / stocks.votes:%}." }

[memory.kinds]
odd = { text = "It was odd.", importance = 0.5 }
even = { text = "It was even.", importance = 0.5 }
first = { text = "It began.", importance = 1 }

[choices.day]
ask = "What now?"
lead = "I will"
cues = ["warm", "glowing", "dosed", "rested", "ahead"]
options.a = { text = "a" }
options.b = { text = "b" }

[events.pass]
every = 1
effects = ["remember('odd') if tick % 2 == 1", "remember('even') if tick % 2 == 0", "remember('first') if tick == 1"]
"#;

struct RulesMind;

impl Mind for RulesMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        Ok(questions.iter().map(Answer::by_rules).collect())
    }
}

fn source(settings: &[(&str, &str)]) -> WorldText {
    let mut source = WorldText::new("test.toml", WORLD);
    settings.iter().for_each(|(key, value)| source.set(key, value).unwrap());
    source
}

fn load(settings: &[(&str, &str)]) -> World {
    World::load(&source(settings)).unwrap_or_else(|error| panic!("{error}"))
}

/// Returns each agent's situation in the first round of this tick.
fn situations(world: &World, tick: u32) -> Vec<Situation> {
    let mut engine = world.start(1).unwrap();
    let log = (0..tick).map(|_| engine.step(&mut RulesMind).unwrap()).last().unwrap();
    log.decisions[0].questions.iter().map(|question| question.situations[0].clone()).collect()
}

fn numbers<'a>(catalog: &'a Catalog, situation: &Situation) -> Vec<(&'a str, f64)> {
    let numbers = situation.numbers().iter();
    numbers.map(|&(id, value)| (&*catalog.numbers[id.index()].source, value)).collect()
}

/// Returns the names of the cues that each agent has in the first tick.
fn cues(world: &World) -> Vec<String> {
    let names = |situation: &Situation| {
        let names = situation.cues.iter().map(|cue| &*world.catalog.cues[cue.index()].name);
        names.collect::<Vec<_>>().join(" ")
    };
    situations(world, 1).iter().map(names).collect()
}

#[test]
fn a_situation_has_the_rounded_numbers_that_its_prompt_shows() {
    let world = load(&[]);
    let catalog = &world.catalog;
    assert_eq!(catalog.question(QuestionId(0)).shown_numbers(catalog).len(), 2);
    assert_eq!(numbers(catalog, &situations(&world, 1)[0]), [("energy:.1", 47.3)]);

    let world = load(&[("stocks.votes.start", "7")]);
    assert_eq!(
        numbers(&world.catalog, &situations(&world, 1)[0]),
        [("energy:.1", 47.3), ("4 / stocks.votes:%", 0.57)]
    );
}

#[test]
fn a_number_without_a_value_takes_its_sentence_away_unless_that_is_the_question() {
    let world = load(&[
        ("metrics.poll", "{ value = 'tick / 4' }"),
        ("choices.day.cues", "[]"),
        ("choices.day.ask", "'You have {energy} and {metrics.poll}. Is {metrics.poll:%} fair?'"),
    ]);
    let catalog = &world.catalog;
    let engine = world.start(1).unwrap();
    let shown = |tick| {
        let situation = &situations(&world, tick)[0];
        let me = engine.society().persona(AgentId(0));
        let filler = SlotFiller::new(catalog, me, None, &situation.number_values);
        (filler.fill(&catalog.questions[0].ask), situation.numbers().len())
    };
    assert_eq!(shown(1), ("Is unknown fair?".into(), 0));
    assert_eq!(shown(2), ("You have 47 and 0.25. Is 25% fair?".into(), 3));
}

#[test]
fn a_shown_number_that_fails_stops_the_run() {
    let world = load(&[("cues.ahead.when", "true")]);
    let error = world.start(1).unwrap().step(&mut RulesMind).err().unwrap().to_string();
    assert!(error.contains("division by zero"), "{error}");
}

#[test]
fn a_history_has_repeats_in_order_and_follows_the_other_recalled_memories() {
    let shown = |settings: &[(&str, &str)]| {
        let world = load(settings);
        let situation = &situations(&world, 6)[0];
        let name = |memory: &sim_core::Memory| &*world.catalog.memories[memory.kind.index()].name;
        (situation.memories.iter().map(name).collect::<Vec<_>>().join(" "), situation.history)
    };
    let history = "choices.day.history";
    assert_eq!(shown(&[(history, "3")]), ("even odd even".into(), 3));
    assert_eq!(
        shown(&[(history, "3"), ("choices.day.recall", "3")]),
        ("first even odd even".into(), 3)
    );
    assert_eq!(
        shown(&[(history, "{ last = 9, of = ['odd', 'first'] }")]),
        ("odd first odd odd".into(), 4)
    );
    let forget = ("events.wipe", r#"{ when = "tick == 4", effects = ["forget('odd')"] }"#);
    assert_eq!(shown(&[(history, "{ last = 9, of = ['odd'] }"), forget]), ("odd".into(), 1));
}

#[test]
fn a_recall_that_can_find_nothing_suggests_a_history() {
    let warnings = |more: &[(&str, &str)]| {
        let step = "{ ask = '', lead = '', recall = 2, options.a = { text = 'a' }, options.b = { text = 'b' } }";
        let game = format!("{{ roles = ['p', 'p'], payoff = 1, steps.pick = {step} }}");
        load(&[&[("population.size", "48"), ("games.g", &game)], more].concat())
            .remarks
            .warnings
            .concat()
    };
    assert!(warnings(&[]).contains("no memory that is formed is about a person"));
    let forms = ("games.g.steps.pick.options.a.effects", r#"["other.remember('odd')"]"#);
    let warning = warnings(&[forms]);
    assert!(warning.contains("drawn anew") && warning.contains("`history = 2`"), "{warning}");
    for meets_again in [
        ("games.g.rounds", "5"),
        ("games.g.mixing", "1"),
        ("games.g.steps.pick.turns", "2"),
        ("population.size", "4"),
    ] {
        assert_eq!(warnings(&[forms, meets_again]), "");
    }
}

const CAST: (&str, &str) = (
    "population.cast",
    "{ Ada = { persona = 'You hide.' }, Ben = { persona = 'You hide.', warmth = 8 }, Cy = { persona = ' ' } }",
);
const ALL_CUES: &str = "warm glowing dosed rested";

#[test]
fn a_written_persona_hides_the_cues_of_sampled_traits_only() {
    let world = load(&[CAST]);
    assert_eq!(cues(&world), ["dosed rested", ALL_CUES, ALL_CUES, ALL_CUES]);
    let notes = world.remarks.notes.concat();
    assert!(notes.contains("`warmth`") && notes.contains("trait = false"), "{notes}");

    assert_eq!(cues(&load(&[CAST, ("population.attributes.arm.trait", "true")]))[0], "rested");
    for shows in [
        ("population.attributes.warmth.trait", "false"),
        ("choices.day.ask", "'Is {warmth} enough?'"),
        ("choices.day.lead", "'With {warmth * 2} I will'"),
    ] {
        let world = load(&[CAST, shows]);
        assert_eq!(cues(&world), [ALL_CUES; 4]);
        assert!(!world.remarks.notes.concat().contains("warmth"));
    }
}

#[test]
fn weights_and_base_rates_still_see_a_hidden_trait() {
    let world = load(&[
        CAST,
        ("choices.day.options.a.weight", "'1 + 2 * warm'"),
        ("base_rates.kind", "{ question = 'day', when = 'warmth > 0', factors = { a = 2 } }"),
    ]);
    assert_eq!(cues(&world)[0], "kind dosed rested");
    let log = world.start(1).unwrap().step(&mut RulesMind).unwrap();
    assert_eq!(log.decisions[0].questions[0].weights[..], [3.0, 1.0]);
}

#[test]
fn a_run_in_the_first_format_hides_nothing() {
    let mut source = source(&[CAST]);
    source.is_first_format = true;
    assert_eq!(cues(&World::load(&source).unwrap()), [ALL_CUES; 4]);
}
