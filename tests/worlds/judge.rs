//! These tests cover `[judge]`: its scores, and the reasons that it records for missing scores.

use std::collections::BTreeSet;

use sim_llm::Quiet;
use sim_runner::RunSpec;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;
use crate::worlds::built_in::{run_world, world};

fn rater() -> FakeModel {
    FakeModel::giving(&[("terrible", 0.1), ("excellent", 0.3)])
}

/// Returns the distinct `goal` and `secret` scores to two decimals, or the reason where a score is
/// missing.
fn scores(scratch: &Scratch) -> Vec<String> {
    let rewards = scratch.table("r", "rewards").into_iter();
    let scores =
        rewards.filter(|row| row["name"] == "goal" || row["name"] == "secret").map(|row| {
            assert_ne!(row["value"].is_null(), row["error"].is_null());
            row["value"].as_f64().map_or_else(
                || row["error"].as_str().unwrap().into(),
                |score| format!("{score:.2}"),
            )
        });
    scores.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_failed_judgement_is_null_with_its_reason() {
    let scenes = |settings: &[_], model| scores(&run_world(world("scenes", settings), model));
    assert_eq!(scenes(&[], rater), ["-2.50", "7.50"]);
    assert_eq!(scenes(&[], FakeModel::default), ["the judge's answer was not one of the ratings"]);
    let unvoiced = "a turn of the talk had no words";
    assert_eq!(scenes(&[("mind.kind", "rules")], rater), [unvoiced]);
    assert_eq!(scenes(&[], || FakeModel::saying("...")), [unvoiced]);
    let absent = [("minds.critic", "{ questions = ['judge'], kind = 'rules' }")];
    assert_eq!(scenes(&absent, rater), ["the judge had no model, or no budget left"]);
    let hybrid = scenes(
        &[("mind.kind", "hybrid"), ("mind.budget", "60000"), ("population.size", "60")],
        rater,
    );
    assert!(hybrid.contains(&"7.50".into()) && hybrid.contains(&unvoiced.into()), "{hybrid:?}");
}

#[test]
fn one_judge_reads_the_whole_talk_whoever_played() {
    let groups = [
        ("minds.sellers", "{ roles = ['seller'] }"),
        ("minds.critic", "{ questions = ['judge'] }"),
        ("ticks", "1"),
    ];
    let scratch = Scratch::new();
    let spec = RunSpec::new(world("scenes", &groups), 1, None).unwrap();
    let models = [FakeModel::default(), FakeModel::default(), rater()];
    spec.run_with(
        &scratch.path("r"),
        models.map(|model| Some(Box::new(model) as _)).into(),
        &Quiet,
    )
    .unwrap();
    assert_eq!(scores(&scratch), ["-2.50", "7.50"]);
    let mut calls = scratch.table("r", "calls");
    let utterances = scratch.table("r", "utterances");
    calls.retain(|call| call["purpose"] == "judgement");
    assert_eq!(calls.len(), 16 * 7);
    for call in calls {
        let prompt = call["prompt"].as_str().unwrap();
        let agent = &call["agent"];
        assert_eq!(prompt.matches("My secret").count(), 1);
        for line in &utterances {
            let was_there = line["speaker"] == *agent || line["listener"] == *agent;
            assert_eq!(prompt.contains(line["text"].as_str().unwrap()), was_there);
        }
    }
}

#[test]
fn the_judge_sees_no_goal_from_an_earlier_scene() {
    let mut calls = run_world(world("scenes", &[("ticks", "4")]), rater).table("r", "calls");
    calls.retain(|call| call["purpose"] == "judgement");
    assert!(calls.iter().any(|call| call["tick"] == 4));
    for call in calls {
        let prompt = call["prompt"].as_str().unwrap();
        let goals = ["I want to", "and want"].map(|phrase| prompt.matches(phrase).count());
        assert_eq!(goals[0] + goals[1], 1, "{prompt}");
    }
}

#[test]
fn an_export_leaves_out_a_player_whose_score_is_null() {
    let scratch = run_world(world("scenes", &[("mind.kind", "rules")]), rater);
    let mut export = sim_training::Export::new(sim_training::DatasetFormat::Transitions);
    export.sources = vec![sim_core::Source::Rules];
    let load = |_: &str| Ok(Box::new(FakeModel::default()) as _);
    let refusal = export.run_with(&[scratch.path("r")], &scratch.path("all"), &load, &Quiet);
    assert!(refusal.err().unwrap().to_string().contains("the judge gave their player no score"));
    export.rewards = vec![("favour".into(), 1.0)];
    export.run_with(&[scratch.path("r")], &scratch.path("favour"), &load, &Quiet).unwrap();
}
