//! These tests cover interviews and surveys, with a model whose answers are known.

use std::fs;
use std::sync::Mutex;

use insta::assert_snapshot;
use serde_json::Value;
use sim_llm::{Progress, Quiet};
use sim_runner::{Stage, Watcher};
use sim_studies::{Interview, RestoredRun, Survey, SurveyReport};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};

const ITEMS: &str = r#"format = 1
[items.plan]
ask = "What now, {name}?"
lead = "I will"
scale = ["swim", "rest"]
[items.why]
ask = "Why?"
when = "trade == 'weaver'"
"#;

fn pond(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.output(&format!("run pond.toml --mind rules --set sample_every=1 --out r {flags}"));
    scratch.write("q.toml", ITEMS);
    scratch
}

fn survey(scratch: &Scratch, tick: u32, out: &str, mut model: FakeModel) -> SurveyReport {
    let restored = RestoredRun::open(&scratch.path("r"), Some(tick), None, &Quiet).unwrap();
    let survey =
        Survey::new(&restored, &scratch.path("q.toml"), 12, 1, &scratch.path(out)).unwrap();
    survey.run(&mut model, &Quiet).unwrap()
}

#[test]
fn an_agent_is_interviewed_as_it_was_whatever_the_checkpoints() {
    let prompt = |scratch: &Scratch, tick| {
        let mut interview =
            Interview::open(&scratch.path("r"), "4", Some(tick), 1, None, &Quiet).unwrap();
        let reply = interview.ask(&mut FakeModel::default(), "How are {you}?").unwrap();
        assert!(reply.answer.is_some() && reply.prompt.contains("How are {you}?"));
        (reply.prompt.clone(), reply.memories.clone())
    };
    let often = pond("--checkpoint-every 3");
    let once = pond("--seed 1");
    let states = once.table("r", "states");
    let memories = once.table("r", "memories");
    for tick in 0..=20 {
        let (text, recalled) = prompt(&once, tick);
        let (text_with_checkpoints, _) = prompt(&often, tick);
        assert_eq!(text_with_checkpoints, text);
        let state = states.iter().find(|row| row["agent"] == 4 && row["tick"] == tick).unwrap();
        assert_eq!(text.contains("I am exhausted."), state["energy"].as_f64() < Some(40.0));
        let is_held = |row: &&Value| row["agent"] == 4 && row["tick"].as_u64() <= Some(tick.into());
        let held: Vec<_> = memories.iter().filter(is_held).map(|row| &row["text"]).collect();
        assert_eq!(recalled.is_empty(), held.is_empty());
        assert!(recalled.iter().all(|memory| held.iter().any(|text| *text == memory)));
    }
}

#[test]
fn a_survey_counts_its_prompts_up_to_the_number_that_it_announced() {
    #[derive(Default)]
    struct Counts(Mutex<Vec<u32>>);
    impl Progress for Counts {}
    impl Watcher for Counts {
        fn started(&self, stage: Stage) {
            assert!(!stage.stops);
            self.0.lock().unwrap().push(stage.to);
        }
        fn ticked(&self, count: u32) {
            self.0.lock().unwrap().push(count);
        }
    }
    let scratch = pond("--ticks 2");
    let counts = Counts::default();
    let mut model = FakeModel::default();
    let restored = RestoredRun::open(&scratch.path("r"), None, None, &Quiet).unwrap();
    let survey =
        Survey::new(&restored, &scratch.path("q.toml"), 12, 1, &scratch.path("a.parquet")).unwrap();
    let surveyed = survey.run(&mut model, &counts).unwrap();
    let counts = counts.0.into_inner().unwrap();
    assert!(counts[1..].is_sorted() && counts.len() > 3 && counts.last() == counts.first());
    assert!(counts[0] as usize > scratch.rows("a.parquet").len(), "the panel counts too");
    assert_eq!(surveyed.model_tokens, model.evaluated);
}

#[test]
fn an_interviews_prompt_has_its_last_answers_and_stops_growing() {
    let scratch = pond("--ticks 0");
    let mut interview = Interview::open(&scratch.path("r"), "4", None, 1, None, &Quiet).unwrap();
    let mut ask =
        |_| interview.ask(&mut FakeModel::saying("Fine."), "Well?").unwrap().prompt.clone();
    let answers = [0; 6].map(&mut ask).map(|prompt| prompt.matches("Fine.").count());
    assert_eq!(answers, [0, 1, 2, 3, 3, 3]);
}

