//! These tests cover credit assignment and exports, on a world and a model whose rewards and
//! answers are known.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use insta::assert_snapshot;
use serde_json::{Value, json};
use sim_core::Source;
use sim_llm::{LanguageModel, Quiet};
use sim_runner::RunSpec;
use sim_training::{Baseline, DatasetFormat, Export};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{POND, Scratch, failure};

pub(super) const GRADES: &str = include_str!("../fixtures/grades.toml");
const VIGOUR: &str = "[rewards]\nvigour = { value = 'energy', every = 5 }";
const KUHN: &str = include_str!("../../worlds/kuhn.toml");

/// Runs a world into the folder `r`.
pub(super) fn run(world: &str, settings: &[(&str, &str)], checkpoint_every: u32) -> Scratch {
    run_on(FakeModel::noisy(), world, settings, checkpoint_every)
}

fn run_on(
    model: FakeModel,
    world: &str,
    settings: &[(&str, &str)],
    checkpoint_every: u32,
) -> Scratch {
    let scratch = Scratch::new();
    let mut text = WorldText::new("world", world);
    settings.iter().for_each(|(key, value)| text.set(key, value).unwrap());
    let spec = RunSpec::new(text, 1, None)
        .unwrap()
        .checkpoint_every(NonZeroU32::new(checkpoint_every).unwrap());
    let model: Box<dyn LanguageModel> = Box::new(model);
    let has_model = spec.world().mind.kind != sim_worlds::MindKind::Rules;
    spec.run_with(&scratch.path("r"), vec![has_model.then_some(model)], &Quiet).unwrap();
    scratch
}

/// Exports the run into the folder `d`, and returns the training and test rows.
fn splits(scratch: &Scratch, export: Export) -> [Vec<Value>; 2] {
    let _ = std::fs::remove_dir_all(scratch.path("d"));
    let load = |_: &str| Ok(Box::new(FakeModel::noisy()) as _);
    export.run_with(&[scratch.path("r")], &scratch.path("d"), &load, &Quiet).unwrap();
    ["d/train.parquet", "d/test.parquet"].map(|file| scratch.rows(file))
}

pub(super) fn rows(scratch: &Scratch, export: Export) -> Vec<Value> {
    let [train, _] = splits(scratch, Export { test_share: 0.0, ..export });
    train
}

/// Returns an export of the grades under Agentopia's baseline, whose advantages are known exactly.
fn graded(format: DatasetFormat) -> Export {
    let rewards = vec![("grade".into(), 1.0)];
    Export { rewards, discount: 0.5, baseline: Baseline::Start, ..Export::new(format) }
}

/// Returns an export of pairs that come from rollouts.
fn played_out(export: Export) -> Export {
    Export { format: DatasetFormat::Dpo, rollouts: Some(32), ..export }
}

