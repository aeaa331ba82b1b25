//! Tests that whatever text or number reaches a prompt reaches the student.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use serde_json::Value;
use sim_llm::{Prompt, Quiet};
use sim_runner::{Models, Resume, RunSpec, RunSummary};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::{FakeModel, WordEncoder};
use crate::fixtures::scratch::Scratch;
use crate::minds::model_and_hybrid::pond;

/// Returns a model for which "naps" raises rest and "waves" lowers it, wherever they stand. It also
/// rests more the higher the number after "is".
fn models() -> Models {
    let score = |prompt: &Prompt, option: &str| {
        let text = format!("{} {}", prompt.user, prompt.begun);
        let number = text.split("poll is ").nth(1).and_then(|rest| rest.split('%').next());
        let poll = number.map_or(0.0, |number| (number.parse::<f32>().unwrap() - 50.0) / 20.0);
        let words = f32::from(text.contains("naps")) - f32::from(text.contains("waves"));
        -9.0 + if option == "rest" { 2.0 * words + poll } else { 0.0 }
    };
    let model = Box::new(FakeModel::saying(".\n").acting(score));
    vec![Some(sim_llm::with_encoder(model, Arc::new(WordEncoder)))]
}

/// Returns the pond with 600 people, each with a persona that nobody else has.
fn pond_with_personas(scratch: &Scratch, settings: &str) -> WorldText {
    let row = |id: usize| {
        format!("You live at number {id}. You love {}.\n", ["naps", "waves", "maps"][id % 3])
    };
    scratch.write("people.csv", format!("persona\n{}", (0..600).map(row).collect::<String>()));
    let mut text = pond(&format!("mind.speech=0 {settings}"));
    text.set_text("population.file", scratch.path("people.csv").to_str().unwrap()).unwrap();
    text
}

fn run(scratch: &Scratch, name: &str, text: WorldText) -> RunSummary {
    RunSpec::new(text, 1, Some(2)).unwrap().run_with(&scratch.path(name), models(), &Quiet).unwrap()
}

fn calls(scratch: &Scratch, run: &str, purpose: &str) -> Vec<Value> {
    scratch.table(run, "calls").into_iter().filter(|call| call["purpose"] == purpose).collect()
}

/// Returns the student's mean log-odds of rest against swim, in the decisions that `is_wanted`. In
/// an audit, they are those that it gave before it saw the model's.
fn rest_odds(scratch: &Scratch, is_wanted: impl Fn(&Value) -> bool) -> f64 {
    let audited: BTreeMap<_, _> = calls(scratch, "r", "audit")
        .into_iter()
        .map(|call| (call["decision"].as_u64(), call["student_probs"].clone()))
        .collect();
    let rows = scratch.table("r", "decisions").into_iter();
    let rows = rows.filter(|row| row["question"] == "activity" && is_wanted(row));
    let odds = |row: Value| {
        let is_students = row["source"] == "student";
        let probs = if is_students { &row["probs"] } else { &audited[&row["decision"].as_u64()] };
        (probs[1].as_f64().unwrap() / probs[0].as_f64().unwrap()).ln()
    };
    let odds: Vec<f64> = rows.map(odds).collect();
    assert!(odds.len() > 10);
    odds.iter().sum::<f64>() / odds.len() as f64
}

#[test]
fn a_persona_moves_the_student_through_its_reading_or_its_vector() {
    for (settings, expected) in [
        ("mind.budget=12000", 3.5..4.5),
        ("mind.budget=40000 mind.readings=false", 3.0..4.5),
        ("mind.budget=150000 mind.encoder=false", 3.5..4.5),
        ("mind.budget=12000 mind.readings=false mind.encoder=false", -0.3..0.3),
    ] {
        let scratch = Scratch::new();
        run(&scratch, "r", pond_with_personas(&scratch, &format!("ticks=3 {settings}")));
        let of_kind = |kind| rest_odds(&scratch, |row| row["agent"].as_u64().unwrap() % 3 == kind);
        let gap = of_kind(0) - of_kind(1);
        assert!(expected.contains(&gap), "{settings}: {gap}");
        assert_eq!(calls(&scratch, "r", "reading").is_empty(), settings.contains("readings"));
        assert_eq!(calls(&scratch, "r", "encoding").is_empty(), settings.contains("encoder"));
    }
}

#[test]
fn each_sentence_is_encoded_once_and_a_run_replays_and_resumes_from_the_record() {
    let scratch = Scratch::new();
    let text = pond_with_personas(&scratch, "ticks=6 mind.budget=9000");
    let whole = run(&scratch, "whole", text.clone());
    assert_eq!(calls(&scratch, "whole", "encoding").len(), 603);
    assert!(sim_runner::replay(&scratch.path("whole"), None, &Quiet).unwrap().verified);

    // Without a snapshot, the vectors and the readings come from `calls` alone.
    for loses_snapshots in [false, true] {
        let name = format!("broken-{loses_snapshots}");
        let spec = RunSpec::new(text.clone(), 1, Some(1)).unwrap();
        spec.run_with(&scratch.path(&name), models(), &StopAfter(3.into())).unwrap();
        if loses_snapshots {
            scratch.damage(&format!("{name}/snapshots/tick-000000003.bin"));
        }
        let resumed = Resume::open(&scratch.path(&name)).unwrap().run_with(models(), &Quiet);
        assert_eq!(resumed.unwrap().digest, whole.digest);
    }
}