#[test]
fn someone_who_is_named_comes_to_mind_and_stays_for_a_follow_up() {
    let scratch = Scratch::new();
    scratch.output("run town --mind rules --agents 40 --ticks 56 --out r");
    let mut interview = Interview::open(&scratch.path("r"), "7", None, 1, None, &Quiet).unwrap();
    let counts = ["How do you feel about David?", "Why is that?", "Tell me more.", "How is work?"]
        .map(|question| {
            let reply = interview.ask(&mut FakeModel::default(), question).unwrap();
            reply.memories.iter().filter(|memory| memory.contains("David")).count()
        });
    assert!(counts[..3].iter().all(|&count| count >= 3 && count > counts[3]), "{counts:?}");
}

#[test]
fn a_survey_follows_one_sample_and_calibration_removes_only_the_models_bias() {
    let scratch = pond("--seed 1");
    let plain = survey(&scratch, 20, "a.parquet", FakeModel::default());
    survey(&scratch, 5, "b.parquet", FakeModel::default());
    let [late, early] = ["a.parquet", "b.parquet"].map(|file| scratch.rows(file));
    let agents = |rows: &[Value]| rows.iter().map(|row| row["agent"].clone()).collect::<Vec<_>>();
    assert_eq!(agents(&late), agents(&early));

    let people = scratch.table("r", "agents");
    let is_weaver =
        |row: &&Value| people[row["agent"].as_u64().unwrap() as usize]["trade"] == "weaver";
    let (plans, whys): (Vec<_>, Vec<_>) = early.iter().partition(|row| row["item"] == "plan");
    assert_eq!((plans.len(), whys.len()), (12, plans.iter().copied().filter(is_weaver).count()));
    assert!(whys.iter().all(|row| row["answer"].is_string() && row["probs"].is_null()));
    let odds = |row: &Value, column| [0, 1].map(|index| row[column][index].as_f64().unwrap());
    let offset = |row: &Value| {
        let [swim, rest] = odds(row, "probs");
        let [first, second] = odds(row, "logprobs");
        assert!((row["expected"].as_f64().unwrap() - 1.0 - rest).abs() < 1e-6);
        assert_eq!(row["answer"], row["options"][row["value"].as_u64().unwrap() as usize - 1]);
        (rest / swim).ln() - (second - first)
    };
    let all = late.iter().filter(|row| row["item"] == "plan").chain(plans.iter().copied());
    assert!(
        all.map(offset).all(|shift| (shift - offset(plans[0])).abs() < 1e-4),
        "one panel for all"
    );

    let mean = |out| survey(&scratch, 20, out, FakeModel::biased(3.0)).items[0].mean.unwrap();
    assert!((mean("c.csv") - plain.items[0].mean.unwrap()).abs() < 1e-5);
    scratch.edit("q.toml", "format = 1", "format = 1\ncalibrate = false");
    assert!(mean("d.csv") > plain.items[0].mean.unwrap() + 0.2);
}

#[test]
fn a_formula_or_an_escape_stays_text_in_a_csv_file() {
    let scratch = pond("--set population.first_names=['=1+1','@SUM(A1)','-2;=3']");
    survey(&scratch, 20, "a.csv", FakeModel::saying("=cmd|' /C calc'!A0\x1b[2J"));
    let text = fs::read_to_string(scratch.path("a.csv")).unwrap();
    for cell in ["'=1+1 ", "'@SUM(A1) ", "'-2;=3 ", "'=cmd|' /C calc'!A0\u{fffd}[2J\""] {
        assert!(text.contains(&format!(",\"{cell}")), "{cell} in {text}");
    }
    assert!(![",=", ",\"=", ",\"@", ",\"-", "\x1b"].iter().any(|start| text.contains(start)));
}

#[test]
fn mistakes_are_named_before_the_model_is_loaded() {
    let scratch = pond("--seed 1");
    let wrong = ITEMS.replace("{name}", "{nme}").replace("lead", "led").replace("trade", "trad");
    scratch
        .write("wrong.toml", wrong + "[items.one]\nask = 'A?'\noptions = ['a']\ncues = ['tird']");
    scratch.write("nobody.toml", ITEMS.replace("format = 1", "format = 1\nwhen = 'tick > 50'"));
    scratch.write("kept.csv", "kept");
    let commands = [
        "survey r wrong.toml --out a.csv",
        "survey r nobody.toml --out a.csv",
        "survey r none.toml --out a.csv",
        "survey r q.toml --out a.xlsx",
        "survey r q.toml --out kept.csv",
        "survey r q.toml --out r/agents/a.parquet",
        "survey r q.toml --out a.csv --at 21",
        "interview r 4 --at 21",
        "interview r 4 --ask=",
    ];
    let messages = commands.map(|command| {
        let (status, message) =
            failure(&mut scratch.command(&format!("{command} --model no.gguf")));
        assert_eq!(status, 2, "{command}");
        format!("$ populace {command}\n{message}")
    });
    assert_snapshot!(messages.join("\n"));
    assert!(!scratch.path("a.csv").exists());
}
