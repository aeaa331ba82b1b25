//! These tests cover the numbers, the history and the hidden traits in the prompts that a model gets.

use sim_llm::Quiet;
use sim_runner::RunSpec;
use sim_studies::{Interview, RestoredRun, Survey};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{POND, Scratch};
use crate::worlds::built_in::run_world;

fn pond(settings: &[(&str, &str)]) -> WorldText {
    let mut world = WorldText::new("pond.toml", POND);
    for (key, value) in [("mind.kind", "model"), ("ticks", "6")].iter().chain(settings) {
        world.set(key, value).unwrap();
    }
    world
}

/// Runs the pond with the fake model, and returns its folder and every prompt.
fn run(settings: &[(&str, &str)]) -> (Scratch, Vec<String>) {
    let scratch = run_world(pond(settings), FakeModel::default);
    let calls = scratch.table("r", "calls");
    (scratch, calls.iter().filter_map(|call| Some(call["prompt"].as_str()?.into())).collect())
}

#[track_caller]
fn assert_shown(prompts: &[String], text: &str) {
    assert!(prompts.iter().any(|prompt| prompt.contains(text)), "{text} in {:?}", prompts.last());
}

fn interview_prompt(scratch: &Scratch, agent: &str) -> String {
    let mut interview = Interview::open(&scratch.path("r"), agent, None, 1, None, &Quiet).unwrap();
    interview.ask(&mut FakeModel::default(), "How are you?").unwrap().prompt.clone()
}

#[test]
fn every_kind_of_sentence_shows_numbers() {
    let (scratch, prompts) = run(&[
        ("stats.purse.start", "1234.4"),
        ("stocks.fish.start", "0.543"),
        ("population.persona", "'You own {purse}.'"),
        ("cues.bold", "{ when = true, text = 'I count {purse:.2}.' }"),
        ("choices.activity.ask", "'The pond is {stocks.fish:%} full. What now?'"),
        ("choices.activity.lead", "'On day {tick} I will'"),
        ("conversations.talk.scene", "'Talk to one with {other.purse / 2}.'"),
        ("conversations.talk.options.greet.direction", "'turn {turn}'"),
        ("conversations.talk.options.joke.direction", "'turn {turn}'"),
        ("interventions.news", "{ at = 2, text = 'I hear of {stocks.fish:.1%}.' }"),
        ("stories.sky", "{ narrator = true, ask = 'Tell of {stocks.fish}.', lead = 'Today' }"),
    ]);
    for text in [
        "You own 1234.",
        "I count 1234.40.",
        "The pond is 54% full.",
        "On day 3 I will",
        "Talk to one with 617.",
        "I hear of 54.3%.",
        "Tell of 0.54.",
    ] {
        assert_shown(&prompts, text);
    }
    // An earlier line keeps the number that its speaker saw.
    let second_line = prompts.iter().find(|prompt| prompt.contains("(turn 1)")).unwrap();
    assert!(second_line.contains("(turn 0)"), "{second_line}");
    let asked = interview_prompt(&scratch, "0");
    assert!(asked.contains("You own 1234.") && asked.contains("I count 1234.40."), "{asked}");
    assert_eq!(scratch.json("replay r")["verified"], true);
}

#[test]
fn a_missing_number_takes_away_only_its_own_sentence_beside_a_parameter_or_a_category() {
    for (ask, expected) in [
        ("{news} It was {metrics.mean_energy}. Go?", "A flood. Help. Go?"),
        ("{news} {metrics.mean_energy} it was. Go?", "A flood. Help. Go?"),
        ("{motto} It was {metrics.mean_energy}. {news} Go?", "Be kind. A flood. Help. Go?"),
        ("At {metrics.mean_energy}: {motto} {news} Go?", ". A flood. Help. Go?"),
        ("{news} You said {smokes}. It was {metrics.mean_energy}. Go?", "You said No. Go?"),
        ("At {metrics.mean_energy}: {wish} Go? {news}", ". Go? A flood. Help."),
    ] {
        let (_, prompts) = run(&[
            ("ticks", "1"),
            ("params", "{ news = 'A flood. Help.', wish = 'Good luck.' }"),
            ("metrics.mean_energy.when", "\"energy < 0\""),
            ("population.attributes.motto.values", "['Be kind.']"),
            ("population.attributes.smokes.values", "['No']"),
            ("choices.activity.ask", &format!("'{ask}'")),
        ]);
        assert_shown(&prompts, expected);
    }
}

