//! These tests cover fitting a world to target shares, and the world file that results.

use serde_json::Value;
use sim_llm::Quiet;
use sim_runner::RunSpec;
use sim_studies::{CalibrationMethod, CalibrationOptions, CalibrationReport};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};
use crate::minds::model_and_hybrid::pond;

const GROUPS: &str = r#"format = 1
[targets.all]
question = "activity"
shares.rest = 0.5
[targets."pêcheurs"]
question = "activity"
when = "trade == 'fisher'"
shares = { rest = 0.3, swim = 0.7 }
"#;

/// Returns the mean probability of `rest` among the agents for which `counts` is true.
fn mean_rest_prob(scratch: &Scratch, run: &str, counts: impl Fn(&Value) -> bool) -> f64 {
    let agents = scratch.table(run, "agents");
    let mut rows = scratch.table(run, "decisions");
    rows.retain(|row| {
        row["question"] == "activity" && counts(&agents[row["agent"].as_u64().unwrap() as usize])
    });
    rows.iter().map(|row| row["probs"][1].as_f64().unwrap()).sum::<f64>() / rows.len() as f64
}

fn model() -> FakeModel {
    FakeModel::saying(" idle by nature").acting(|prompt, option| {
        let has = |word| f32::from(prompt.begun.contains(word));
        f32::from(option == "rest") * (3.0 * has("idle") - 3.0 * has("busy") + has("exhausted"))
    })
}

/// Calibrates the pond, and then runs the new world into the folder `r` with an unused seed.
fn calibrate(
    settings: &str,
    method: CalibrationMethod,
    targets: &str,
) -> (Scratch, CalibrationReport) {
    let scratch = Scratch::new();
    scratch.write("targets.toml", targets);
    let targets = scratch.path("targets.toml").display().to_string();
    let asked = CalibrationOptions {
        targets,
        method,
        rounds: 8,
        seeds: 2,
        writer: None,
        out: scratch.path("new.toml"),
    };
    let spec = RunSpec::new(
        pond(&format!("population.size=200 ticks=10 mind.speech=0 {settings}")),
        1,
        Some(2),
    )
    .unwrap();
    let calibrated =
        sim_studies::calibrate_with(&spec, &asked, vec![Some(Box::new(model()))]).unwrap();
    let new = RunSpec::new(WorldText::read_file(&asked.out).unwrap(), 9, Some(2)).unwrap();
    new.run_with(&scratch.path("r"), vec![Some(Box::new(model()))], &Quiet).unwrap();
    assert_eq!(scratch.json("replay r")["verified"], true);
    (scratch, calibrated)
}