#[test]
fn a_student_that_was_taught_a_category_without_readings_does_not_count_it_twice() {
    let scratch = Scratch::new();
    let text = |settings: &str| {
        let mut text = pond(&format!("mind.speech=0 mind.budget=20000 {settings}"));
        text.set("population.attributes.trade.values", "['naps', 'maps']").unwrap();
        text
    };
    run(&scratch, "teacher", text("mind.readings=false"));
    let spec = RunSpec::new(text(""), 2, Some(2)).unwrap();
    let spec = spec.with_students(&scratch.path("teacher")).unwrap();
    spec.run_with(&scratch.path("r"), models(), &Quiet).unwrap();
    let mut audits = calls(&scratch, "r", "audit");
    audits.retain(|audit| audit["question"] == "activity");
    assert!(audits.len() > 100 && calls(&scratch, "r", "reading").is_empty());
    assert!(audits.iter().all(|audit| audit["student_error"].as_f64().unwrap() < 0.1));
}

/// A watcher that stops a run after this many ticks.
struct StopAfter(AtomicI32);

impl sim_llm::Progress for StopAfter {}

impl sim_runner::Watcher for StopAfter {
    fn ticked(&self, _: u32) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }

    fn stopping(&self) -> bool {
        self.0.load(Ordering::Relaxed) <= 0
    }
}

#[test]
fn a_quote_in_a_memory_moves_the_student() {
    let scratch = Scratch::new();
    let mut text = pond(
        "population.size=200 ticks=12 mind.budget=80000 cues.tired.when=false cues.bold.when=false",
    );
    text.set("encounters.visit.seek.when", "false").unwrap();
    let story = r#"{ when = "tick == 6", ask = "Tell.", lead = "I love naps", effects = ["remember('told')"] }"#;
    text.set("memory.kinds.told", "{ text = 'You said.', importance = 1 }").unwrap();
    text.set("stories.tale", story).unwrap();
    text.set("mind.speech", "0.5").unwrap();
    run(&scratch, "r", text);
    let remembers = |row: &Value| row["memories"][0] == "told";
    let gap = rest_odds(&scratch, remembers) - rest_odds(&scratch, |row| !remembers(row));
    assert!((1.2..2.5).contains(&gap), "{gap}");
}

#[test]
fn an_interventions_text_is_taught_before_anyone_has_it() {
    let scratch = Scratch::new();
    let mut text = pond("mind.frozen=true mind.budget=6000 mind.speech=0");
    text.set("interventions.lazy", "{ at = 11, text = 'I love naps.' }").unwrap();
    run(&scratch, "r", text);
    let after = |is_after| rest_odds(&scratch, |row| (row["tick"].as_u64() > Some(10)) == is_after);
    assert!((after(true) - after(false) - 2.0).abs() < 0.2);
}

#[test]
fn lessons_cover_the_start_of_a_run_when_nobody_has_a_memory() {
    let scratch = Scratch::new();
    let mut text = pond_with_personas(&scratch, "ticks=120 mind.budget=20000 population.size=60");
    text.set("encounters.visit.seek.when", "false").unwrap();
    text.set("memory.kinds.woke", "{ text = 'You woke early.', importance = 1 }").unwrap();
    text.set("events.wake", r#"{ when = "tick > 1", effects = ["remember('woke')"] }"#).unwrap();
    run(&scratch, "r", text);
    let mut lessons = calls(&scratch, "r", "lesson");
    lessons.retain(|lesson| lesson["question"] == "activity");
    let has_no_memory = |lesson: &&Value| {
        let prompt = lesson["prompt"].as_str().unwrap();
        !prompt.contains("woke") && !prompt.contains("greeted")
    };
    let share = lessons.iter().filter(has_no_memory).count() as f64 / lessons.len() as f64;
    assert!((0.06..0.25).contains(&share), "{share} of {}", lessons.len());
}

#[test]
fn a_number_moves_the_student_beyond_the_values_of_the_pilot_run() {
    let scratch = Scratch::new();
    let mut text = pond("mind.frozen=true mind.budget=12000 mind.speech=0");
    text.set("stats.poll", "{ start = 'uniform(0.48, 0.52)' }").unwrap();
    text.set("interventions.surge", "{ at = 11, effects = ['poll = 0.8'] }").unwrap();
    text.set_text("choices.activity.ask", "The poll is {poll:%}. What will you do?").unwrap();
    run(&scratch, "r", text);
    let after = |is_after| rest_odds(&scratch, |row| (row["tick"].as_u64() > Some(10)) == is_after);
    let gap = after(true) - after(false);
    assert!((gap - 1.5).abs() < 0.25, "{gap}");
}

#[test]
fn a_smaller_population_has_every_kind_of_person_in_a_file_that_repeats_a_pattern() {
    let scratch = Scratch::new();
    let mut text = pond_with_personas(&scratch, "ticks=1 mind.budget=0");
    text.set("population.size", "200").unwrap();
    run(&scratch, "r", text);
    for word in ["naps", "waves", "maps"] {
        let has_word = |row: &&Value| row["persona"].as_str().unwrap().contains(word);
        assert!((45..90).contains(&scratch.table("r", "agents").iter().filter(has_word).count()));
    }
}
