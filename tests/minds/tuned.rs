//! These tests cover the calibration of a model that was tuned from another.

use sim_llm::Quiet;
use sim_runner::RunSpec;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;
use crate::minds::model_and_hybrid::{pond, rest_odds, try_run, try_spec};

const MINDS: [&str; 2] = ["mind.kind=model", "mind.budget=6000"];

/// Returns a model that has learned the base rates of `activity`, and of no other question. It gives
/// that question's options this `total` probability.
fn imitator(total: f32) -> FakeModel {
    FakeModel::giving(&[("swim", 0.75 * total), ("rest", 0.25 * total)]).into_adapter()
}

fn keeps_base_rates(scratch: &Scratch) -> bool {
    (rest_odds(scratch)[0] - (1.0_f64 / 3.0).ln()).abs() < 0.4
}

#[test]
fn an_adapter_is_calibrated_on_its_base_model() {
    for mind in MINDS {
        let first = |model| {
            let (scratch, _) = try_run(pond(&format!("{mind} ticks=1")), model);
            assert!(sim_runner::replay(&scratch.path("r"), None, &Quiet).unwrap().verified);
            rest_odds(&scratch)[0]
        };
        let shift = first(FakeModel::biased(3.0).into_adapter()) - first(FakeModel::default());
        assert!((shift - 3.0).abs() < 0.1, "{mind}: {shift}");
    }
}

#[test]
fn sft_is_recognised_by_the_scores_and_the_card_unless_the_world_says() {
    // With a rare conversation, `activity` is the most common question.
    let rare = "encounters.visit.seek.when=chance(0.1)";
    for mind in MINDS {
        let is_sft = |settings: &str, model: FakeModel| {
            let (scratch, summary) =
                try_run(pond(&format!("{mind} ticks=1 {rare} {settings}")), model);
            assert!(sim_runner::replay(&scratch.path("r"), None, &Quiet).unwrap().verified);
            let is_sft = summary.unwrap().calibrated_as_sft;
            assert_eq!(keeps_base_rates(&scratch), is_sft, "{mind} {settings}");
            is_sft
        };
        assert!(is_sft("", imitator(0.9)));
        assert!(!is_sft("", imitator(0.1)));
        assert!(!is_sft("", imitator(1.0).with_relative_scores()));
        assert!(is_sft("", imitator(0.1).with_sft_tag()));
        assert!(!is_sft("", imitator(1e-9).with_sft_tag()), "it was trained on something else");
        assert!(is_sft("mind.sft=true", imitator(0.1)));
        assert!(!is_sft("mind.sft=false", imitator(0.9).with_sft_tag()));
    }
}

#[test]
fn the_most_common_question_decides_even_if_another_comes_first() {
    let talkative = "conversations.talk.turns=12 encounters.visit.seek.when=true";
    for mind in MINDS {
        let is_sft = |model: FakeModel| {
            let (_, summary) = try_run(pond(&format!("{mind} ticks=2 {talkative}")), model);
            summary.unwrap().calibrated_as_sft
        };
        assert!(is_sft(FakeModel::giving(&[("greet", 0.5), ("joke", 0.4)]).into_adapter()));
        assert!(!is_sft(imitator(0.9)), "{mind}");
    }
}

#[test]
fn students_keep_their_calibration_unless_the_world_contradicts_it() {
    let world = |settings: &str| {
        pond(&format!("mind.budget=6000 ticks=1 encounters.visit.seek.when=chance(0.1) {settings}"))
    };
    let (teacher, _) = try_run(world("mind.sft=true"), imitator(0.1));
    let with_students = |settings| {
        let spec = RunSpec::new(world(settings), 1, Some(2)).unwrap();
        try_spec(spec.with_students(&teacher.path("r")).unwrap(), imitator(0.1))
    };
    for settings in ["", "mind.sft=true"] {
        let (scratch, summary) = with_students(settings);
        assert!(summary.unwrap().calibrated_as_sft && keeps_base_rates(&scratch), "{settings}");
    }
    let (_, refused) = with_students("mind.sft=false");
    assert!(refused.err().unwrap().to_string().contains("`mind.sft`"));
}
