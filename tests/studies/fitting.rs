//! These tests cover the model's part in a fit to people's choices, with a model whose answers are known.

use rand::RngExt;
use serde_json::Value;
use sim_core::{RngDomain, RngKey};
use sim_llm::{LanguageModel, Quiet};
use sim_runner::RunSpec;
use sim_studies::{FitOptions, FitReport, RestoredRun, Survey, TableOptions};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;
use crate::worlds::built_in::{run_world, world};

const WORLD: &str = r#"format = 1
name = "stall"
ticks = 4
[population]
size = 60
persona = "You are aged {age}."
attributes.age = { min = 18, max = 70, integer = true }
[choices.buy]
ask = "Do you buy it?"
lead = "I say"
options.yes = { text = "yes" }
options.no = { text = "no" }
"#;
const QUESTIONNAIRE: &str = r#"format = 1
items.buy = { ask = "Do you buy it?", lead = "I say", options = ["yes", "no"] }
"#;

/// Returns the log-odds with which people buy. It goes up and down with age, so no straight line has it.
fn taste(age: u32) -> f64 {
    f64::from(age % 5) - 2.5
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

fn model_of_age(name: &str, score: fn(u32) -> f64) -> FakeModel {
    FakeModel::default().named(name).acting(move |prompt, option| {
        let age = prompt.user.split([' ', '.']).find_map(|word| word.parse().ok());
        age.filter(|_| option == "yes").map_or(0.0, score) as f32 - 20.0
    })
}

/// Knows people's taste, but is twice too sure of it, and much too fond of "yes".
fn knowing() -> FakeModel {
    model_of_age("knowing", |age| 2.0 * taste(age) + 4.0)
}

fn ignorant() -> FakeModel {
    model_of_age("ignorant", |age| f64::from(age % 7))
}

/// Fits the choices of 3,000 people with a model, and writes `new.toml`.
fn fit(model: fn() -> FakeModel, is_survey: bool) -> (Scratch, FitReport) {
    let scratch = Scratch::new();
    let stream = &mut RngKey::new(1, RngDomain::new("test"), 0).stream();
    let row = |_| {
        let age = stream.random_range(18..=70);
        format!("{age},{}\n", if stream.random_bool(logistic(taste(age))) { "yes" } else { "no" })
    };
    scratch.write("rows.csv", format!("age,buy\n{}", (0..3000).map(row).collect::<String>()));
    scratch.write("stall.toml", WORLD);
    scratch.write("q.toml", QUESTIONNAIRE);
    let options = FitOptions {
        choices: scratch.path("rows.csv"),
        table: TableOptions::default(),
        survey: is_survey.then(|| scratch.path("q.toml")),
        question: None,
        out: Some(scratch.path("new.toml")),
        asks_model: None,
        terms: Vec::new(),
        split: None,
        by: Vec::new(),
        folds: 5,
        train: None,
    };
    let spec = RunSpec::new(WorldText::new("stall", WORLD), 1, Some(2)).unwrap();
    let load = || Ok(Box::new(model()) as Box<dyn LanguageModel>);
    let report = sim_studies::fit_choices_with(&spec, &options, Some(load), &Quiet).unwrap();
    (scratch, report)
}

/// Runs the fitted world, replays it, and returns its warnings and its decisions.
fn run(
    scratch: &Scratch,
    out: &str,
    settings: &[(&str, &str)],
    model: FakeModel,
) -> (Vec<String>, Vec<Value>) {
    let mut world = WorldText::read_file(&scratch.path("new.toml")).unwrap();
    settings.iter().for_each(|(key, value)| world.set(key, value).unwrap());
    let spec = RunSpec::new(world, 2, Some(2)).unwrap();
    let summary = spec.run_with(&scratch.path(out), vec![Some(Box::new(model))], &Quiet).unwrap();
    assert_eq!(scratch.json(&format!("replay {out}"))["verified"], true);
    // This runs the ticks again from the answers alone.
    RestoredRun::open(&scratch.path(out), Some(3), Some(2), &Quiet).unwrap();
    (summary.warnings, scratch.table(out, "decisions"))
}

/// Returns the mean distance of the rows' chances of "yes" from people's.
fn distance_from_people(scratch: &Scratch, run: &str, rows: &[Value]) -> f64 {
    let agents = scratch.table(run, "agents");
    let distance = |row: &Value| {
        let age = agents[row["agent"].as_u64().unwrap() as usize]["age"].as_f64().unwrap();
        (row["probs"][0].as_f64().unwrap() - logistic(taste(age as u32))).abs()
    };
    rows.iter().map(distance).sum::<f64>() / rows.len() as f64
}

#[test]
fn a_model_that_knows_people_gets_the_scale_and_level_that_make_it_right() {
    let (scratch, report) = fit(knowing, false);
    let question = &report.questions[0];
    assert!((question.fit.as_ref().unwrap().scale - 0.5).abs() < 0.04);
    assert!(question.verdict.contains("The model added to the columns"), "{}", question.verdict);
    let losses: Vec<_> = question.scores.iter().map(|score| score.log_loss.value).collect();
    let [constant, raw, calibrated, logit, fit] = losses[..] else { panic!("{losses:?}") };
    assert!(raw > constant && (logit - constant).abs() < 0.005 && fit < constant - 0.15);
    assert!((fit - calibrated).abs() < 0.005);

    let (warnings, decisions) = run(&scratch, "model", &[("mind.kind", "model")], knowing());
    assert!(decisions.iter().all(|row| row["source"] == "fit" && row["call"].is_u64()));
    assert!(warnings.is_empty() && distance_from_people(&scratch, "model", &decisions) < 0.02);
    for frozen in ["false", "true"] {
        let (_, decisions) =
            run(&scratch, frozen, &[("mind.frozen", frozen), ("mind.budget", "3000")], knowing());
        assert!(decisions.iter().all(|row| row["source"] == "fit"));
        assert_eq!(decisions.iter().all(|row| row["call"].is_null()), frozen == "true");
        let calls = scratch.table(frozen, "calls");
        assert!(calls.iter().any(|call| call["purpose"] == "audit"));
        let level = decisions.iter().map(|row| row["probs"][0].as_f64().unwrap()).sum::<f64>();
        assert!((level / decisions.len() as f64 - 0.42).abs() < 0.1);
    }
}

#[test]
fn a_model_that_knows_nothing_has_no_part_and_is_not_asked() {
    let (scratch, report) = fit(ignorant, false);
    let question = &report.questions[0];
    assert!(question.verdict.contains("The model added nothing"), "{}", question.verdict);
    assert_eq!(question.fit.as_ref().unwrap().scale, 0.0);
    let (warnings, decisions) = run(&scratch, "r", &[], ignorant());
    assert!(warnings.is_empty() && decisions.iter().all(|row| row["source"] == "fit"));
    assert!(scratch.table("r", "calls").is_empty());
}

#[test]
fn no_student_is_taught_a_question_that_a_fit_answers_alone() {
    let scratch = run_world(world("ultimatum", &[]), FakeModel::noisy);
    let calls = scratch.table("r", "calls");
    assert!(!calls.is_empty() && calls.iter().all(|call| call["question"] == "offer"));
}

#[test]
fn another_model_or_form_has_no_part_unless_the_fit_is_switched_off() {
    let (scratch, _) = fit(knowing, false);
    scratch.output("run new.toml --mind rules --seed 2 --out rules");
    let by_rules = scratch.table("rules", "decisions");
    let as_model = ("mind.kind", "model");
    let others = [(ignorant(), "continuation"), (knowing(), "chat")];
    for (model, form) in others {
        let (warnings, decisions) = run(&scratch, form, &[as_model, ("mind.form", form)], model);
        assert_eq!(decisions, by_rules);
        assert!(warnings[0].contains("had no part in `buy`"), "{warnings:?}");
    }
    for key in ["fits.buy.when", "mind.calibrate"] {
        let (warnings, decisions) = run(&scratch, key, &[as_model, (key, "false")], ignorant());
        assert!(warnings.is_empty() && decisions.iter().all(|row| row["source"] == "model"));
    }
    let (_, decisions) =
        run(&scratch, "old", &[as_model, ("fits.buy.when", "age > 40")], ignorant());
    let agents = scratch.table("old", "agents");
    for row in decisions {
        let is_old = agents[row["agent"].as_u64().unwrap() as usize]["age"].as_f64() > Some(40.0);
        assert_eq!(row["source"], if is_old { "fit" } else { "model" });
    }
}

#[test]
fn a_fitted_questionnaire_is_answered_as_people_answer() {
    let (scratch, report) = fit(knowing, true);
    assert!((report.questions[0].fit.as_ref().unwrap().scale - 0.5).abs() < 0.04);
    scratch.output("run stall.toml --mind rules --out r");
    let restored = RestoredRun::open(&scratch.path("r"), None, Some(2), &Quiet).unwrap();
    let distance = |file: &str, out: &str, mut model: FakeModel, source: &str| {
        let survey = Survey::new(&restored, &scratch.path(file), 60, 1, &scratch.path(out));
        survey.unwrap().run(&mut model, &Quiet).unwrap();
        let rows = scratch.rows(out);
        assert!(rows.iter().all(|row| row["source"] == source));
        distance_from_people(&scratch, "r", &rows)
    };
    assert!(distance("new.toml", "a.parquet", knowing(), "fit") < 0.02);
    assert!(distance("q.toml", "b.parquet", knowing(), "model") > 0.08);
    assert!(distance("new.toml", "c.parquet", ignorant(), "fit") > 0.2);
}

#[test]
fn items_take_several_answers_rankings_and_numbers() {
    let scratch = Scratch::new();
    scratch.write("stall.toml", WORLD);
    scratch.write(
        "q.toml",
        r#"format = 1
items.owns = { ask = "Do you own {option}?", several = ["a car", "a {{boat}}"], base = [0.9, 0.2] }
items.wants = { ask = "What matters most?", lead = "To me,", ranking = ["love", "work", "fame"], base = [6, 3, 1] }
items.hours = { ask = "How long do you sleep?", lead = "For", number = { min = 6, max = 7, step = 0.5, unit = "hours" }, base = [1, 1, 2] }
"#,
    );
    scratch.output("run stall.toml --mind rules --agents 2000 --ticks 0 --out r");
    let restored = RestoredRun::open(&scratch.path("r"), None, Some(2), &Quiet).unwrap();
    let survey =
        Survey::new(&restored, &scratch.path("q.toml"), 2000, 1, &scratch.path("a.parquet"));
    let mut model = FakeModel::default().acting(|prompt, option| {
        let is_known = ["yes", "no", "love", "work", "fame", "6.0 hours", "6.5 hours", "7.0 hours"];
        assert!(is_known.contains(&option) && !prompt.user.contains("{option}"));
        -1.0
    });
    survey.unwrap().run(&mut model, &Quiet).unwrap();
    let rows = scratch.rows("a.parquet");
    let share = |item: &str, holds: &dyn Fn(&Value) -> bool| {
        rows.iter().filter(|row| row["item"] == item && holds(row)).count() as f64 / 2000.0
    };
    let expected = [
        (
            share("owns", &|row| row["answers"] == serde_json::json!(["a car", "a {boat}"])),
            0.9 * 0.2,
        ),
        (share("owns", &|row| row["answer"] == "none"), 0.1 * 0.8),
        (share("wants", &|row| row["answer"] == "love; work; fame"), 0.6 * 0.75),
        (share("wants", &|row| row["answers"].as_array().unwrap().len() == 3), 1.0),
        (share("hours", &|row| row["number"] == 7.0 && row["value"] == 3), 0.5),
        (share("hours", &|row| (row["expected"].as_f64().unwrap() - 6.625).abs() < 1e-4), 1.0),
    ];
    assert!(expected.iter().all(|(found, wanted)| (found - wanted).abs() < 0.03), "{expected:?}");
    assert!(rows[0]["prompt"].as_str().unwrap().contains("Do you own a car?"));
}
