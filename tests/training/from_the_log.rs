//! These tests cover what an export learns from the log: the value of a state, the advantage of an
//! option, and how much signal there is.

use serde_json::{Value, json};
use sim_llm::Quiet;
use sim_training::{Baseline, DatasetFormat, Export};

use super::export::{GRADES, number, rows, run};
use crate::fixtures::scratch::Scratch;

const SHIFTS: &str = include_str!("../fixtures/shifts.toml");
const MORTAL: [(&str, &str); 2] = [
    ("population.attributes.age", "{ min = 20, max = 30 }"),
    ("life.leaves_when", "\"tune == 'hum' and chance(0.1)\""),
];

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    assert!(!values.is_empty());
    values.iter().sum::<f64>() / values.len() as f64
}

fn of_question<'a>(rows: &'a [Value], name: &'a str) -> impl Iterator<Item = &'a Value> {
    rows.iter().filter(move |row| row["question"] == name)
}

fn is_tired(row: &Value) -> bool {
    row["prompt"].as_str().unwrap().contains("tired")
}

#[test]
fn the_default_advantage_gives_no_credit_for_a_lucky_start_and_needs_no_earlier_period() {
    let scratch = run(SHIFTS, &[], 99);
    let states = scratch.table("r", "states");
    let is_lucky = |row: &&Value| number(&states[number(&row["agent"]) as usize]["fortune"]) > 0.0;
    let lucky_share = |baseline| {
        let best =
            rows(&scratch, Export { top: Some(0.25), baseline, ..Export::new(DatasetFormat::Sft) });
        assert_eq!(best[0]["tick"], 1);
        best.iter().filter(is_lucky).count() as f64 / best.len() as f64
    };
    assert!(lucky_share(Baseline::None) > 0.99);
    assert!((lucky_share(Export::new(DatasetFormat::Sft).baseline) - 0.5).abs() < 0.15);
}

#[test]
fn the_log_gives_each_option_the_gap_that_rollouts_give_it() {
    let scratch = run(SHIFTS, &[], 99);
    let export = Export { discount: 0.0, ..Export::new(DatasetFormat::Grpo) };
    let logged = rows(&scratch, export.clone());
    let played = rows(&scratch, Export { rollouts: Some(2), limit: Some(60), ..export });
    assert!(logged.len() == 2 * 150 * 40 && logged.iter().all(|row| row["rollouts"] == 0));
    for row in &played {
        let estimate = &logged[number(&row["decision"]) as usize];
        let gap = |row: &Value| number(&row["payoffs"][0]) - number(&row["payoffs"][1]);
        let error = number(&estimate["payoff_errors"][0]) + number(&estimate["payoff_errors"][1]);
        assert!((gap(estimate) - gap(row)).abs() < 4.0 * error && error < 0.1, "{estimate} {row}");
    }
    assert!(of_question(&played, "shift").any(is_tired));
}

#[test]
fn pairs_follow_the_situation_and_the_summary_says_how_much_signal_they_hold() {
    let scratch = run(SHIFTS, &[], 99);
    let pairs = rows(&scratch, Export::new(DatasetFormat::Dpo));
    assert_eq!(of_question(&pairs, "shift").count(), 150 * 40);
    assert!(
        of_question(&pairs, "shift")
            .all(|row| row["chosen"] == if is_tired(row) { " rest" } else { " work" })
    );
    assert_eq!(of_question(&pairs, "tune").count(), 0);

    let summary = scratch.json("export r --format dpo --messages --out counted");
    let signal = &summary["signal"];
    assert_eq!([&signal["compared"], &signal["pairs"]], [12_000, 6000]);
    assert!((number(&signal["pairs_by_chance"]) - 0.0455 * 12_000.0).abs() < 1.0);
    let held_out = scratch.rows("counted/test.parquet");
    let works = mean(held_out.iter().map(|row| (row["chosen"][0]["content"] == "work").into()));
    assert!((number(&signal["name_only_accuracy"]) - works).abs() < 1e-9 && works < 0.8);
}

#[test]
fn a_log_that_tells_too_little_is_played_out_within_the_default_limit() {
    let export = Export {
        questions: vec!["tune".into()],
        limit: Some(700),
        ..Export::new(DatasetFormat::Grpo)
    };
    let tunes = rows(&run(SHIFTS, &[("population.size", "20")], 99), export);
    assert!(tunes.len() == 500 && tunes.iter().all(|row| row["rollouts"] == 32));

    let pairs = rows(
        &run(GRADES, &[], 3),
        Export { rewards: vec![("savings".into(), 1.0)], ..Export::new(DatasetFormat::Dpo) },
    );
    assert!(pairs.len() == 24 && pairs.iter().all(|row| row["rollouts"] == 32));
}

