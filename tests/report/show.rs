//! These tests cover `show`, and the files that `report` writes. `test_report.py` tests the page
//! itself.

use insta::assert_snapshot;
use serde_json::Value;
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};
use crate::runs::resume::{run, spec, stable_summary};

fn town(settings: &[(&str, &str)]) -> WorldText {
    let mut world = WorldText::read("town").unwrap();
    for (key, value) in [("population.size", "60"), ("mind.panel", "4")].iter().chain(settings) {
        world.set(key, value).unwrap();
    }
    world
}

#[test]
fn the_summary_from_the_tables_is_the_one_that_the_run_printed() {
    let scratch = Scratch::new();
    let spec = spec(town(&[("mind.budget", "40000")]), 16).until(40);
    let mut printed = stable_summary(run(&scratch, "r", &spec, FakeModel::noisy()).unwrap());
    let mut shown = stable_summary(scratch.json("show r"));
    for summary in [&mut printed, &mut shown] {
        let questions = summary["questions"].as_array_mut().unwrap();
        questions.retain(|question| question["decisions"] != 0);
        questions.sort_by_key(|question| question["name"].to_string());
        for value in
            questions.iter_mut().flat_map(|question| question.as_object_mut().unwrap().values_mut())
        {
            if value.is_f64() {
                *value = format!("{:.9}", value.as_f64().unwrap()).into();
            }
        }
        summary["metrics"].as_array_mut().unwrap().sort_by_key(|metric| metric["name"].to_string());
    }
    assert!(printed["voiced_turns"] != 0 && printed["warnings"][0] != Value::Null);
    assert_eq!(shown, printed);
}

#[test]
fn a_life_reads_as_a_story() {
    let scratch = Scratch::new();
    scratch.output("run town --mind rules --agents 40 --ticks 60 --out r");
    assert_snapshot!(scratch.output("show r 7"));
}

#[test]
fn a_story_has_every_marriage_and_ends_with_a_death() {
    let scratch = Scratch::new();
    scratch.output("run town --mind rules --agents 40 --ticks 2500 --out r --set sample_every=500");
    let events = scratch.table("r", "events");
    let first = |kind: &str| events.iter().find(|event| event["kind"] == kind).unwrap();
    let story = |agent: &Value| scratch.json(&format!("show r {agent}"))["story"].clone();
    let death = first("death");
    let marriage = first("marriage");
    let last = story(&death["actor"]).as_array().unwrap().last().unwrap().clone();
    assert_eq!((&last["tick"], last["text"].as_str()), (&death["tick"], Some("Died.")));
    for [one, other] in [["actor", "target"], ["target", "actor"]] {
        let is_this_marriage =
            |entry: &Value| entry["kind"] == "marriage" && entry["other"] == marriage[other];
        assert!(story(&marriage[one]).as_array().unwrap().iter().any(is_this_marriage));
    }
}

#[test]
fn a_line_of_speech_stays_text_in_the_terminal() {
    let scratch = Scratch::new();
    let model = FakeModel::saying("Hi\x1b[2J\u{9b}31m\u{202e}\r\nWarnings</script>.");
    let spec = spec(town(&[("mind.kind", "model"), ("population.size", "12")]), 99).until(8);
    run(&scratch, "r", &spec, model).unwrap();
    let spoken = scratch.table("r", "utterances");
    let speaker = &spoken.iter().find(|turn| turn["text"].is_string()).unwrap()["speaker"];
    for command in ["r".into(), format!("r {speaker}"), format!("r {speaker} --json")] {
        let text = scratch.output(&format!("show {command}"));
        assert!(text.contains("Warnings</script>") && !text.contains("\nWarnings</"), "{text}");
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']), "{text}");
    }
    scratch.output("report r");
    let page = std::fs::read_to_string(scratch.path("r/report.html")).unwrap();
    assert!(!page.contains("Warnings</script>"));
}

#[test]
fn a_report_is_repeatable_and_replaces_only_a_report() {
    let scratch = Scratch::new();
    scratch.output("run pond.toml --mind rules --out r");
    let page = || {
        scratch.output("report r --out a/b.html");
        std::fs::read(scratch.path("a/b.html")).unwrap()
    };
    assert!(page() == page());
    scratch.output("report r");
    assert_eq!(scratch.json("replay r")["verified"], true);
    scratch.damage("r/events/part-000001.parquet");
    scratch.output("run pond.toml --mind rules --out s");
    let commands = [
        "report s --out pond.toml",
        "report s --out s/events/new/a.html",
        "report s --decisions-from 21",
        "report s --agent 30",
        "show s Ada",
        "show r",
        "show a",
    ];
    let messages = commands.map(|command| {
        let (status, message) = failure(&mut scratch.command(command));
        assert_eq!(status, 2, "{command}");
        message
    });
    assert_snapshot!(messages.concat());
}