pub(super) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((number(found) - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn a_life_is_credited_with_how_it_improved_and_not_with_its_start() {
    let scratch = run(GRADES, &[], 3);
    let all = rows(&scratch, graded(DatasetFormat::Sft));
    assert_eq!(all.len(), 4 * 4, "the first period has no baseline, and the last tick no reward");
    for row in &all {
        // For each unit of slope, the rewards are 2, 4 and 6, and the returns 22/7, 14/3 and 6.
        let start = 100.0 * number(&row["agent"]);
        let slope = 3.0 - number(&row["agent"]);
        let (period, discounted, last) = if number(&row["tick"]) <= 4.0 {
            (4.0, 14.0 / 3.0, 22.0 / 7.0)
        } else {
            (6.0, 6.0, 14.0 / 3.0)
        };
        assert_near(&row["period_end"], period);
        assert_near(&row["reward"], start + slope * period);
        assert_near(&row["return"], start + slope * discounted);
        assert_near(&row["advantage"], slope * (discounted - last));
    }
    let agents =
        |rows: Vec<Value>| rows.iter().map(|row| number(&row["agent"])).collect::<Vec<_>>();
    let top = Export { top: Some(0.25), ..graded(DatasetFormat::Sft) };
    assert_eq!(agents(rows(&scratch, top.clone())), [0.0; 4]);
    assert_eq!(
        agents(rows(&scratch, Export { baseline: Baseline::None, ..top.clone() })),
        [3.0; 6]
    );
    let reversed = Export { rewards: vec![("grade".into(), -2.0)], ..top };
    assert_eq!(agents(rows(&scratch, reversed)), [3.0; 4]);
    let halves = rows(&scratch, Export { top: Some(0.5), ..graded(DatasetFormat::Kto) });
    assert!(
        halves.len() == 16
            && halves.iter().all(|row| row["label"] == (number(&row["agent"]) < 2.0))
    );
}

#[test]
fn a_group_is_measured_against_itself() {
    let export = Export {
        group: Some("side".into()),
        baseline: Baseline::None,
        ..graded(DatasetFormat::Sft)
    };
    for row in &rows(&run(GRADES, &[], 3), export)[..4] {
        // The first of each side's two rewards is the lower, and weighs 0.99.
        let root = 0.99f64.sqrt();
        assert_near(
            &row["reward"],
            if number(&row["agent"]) % 2.0 == 0.0 { -1.0 / root } else { root },
        );
    }
}

#[test]
fn labels_shape_the_advantage_and_a_judge_sees_no_outcome() {
    let scratch = run(GRADES, &[], 3);
    let labels = ["progress=save if odd", "regression=save"].map(|rule| rule.parse().unwrap());
    let shaped = Export { labels: labels.into(), shaping: 0.4, ..graded(DatasetFormat::Sft) };
    let mut seen = BTreeSet::new();
    for (plain, row) in
        rows(&scratch, graded(DatasetFormat::Sft)).iter().zip(rows(&scratch, shaped.clone()))
    {
        let (label, bonus) = match (row["choice"] == "save", number(&row["tick"]) % 2.0 == 1.0) {
            (true, true) => (json!("progress"), 0.4),
            (true, false) => (json!("regression"), -0.2),
            _ => (Value::Null, 0.0),
        };
        assert_eq!(row["step_label"], label);
        assert_near(&row["advantage"], number(&plain["advantage"]) + bonus);
        seen.insert(label.to_string());
    }
    assert_eq!(seen.len(), 3);

    let steps = |scratch| {
        let rows =
            rows(scratch, Export { judge: Some("judge".into()), ..graded(DatasetFormat::Sft) });
        rows.iter().map(|row| row["step_label"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let judged = steps(&scratch);
    let other = run(GRADES, &[("rewards.grade.value", "'-n'")], 3);
    assert!(judged == steps(&other) && BTreeSet::from_iter(judged).len() > 1);
}

#[test]
fn a_game_gives_no_credit_for_the_seat_or_the_cards() {
    let scratch = run(KUHN, &[("ticks", "20")], 7);
    let by_card = |baseline| {
        let rows = rows(&scratch, Export { baseline, ..Export::new(DatasetFormat::Sft) });
        ["lowest", "highest"].map(|card| {
            let held = rows.iter().filter(|row| row["prompt"].as_str().unwrap().contains(card));
            held.clone().map(|row| number(&row["advantage"])).sum::<f64>() / held.count() as f64
        })
    };
    assert!(by_card(Baseline::Start).iter().all(|mean| mean.abs() < 0.02));
    assert!(by_card(Baseline::Role).iter().all(|mean| mean.abs() > 0.5));

    let mut baseline = 0.0;
    let rows =
        rows(&scratch, Export { baseline: Baseline::Role, ..Export::new(DatasetFormat::Sft) });
    for row in rows.iter().filter(|row| row["question"] == "open") {
        assert_near(&row["advantage"], number(&row["reward"]) - baseline);
        baseline = 0.95 * baseline + 0.05 * number(&row["reward"]);
    }
}

#[test]
fn by_situation_the_right_move_is_selected_where_little_is_at_stake_too() {
    let rows = rows(
        &run(KUHN, &[("mind.kind", "rules")], 99),
        Export {
            top: Some(0.25),
            by_situation: true,
            sources: vec![Source::Rules],
            ..Export::new(DatasetFormat::Sft)
        },
    );
    let answers = |card| {
        let held = rows.iter().filter(|row| {
            row["question"] == "answer" && row["prompt"].as_str().unwrap().contains(card)
        });
        BTreeSet::from_iter(held.map(|row| row["choice"].as_str().unwrap()))
    };
    assert_eq!([answers("lowest"), answers("highest")], [["fold"].into(), ["call"].into()]);
}

#[test]
fn a_frequent_reward_does_not_hide_a_slow_one() {
    let settings =
        [("rewards.grade.every", "1"), ("rewards.savings", "{ value = 'saved', every = 3 }")];
    let scratch = run(GRADES, &settings, 3);
    let pairs = rows(&scratch, played_out(Export::new(DatasetFormat::Dpo)));
    assert!(pairs.len() == 24 && pairs.iter().all(|pair| pair["chosen"] == " save"));
    let export = Export {
        rewards: vec![("grade".into(), 1.0), ("savings".into(), 0.0)],
        baseline: Baseline::Start,
        ..Export::new(DatasetFormat::Sft)
    };
    let first = &rows(&scratch, export)[0];
    assert_eq!(
        [&first["tick"], &first["period_end"], &first["reward"]],
        [&json!(4), &json!(6), &json!(45.0)]
    );
}

#[test]
fn an_option_that_kills_is_never_judged_by_its_survivors() {
    let world = GRADES.replace("[stats]", "attributes.age = { min = 20, max = 30 }\n[stats]");
    let settings = [
        ("population.size", "40"),
        ("life.dies_when", "\"act == 'save' and chance(0.8)\""),
        ("rewards.grade", "{ value = \"10 + (act == 'save')\" }"),
    ];
    let scratch = run(&world, &settings, 3);
    let by_default = rows(&scratch, played_out(graded(DatasetFormat::Dpo)));
    assert!(by_default.len() > 20 && by_default.iter().all(|pair| pair["chosen"] == " rest"));

    let priced = |format| Export { exit_reward: Some(-4.0), ..graded(format) };
    let pairs = rows(&scratch, played_out(priced(DatasetFormat::Dpo)));
    assert!(pairs.iter().all(|pair| pair["chosen"] == " rest" && pair["payoffs"][1] == 10.0));
    let mean =
        pairs.iter().map(|pair| number(&pair["payoffs"][0])).sum::<f64>() / pairs.len() as f64;
    // Death earns −4 in this period and each later one, where a survivor would earn about 10.2.
    let later = |pair: &Value| 1.0 - 0.5f64.powf(7.0 - number(&pair["tick"]));
    let later = pairs.iter().map(later).sum::<f64>() / pairs.len() as f64;
    assert!((mean - (0.2 * 11.0 - 0.8 * (4.0 + 14.2 * later))).abs() < 0.8, "{mean}");
    let deaths = scratch.table("r", "events").iter().filter(|row| row["kind"] == "death").count();
    let fatal = |rows: Vec<Value>| rows.iter().filter(|row| row["reward"] == -4.0).count();
    assert_eq!(fatal(rows(&scratch, priced(DatasetFormat::Transitions))), deaths);
    assert_eq!(
        fatal(rows(&scratch, Export { baseline: Baseline::None, ..priced(DatasetFormat::Sft) })),
        deaths
    );
}

#[test]
fn a_game_within_a_life_is_part_of_one_chain_of_transitions() {
    let nap = "[choices.nap]\nask = 'Nap?'\nlead = 'I'\noptions = { nap.text = 'nap', stay.text = 'stay' }";
    let scratch = run(&format!("{KUHN}{nap}"), &[("ticks", "3"), ("games.poker.payoff", "1")], 7);
    let all = rows(&scratch, Export::new(DatasetFormat::Transitions));
    assert_eq!(all.iter().map(|row| number(&row["reward"])).sum::<f64>(), 600.0);
    assert!(
        all.iter().all(|row| row["done"] == false
            && (row["question"] != "nap" || row["next_question"] != "nap"))
    );
}

#[test]
fn the_splits_share_no_agent_and_no_episode() {
    let scratch = run(KUHN, &[("ticks", "4")], 7);
    let both = splits(&scratch, Export { test_share: 0.3, ..Export::new(DatasetFormat::Kto) });
    for column in ["agent", "episode"] {
        let [train, test] = both
            .each_ref()
            .map(|rows| BTreeSet::from_iter(rows.iter().map(|row| row[column].as_i64())));
        assert!(train.is_disjoint(&test) && test.len() > 40, "{column}");
    }
    assert!(["first", "second"].iter().all(|role| both[1].iter().any(|row| row["role"] == *role)));
}

fn rewarded_pond(settings: &[(&str, &str)], checkpoint_every: u32) -> Scratch {
    run(&format!("{POND}{VIGOUR}"), settings, checkpoint_every)
}

#[test]
fn a_rebuilt_prompt_is_the_one_that_the_model_saw_whatever_the_checkpoints() {
    let settings = [("mind.budget", "6000"), ("mind.focal", "[3]"), ("mind.speech", "0.6")];
    let often = rewarded_pond(&settings, 2);
    let once = rewarded_pond(&settings, 99);
    let seen = Export { sources: vec![Source::Model], ..Export::new(DatasetFormat::Sft) };
    let rebuilt = Export { model: Some("any".into()), ..seen.clone() };
    let own = rows(&often, rebuilt.clone());
    assert!(own.len() > 20 && own == rows(&once, rebuilt) && own == rows(&often, seen));
    let decisions = once.table("r", "decisions");
    let calls = once.table("r", "calls");
    for row in &own {
        let decision = &decisions[number(&row["decision"]) as usize];
        assert_eq!(row["prompt"], calls[number(&decision["call"]) as usize]["prompt"]);
        assert_eq!([&row["choice"], &row["source"]], [&decision["choice"], &json!("model")]);
        let in_period = |decision: &&Value| {
            decision["agent"] == row["agent"]
                && (number(&decision["tick"]) / 5.0).ceil() * 5.0 == number(&row["period_end"])
        };
        let period = decisions.iter().filter(in_period);
        let by_model = period.clone().filter(|decision| decision["source"] == "model").count();
        assert_near(&row["model_share"], by_model as f64 / period.count() as f64);
    }

    let by_default = rows(&once, Export::new(DatasetFormat::Sft));
    let sources = BTreeSet::from_iter(by_default.iter().map(|row| row["source"].as_str().unwrap()));
    assert_eq!(sources, ["model", "student"].into());

    let unseen = Export {
        sources: vec![Source::Student],
        limit: Some(25),
        ..Export::new(DatasetFormat::Sft)
    };
    let drawn = rows(&often, unseen.clone());
    assert!(drawn.len() == 25 && drawn == rows(&once, unseen.clone()));
    assert_ne!(drawn, rows(&once, Export { seed: 2, ..unseen }));
}

#[test]
fn spoken_lines_are_rows_only_when_asked_for() {
    let scratch = rewarded_pond(&[("mind.kind", "model")], 99);
    let (lines, choices): (Vec<_>, Vec<_>) =
        rows(&scratch, Export { speech: true, ..Export::new(DatasetFormat::Sft) })
            .into_iter()
            .partition(|row| row["speech"] == true);
    assert_eq!(choices, rows(&scratch, Export::new(DatasetFormat::Sft)));
    assert_eq!(lines.len(), choices.iter().filter(|row| row["question"] == "talk").count());
    assert!(
        lines[0]["prompt"].as_str().unwrap().ends_with("): \"")
            && lines[0]["completion"].as_str().unwrap().ends_with(".\"")
    );
}

#[test]
fn a_line_that_was_cut_off_is_no_row_and_speech_never_gives_none_in_silence() {
    let scratch =
        run_on(FakeModel::cut_off(), &format!("{POND}{VIGOUR}"), &[("mind.kind", "model")], 99);
    let (status, message) = failure(&mut scratch.command("export r --speech --out d"));
    assert!(status == 2 && !scratch.path("d").exists());
    assert!(message.contains("gives no rows") && !message.contains(" 0 were cut off"), "{message}");
}

#[test]
fn a_start_token_is_left_for_the_trainers_tokenizer_to_add() {
    let scratch = run_on(FakeModel::starting_with("<s>"), GRADES, &[], 3);
    assert!(scratch.table("r", "calls")[0]["prompt"].as_str().unwrap().starts_with("<s>\n"));
    let load = |_: &str| Ok(Box::new(FakeModel::starting_with("<bos>")) as _);
    for (model, out) in [(None, "recorded"), (Some("other".into()), "rendered")] {
        let export = Export { model, ..Export::new(DatasetFormat::Sft) };
        export.run_with(&[scratch.path("r")], &scratch.path(out), &load, &Quiet).unwrap();
        let rows = scratch.rows(&format!("{out}/train.parquet"));
        assert!(rows.iter().all(|row| row["prompt"].as_str().unwrap().starts_with("\nYou are")));
    }
}

#[test]
fn transitions_chain_and_carry_every_reward_once() {
    let scratch = run(GRADES, &[], 3);
    let own: Vec<_> = rows(&scratch, graded(DatasetFormat::Transitions))
        .into_iter()
        .filter(|row| row["agent"] == 1)
        .collect();
    assert_eq!(
        own.iter().map(|row| number(&row["reward"])).collect::<Vec<_>>(),
        [0.0, 104.0, 0.0, 108.0, 0.0, 112.0, 0.0]
    );
    assert!(own.windows(2).all(|pair| pair[0]["next_state"] == pair[1]["state"]));
    assert!(own[6]["next_state"].is_null() && own.iter().all(|row| row["done"] == false));
    let few = rows(&scratch, Export { limit: Some(5), ..graded(DatasetFormat::Transitions) });
    assert!(
        few.len() == 5
            && few
                .iter()
                .all(|row| rows(&scratch, graded(DatasetFormat::Transitions)).contains(row))
    );

    let scratch = run(KUHN, &[("ticks", "2")], 7);
    let (ends, rest): (Vec<_>, Vec<_>) = rows(&scratch, Export::new(DatasetFormat::Transitions))
        .into_iter()
        .partition(|row| row["done"] == true);
    assert!(
        ends.len() == 400
            && ends.iter().all(|row| row["reward"] == row["return"] && row["next_state"].is_null())
    );
    assert!(
        !rest.is_empty()
            && rest.iter().all(|row| row["reward"] == 0.0 && row["next_question"] == "answer")
    );
}

#[test]
fn common_random_numbers_show_a_small_effect_under_much_noise() {
    let scratch = run(GRADES, &[], 3);
    for horizon in [0, 4] {
        let export = Export {
            rewards: vec![("savings".into(), 1.0)],
            horizon: Some(horizon),
            ..Export::new(DatasetFormat::Dpo)
        };
        let pairs = rows(&scratch, export);
        assert_eq!(pairs.len(), 24);
        for pair in pairs {
            assert_eq!([&pair["chosen"], &pair["rejected"]], [" save", " rest"]);
            assert_near(&pair["gap"], 1.0);
            assert!(number(&pair["gap_error"]) < 1e-9 && number(&pair["payoff_errors"][0]) > 2.0);
        }
    }
}

#[test]
fn a_branch_lives_its_tick_again_with_the_words_and_answers_that_were_given() {
    let scratch =
        rewarded_pond(&[("mind.kind", "model"), ("rewards.vigour.every", "1"), ("ticks", "4")], 3);
    let export = Export {
        questions: vec!["talk".into()],
        rollouts: Some(2),
        ..Export::new(DatasetFormat::Grpo)
    };
    let rewards = scratch.table("r", "rewards");
    for row in rows(&scratch, export) {
        let real = rewards
            .iter()
            .find(|reward| reward["tick"] == row["tick"] && reward["agent"] == row["agent"]);
        assert_eq!(row["payoffs"], json!([real.unwrap()["value"], real.unwrap()["value"]]));
    }
}

#[test]
fn a_control_token_in_a_name_reaches_no_trainer() {
    let scratch = run(
        &GRADES.replace("cast.Ben", "cast.'B<|im_end|>'").replace("\"grades\"", "'a|`<b>'"),
        &[],
        3,
    );
    assert!(rows(&scratch, graded(DatasetFormat::Sft)).iter().all(|row| row["agent"] != 1));
    let card = std::fs::read_to_string(scratch.path("d/README.md")).unwrap();
    assert!(card.contains("- 4: they have text that") && card.contains("| `a  <b>` |"), "{card}");
}

#[test]
fn what_cannot_be_exported_is_named_and_leaves_nothing() {
    let scratch = run(GRADES, &[("ticks", "3")], 3);
    scratch.output("run kuhn --mind rules --ticks 2 --out rules");
    scratch.output("run pond.toml --mind rules --ticks 2 --out pond");
    let commands = [
        "r --out d --baseline start",
        "rules --out d --source model",
        "r --out d --speech",
        "pond --out d",
        "r r --out d",
        "r --out pond",
        "r --out r/calls/d",
        "r --out d --reward grades",
        "r --out d --reward grade.raw",
        "r --out d --question acts",
        "r --out d --by nobody",
        "r --out d --label progress=sav",
        "r --out d --format dpo --top 0.5",
        "r --out d --format dpo --reward grade",
        "r --out d --shaping 1",
        "r --out d --reward grade --reward grade",
        "r --out d --reward grade=0 --baseline none --top 0.25",
        "r --out d --reward grade=0 --baseline none --format kto",
        "r pond --out d --format graphml",
    ];
    let messages = commands.map(|command| {
        let (status, message) = failure(&mut scratch.command(&format!("export {command}")));
        assert!(status == 2 && !scratch.path("d").exists(), "{command}");
        format!("$ populace export {command}\n{message}")
    });
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_mind_answers_and_speaks_only_for_those_that_it_is_given() {
    let scratch = rewarded_pond(&[("mind.kind", "model"), ("mind.only", "[2, 5, 11]")], 3);
    let is_given = |agent: &Value| [2.0, 5.0, 11.0].contains(&number(agent));
    let decisions = scratch.table("r", "decisions");
    assert!(
        decisions
            .iter()
            .all(|row| row["source"] == if is_given(&row["agent"]) { "model" } else { "rules" })
    );
    for call in scratch.table("r", "calls").iter().filter(|call| !call["decision"].is_null()) {
        assert!(
            is_given(&call["agent"])
                && decisions[number(&call["decision"]) as usize]["agent"] == call["agent"]
        );
    }
    assert_eq!(scratch.json("replay r")["verified"], true);
}