#[test]
fn the_dictator_comes_to_give_as_people_do_and_the_selfish_still_give_less() {
    let scratch = Scratch::new();
    let found = scratch.json("calibrate dictator --targets dictator --mind rules --out new.toml");
    assert_eq!((&found["fitted_seeds"][1], &found["tested_seeds"][0]), (&2.into(), &3.into()));
    assert!(
        found["divergence"][1].as_f64().unwrap() < 0.01 * found["divergence"][0].as_f64().unwrap()
    );
    assert!(
        found["expectations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|expectation| expectation["passed"] == true)
            .eq([true; 2])
    );
    let run = scratch.json("run new.toml --agents 20000 --ticks 1 --seed 9");
    let last = |index: usize| run["metrics"][index]["last"].as_f64().unwrap();
    assert!((last(0) - 0.2835).abs() < 0.01 && (last(1) - 0.3611).abs() < 0.02, "{run}");
    // A second fit starts where the first ended.
    let again = scratch.json("calibrate new.toml --targets dictator --out newer.toml");
    let [before, after] = [&again["divergence"][0], &found["divergence"][1]]
        .map(|divergence| divergence.as_f64().unwrap());
    assert!((before - after).abs() < 1e-6);
}

#[test]
fn base_rates_fit_a_group_within_everyone_under_each_mind() {
    for mind in ["mind.kind=model", "mind.kind=model mind.calibrate=false", "mind.budget=4000"] {
        let (scratch, calibrated) = calibrate(mind, CalibrationMethod::BaseRates, GROUPS);
        assert!(calibrated.divergence[1] < 0.1 * calibrated.divergence[0], "{calibrated:?}");
        assert!((mean_rest_prob(&scratch, "r", |_| true) - 0.5).abs() < 0.04, "{mind}");
        assert!(
            (mean_rest_prob(&scratch, "r", |agent| agent["trade"] == "fisher") - 0.3).abs() < 0.03,
            "{mind}"
        );
    }
}

#[test]
fn base_rates_of_one_change_no_probability() {
    let probs = |settings: &str| {
        let scratch = Scratch::new();
        let spec = RunSpec::new(pond(&format!("mind.budget=3000 {settings}")), 1, Some(2)).unwrap();
        spec.run_with(&scratch.path("r"), vec![Some(Box::new(FakeModel::noisy()))], &Quiet)
            .unwrap();
        scratch
            .table("r", "decisions")
            .iter()
            .map(|row| row["probs"][0].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    let plain = probs("");
    let marked = probs("base_rates.all.question=activity");
    assert!(
        plain.len() == marked.len() && plain.iter().zip(marked).all(|(a, b)| (a - b).abs() < 1e-6)
    );
}

#[test]
fn revised_personas_move_a_calibrated_world_and_are_the_same_people_in_every_run() {
    let targets = "format = 1\n[targets.all]\nquestion = 'activity'\nshares.rest = 0.6\nsentences = ['I am busy.']";
    for mind in ["mind.kind=model", "mind.budget=20000"] {
        let (scratch, calibrated) = calibrate(mind, CalibrationMethod::Personas, targets);
        assert!(calibrated.divergence[1] < 0.1 * calibrated.divergence[0], "{calibrated:?}");
        assert!((mean_rest_prob(&scratch, "r", |_| true) - 0.6).abs() < 0.08, "{mind}");
        let idle = calibrated
            .revisions
            .iter()
            .find(|revision| revision.text == "I am idle by nature.")
            .unwrap();
        let is_revised = |row: &Value| idle.agents.iter().any(|&agent| row["agent"] == agent);
        assert!(
            mean_rest_prob(&scratch, "r", is_revised)
                > mean_rest_prob(&scratch, "r", |agent| !is_revised(agent)) + 0.3
        );
        assert!(!std::fs::read_to_string(scratch.path("new.toml")).unwrap().contains("base_rates"));
        assert!(scratch.output("check new.toml --agents 400").contains("at another size"));
        scratch.output("run new.toml --mind rules --seed 4 --ticks 0 --out other");
        assert_eq!(scratch.table("r", "agents"), scratch.table("other", "agents"));
    }
}

#[test]
fn the_new_world_takes_its_files_along() {
    let scratch = Scratch::new();
    scratch.write("people.csv", "name,trade\nAda,fisher\nBen,weaver\nCy,fisher\nDi,weaver\n");
    scratch.write("targets.toml", GROUPS);
    scratch.output("calibrate pond.toml --people people.csv --mind rules --targets targets.toml --out far/new.toml");
    std::fs::remove_file(scratch.path("people.csv")).unwrap();
    assert_eq!(scratch.json("run far/new.toml")["agents"], 4);
}

#[test]
fn targets_that_cannot_be_met_are_refused_or_warned_of() {
    let scratch = Scratch::new();
    let command = "calibrate pond.toml --mind rules --targets t.toml --out new.toml";
    for (target, cause) in [
        ("question = 'activty'\nshares.rest = 0.5", "did you mean `activity`"),
        ("question = 'seek'\nshares.seek = 0.5", "no choice among fixed options"),
        ("question = 'activity'\nshares.rest = 50", "from 0 to 1"),
        ("question = 'activity'\nshares = { rest = 0.7, swim = 0.7 }", "add up to 1.400"),
        ("question = 'activity'\nshares = { rest = 0.2, swim = 0.2 }", "only 0.400"),
        ("question = 'activity'\nshares = {}", "must tell some options"),
        (
            "question = 'activity'\nshares = { rest = 0.2, a = 0.2 }\nclasses.a = ['rest']",
            "has a share already",
        ),
        (
            "question = 'activity'\nshares.rest = 0.5\nwhen = 'energy > 100'",
            "nobody of the target `t`",
        ),
    ] {
        scratch.write("t.toml", format!("format = 1\n[targets.t]\n{target}"));
        let (code, message) = failure(&mut scratch.command(command));
        assert!(
            code == 2 && message.contains(cause) && !scratch.path("new.toml").exists(),
            "{message}"
        );
    }
    scratch.write("t.toml", GROUPS.replace("trade == 'fisher'", "true"));
    let (_, message) = failure(&mut scratch.command(&format!("{command} --method personas")));
    assert!(message.contains("read no persona"));
    assert!(scratch.json(command)["warnings"][0].as_str().unwrap().contains("target `"));
    let (_, message) = failure(&mut scratch.command(command));
    assert!(message.contains("already exists"));
}

#[test]
fn a_populations_own_seed_gives_every_run_the_same_start_and_its_own_random_draws() {
    let scratch = Scratch::new();
    for seed in [1, 2] {
        scratch.output(&format!("run town --mind rules --agents 60 --ticks 2 --set population.seed=5 --seed {seed} --out {seed}"));
    }
    assert_eq!(scratch.table("1", "agents")[..60], scratch.table("2", "agents")[..60]);
    assert_ne!(scratch.table("1", "decisions"), scratch.table("2", "decisions"));
}