#[test]
fn a_survey_shows_the_numbers_of_the_world_and_refuses_its_own() {
    let (scratch, _) = run(&[("population.persona", "'It is day {tick}.'")]);
    let restored = RestoredRun::open(&scratch.path("r"), None, None, &Quiet).unwrap();
    let survey = |ask: &str| {
        let item = format!("ask = '{ask}'\nlead = 'I will'\noptions = ['swim', 'rest']");
        scratch.write("q.toml", format!("format = 1\n[items.plan]\n{item}"));
        Survey::new(&restored, &scratch.path("q.toml"), 4, 1, &scratch.path("out.csv"))
    };
    let error = survey("Is {energy} enough?").err().unwrap().to_string();
    assert!(error.contains("only a world's own sentences show numbers"), "{error}");
    let mut model = FakeModel::default().acting(|prompt, _| {
        assert!(prompt.user.starts_with("It is day 6."), "{}", prompt.user);
        -1.0
    });
    survey("What now?").unwrap().run(&mut model, &Quiet).unwrap();
    assert!(model.evaluated > 0);
}

#[test]
fn the_probe_shows_the_number_of_a_cue_that_it_adds_and_adds_a_memory_to_a_history() {
    let world = pond(&[
        ("cues.tired.text", "'At {energy} I am exhausted.'"),
        ("choices.activity.recall", "0"),
        ("choices.activity.history", "2"),
        ("expect.activity", "['tired raises rest', 'remembering greeted raises rest']"),
    ]);
    let spec = RunSpec::new(world, 1, None).unwrap();
    let report = sim_studies::probe_with(&spec, 8, Box::new(FakeModel::default()), &Quiet).unwrap();
    let shifts: Vec<_> = report.expectations.iter().map(|result| result.shift).collect();
    assert_eq!(shifts, [2.0, 0.5]);
}

#[test]
fn a_prompt_tells_a_history_in_order() {
    let (_, prompts) = run(&[
        ("memory.kinds.rain", "{ text = 'It rained.', importance = 1 }"),
        ("memory.kinds.sun", "{ text = 'It shone.', importance = 1 }"),
        (
            "events.sky.effects",
            r#"["remember('rain') if tick != 3", "remember('sun') if tick == 3"]"#,
        ),
        ("events.sky.every", "1"),
        ("encounters.visit.seek.history", "{ last = 3, of = ['rain', 'sun'] }"),
    ]);
    assert_shown(&prompts, ". Most recently: It rained. Will you see");
    assert_shown(&prompts, "in order. First: It rained. Then: It rained. Most recently: It shone.");
}

#[test]
fn a_history_survives_a_resume_and_can_be_added_by_a_fork() {
    let scratch = Scratch::new();
    let history = "--set choices.activity.history=4";
    let whole = scratch.json(&format!("run pond.toml --mind rules {history} --out whole"));
    scratch.output(&format!("run pond.toml --mind rules {history} --ticks 9 --out cut"));
    assert_eq!(scratch.json("resume cut --ticks 20")["digest"], whole["digest"]);
    assert_eq!(scratch.json("replay cut")["verified"], true);

    scratch.output("run pond.toml --mind rules --ticks 5 --out plain");
    scratch.output(&format!("fork plain --at 5 --ticks 20 {history} --out forked"));
    assert_eq!(scratch.json("replay forked")["verified"], true);
    let most_memories = |run| {
        let decisions = scratch.table(run, "decisions");
        decisions.iter().filter_map(|row| Some(row["memories"].as_array()?.len())).max()
    };
    assert_eq!(most_memories("plain"), Some(1));
    assert!(most_memories("forked") >= Some(4));
}

#[test]
fn no_prompt_shows_a_sampled_trait_of_one_who_has_a_written_persona() {
    let (scratch, prompts) = run(&[
        ("population.size", "2"),
        ("population.cast", "{ Eve = { persona = 'You keep bees.' }, Fay = {} }"),
        ("population.persona", "'You are {name}. Your boldness is {boldness}.'"),
        ("cues.bold.when", "'boldness > -99'"),
        ("cues.awed", "{ when = 'other.boldness > -99', text = '{other.name} is bold.' }"),
        ("cues.met", "{ when = true, text = 'We met. {other.name} scores {other.boldness:.2}.' }"),
        ("conversations.talk.cues", "['awed', 'met']"),
    ]);
    for text in
        ["You are Eve. You keep bees.", "Fay. Your boldness is", "Fay is bold. We met. Fay sc"]
    {
        assert_shown(&prompts, text);
    }
    for prompt in prompts.iter().chain([&interview_prompt(&scratch, "0")]) {
        let shows_own = prompt.contains("Your boldness") || prompt.contains("I am bold.");
        assert!(!(prompt.contains("You are Eve.") && shows_own), "{prompt}");
        assert!(!prompt.contains("Eve is bold") && !prompt.contains("Eve scores"), "{prompt}");
    }
}