#[test]
fn leaving_has_a_price_by_default_unless_the_stay_is_complete() {
    let scratch = run(SHIFTS, &MORTAL, 99);
    let pairs = rows(&scratch, Export::new(DatasetFormat::Dpo));
    assert!(of_question(&pairs, "tune").count() > 1000);
    assert!(of_question(&pairs, "tune").all(|row| row["chosen"] == " whistle"));
    let last_rewards = |scratch: &Scratch| {
        let transitions = rows(scratch, Export::new(DatasetFormat::Transitions));
        mean(transitions.iter().filter(|row| row["done"] == true).map(|row| number(&row["reward"])))
    };
    assert!(last_rewards(&scratch) < -12.0);

    let completed = run(SHIFTS, &[&MORTAL[..], &[("life.completes_when", "true")]].concat(), 99);
    assert_eq!(last_rewards(&completed), 0.0);
}

#[test]
fn a_small_gain_is_not_worth_the_risk_of_losing_a_good_life() {
    let risky = [
        MORTAL[0],
        MORTAL[1],
        ("rewards.income.value", "\"1 + (tune == 'hum')\""),
        ("ticks", "60"),
    ];
    let scratch = run(SHIFTS, &risky, 99);
    let logged = Export { questions: vec!["tune".into()], ..Export::new(DatasetFormat::Grpo) };
    for export in [logged.clone(), Export { rollouts: Some(64), limit: Some(20), ..logged }] {
        let lead = |row: &Value| number(&row["payoffs"][0]) - number(&row["payoffs"][1]);
        assert!(mean(rows(&scratch, export).iter().map(lead)) > 0.0);
    }
}

#[test]
fn a_rare_question_that_matters_is_not_lost_among_trifles() {
    let scratch = run(SHIFTS, &[("choices.shift.every", "40"), ("ticks", "120")], 99);
    let pairs = rows(&scratch, Export { discount: 0.0, ..Export::new(DatasetFormat::Dpo) });
    assert!(of_question(&pairs, "shift").filter(|row| row["rollouts"] == 0).count() > 200);
}

#[test]
fn the_default_limit_on_a_games_rollouts_leaves_the_other_decisions_whole() {
    let nap = "[choices.nap]\nask = 'Nap?'\nlead = 'I'\noptions = { nap.text = 'nap', stay.text = 'stay' }";
    let world = format!("{}{nap}", include_str!("../../worlds/kuhn.toml"));
    let scratch =
        run(&world, &[("mind.kind", "rules"), ("population.size", "40"), ("ticks", "30")], 99);
    let all = rows(&scratch, Export::new(DatasetFormat::Grpo));
    assert_eq!([of_question(&all, "nap").count(), all.len()], [1200, 1700]);
}

#[test]
fn one_who_leaves_between_two_rewards_is_not_selected_for_being_alone() {
    let scratch = run(SHIFTS, &[&MORTAL[..], &[("rewards.income.every", "10")]].concat(), 99);
    let all = rows(
        &scratch,
        Export { top: Some(0.25), exit_reward: Some(-99.0), ..Export::new(DatasetFormat::Kto) },
    );
    let cut_short = all.iter().filter(|row| number(&row["period_end"]) % 10.0 != 0.0);
    assert_eq!(mean(cut_short.map(|row| (row["label"] == true).into())), 0.0);
}

#[test]
fn every_format_can_be_messages_and_then_loads_no_model() {
    let scratch = run(SHIFTS, &[("ticks", "5")], 99);
    for format in DatasetFormat::ALL.into_iter().filter(|&format| format != DatasetFormat::Messages)
    {
        let out = scratch.path(format.name());
        let export = Export { messages: true, ..Export::new(format) };
        export
            .run_with(&[scratch.path("r")], &out, &|_| panic!("a model was loaded"), &Quiet)
            .unwrap();
        let row = &scratch.rows(&format!("{}/train.parquet", format.name()))[0];
        let prompt = &row[if format == DatasetFormat::Transitions { "state" } else { "prompt" }];
        let question = prompt[0]["content"].as_str().unwrap();
        assert!(prompt[0]["role"] == "user" && question.ends_with("one of: work, rest."), "{row}");
    }
    let row = &scratch.rows("sft/train.parquet")[0];
    assert_eq!(row["completion"], json!([{ "role": "assistant", "content": row["choice"] }]));
    assert_eq!(row["messages"], json!([row["prompt"][0], row["completion"][0]]));
    assert!(scratch.rows("transitions/train.parquet").last().unwrap()["next_state"].is_null());
}
