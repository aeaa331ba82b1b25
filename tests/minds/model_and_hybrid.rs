//! These tests cover the `model` and `hybrid` minds, on a model whose answers are known.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_core::Source;
use sim_llm::Quiet;
use sim_runner::{Error, RunSpec, RunSummary};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{POND, Scratch};

/// Returns the pond world with `settings`, which are `key=value` pairs separated by spaces.
pub(crate) fn pond(settings: &str) -> WorldText {
    let mut text = WorldText::new("pond", POND);
    for (key, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
        text.set(key, value).unwrap();
    }
    text
}

pub(crate) fn try_spec(spec: RunSpec, model: FakeModel) -> (Scratch, Result<RunSummary, Error>) {
    let scratch = Scratch::new();
    let result = spec.run_with(&scratch.path("r"), vec![Some(Box::new(model))], &Quiet);
    (scratch, result)
}

pub(crate) fn try_run(text: WorldText, model: FakeModel) -> (Scratch, Result<RunSummary, Error>) {
    try_spec(RunSpec::new(text, 1, Some(2)).unwrap(), model)
}

fn run_until(tick: u32, settings: &str) -> RunSummary {
    let spec = RunSpec::new(pond(settings), 1, Some(2)).unwrap().until(tick);
    let (_, result) = try_spec(spec, FakeModel::default());
    result.unwrap()
}

fn run(settings: &str) -> (Scratch, RunSummary) {
    let (scratch, result) = try_run(pond(settings), FakeModel::default());
    (scratch, result.unwrap())
}

fn summary_of(settings: &str) -> RunSummary {
    let (_, summary) = run(settings);
    summary
}

/// Returns the rows of a table whose `column` holds `value`.
fn rows(scratch: &Scratch, table: &str, column: &str, value: &str) -> Vec<Value> {
    scratch.table("r", table).into_iter().filter(|row| row[column] == value).collect()
}

/// Returns the log-odds of rest against swim in each `activity` decision.
pub(crate) fn rest_odds(scratch: &Scratch) -> Vec<f64> {
    let odds =
        |row: Value| (row["probs"][1].as_f64().unwrap() / row["probs"][0].as_f64().unwrap()).ln();
    rows(scratch, "decisions", "question", "activity").into_iter().map(odds).collect()
}

fn logprob_gap(call: &Value) -> f64 {
    call["logprobs"][1].as_f64().unwrap() - call["logprobs"][0].as_f64().unwrap()
}

#[test]
fn probabilities_follow_the_calibration_formula() {
    let (scratch, summary) = run("mind.kind=model choices.activity.temperature=2");
    let calls = rows(&scratch, "calls", "question", "activity");
    let (panel, choices) = calls.split_at(4);
    assert!(panel.iter().all(|call| call["purpose"] == "panel"));
    assert_eq!(choices.len(), 600);
    let shifts = choices.iter().zip(rest_odds(&scratch));
    let shifts: Vec<f64> = shifts.map(|(call, odds)| odds - logprob_gap(call) / 2.0).collect();
    assert!(shifts.iter().all(|shift| (shift - shifts[0]).abs() < 1e-4));
    // Rest has a base rate of one in four, which is its mean probability on the panel.
    let rest = |call: &Value| 1.0 / (1.0 + (-logprob_gap(call) / 2.0 - shifts[0]).exp());
    assert!((panel.iter().map(rest).sum::<f64>() / 4.0 - 0.25).abs() < 1e-4);
    let raw = |call: &Value| 1.0 / (1.0 + (-logprob_gap(call)).exp());
    let moved = panel.iter().map(|call| (raw(call) - rest(call)).abs()).sum::<f64>() / 4.0;
    assert!((summary.calibration["activity"] - moved).abs() < 1e-4 && moved > 0.1);
}

#[test]
fn calibration_removes_a_taste_for_a_wording_unless_it_is_off() {
    let shift = |settings: &str| {
        let first = |bias| {
            let (scratch, _) = try_run(pond(settings), FakeModel::biased(bias));
            rest_odds(&scratch)[0]
        };
        first(3.0) - first(0.0)
    };
    assert!(shift("mind.kind=model ticks=1").abs() < 1e-4);
    assert!((shift("mind.kind=model ticks=1 mind.calibrate=false") - 3.0).abs() < 1e-4);
}

#[test]
fn a_shock_to_everyone_is_not_calibrated_away() {
    let (scratch, _) =
        run("mind.kind=model ticks=2 cues.tired.when=tick==2 choices.activity.recall=0");
    let odds = rest_odds(&scratch);
    assert!(
        odds[..30]
            .iter()
            .zip(&odds[30..])
            .all(|(before, after)| (after - before - 2.0).abs() < 1e-4)
    );
}

#[test]
fn a_short_world_is_calibrated_on_its_own_ticks() {
    // After its end everyone would be tired, and then its rules would divide by zero.
    let (scratch, _) = run(
        "mind.kind=model cues.tired.when=tick>20 stats.energy.drift=1/(30-tick) mind.panel=16 choices.activity.recall=0",
    );
    let odds = rest_odds(&scratch);
    let mean = odds.iter().sum::<f64>() / odds.len() as f64;
    assert!((mean + 3f64.ln()).abs() < 0.3, "{mean}");
}

#[test]
fn a_question_that_the_pilot_run_never_meets_is_taught_and_audited() {
    for mind in ["mind.kind=hybrid", "mind.kind=model"] {
        let summary = run_until(24, &format!("{mind} encounters.visit.seek.when=tick>20"));
        let talk = &summary.questions[2];
        assert!(talk.decisions > 0 && !talk.sources.contains_key(&Source::Rules), "{talk:?}");
        assert_eq!(talk.audits > 0, mind.ends_with("hybrid"));
    }
}

#[test]
fn the_default_budget_teaches_and_audits_every_question_of_the_town() {
    let mut town = WorldText::read("town").unwrap();
    town.set("population.size", "300").unwrap();
    let finds_help = |prompt: &sim_llm::Prompt, option: &str| {
        f32::from(option == "help" && prompt.begun.contains("Action: Line")) * 9.0 - 20.0
    };
    let (_, summary) = try_run(town, FakeModel::default().acting(finds_help));
    // Nobody chooses in a story or for its referee.
    let is_choice = |name: &str| !["deed", "deed_referee"].contains(&name);
    for question in summary.unwrap().questions.iter().filter(|question| is_choice(&question.name)) {
        let is_taught = !question.sources.contains_key(&Source::Rules);
        assert!(question.decisions > 0 && is_taught && question.audits > 0, "{question:?}");
    }
}

#[test]
fn a_budget_too_small_for_speech_is_named() {
    assert!(summary_of("mind.budget=700").warnings.join("").contains("no conversation was voiced"));
}

#[test]
fn the_rules_weights_play_no_part_once_the_student_is_taught() {
    let digest =
        |weight: u32| summary_of(&format!("choices.activity.options.rest.weight={weight}")).digest;
    assert_eq!(digest(1), digest(50));
}

#[test]
fn no_budget_is_ever_exceeded_and_a_fair_one_is_used() {
    for budget in [0, 1, 90, 300, 777, 2500, 9000] {
        for focal in ["[]", "[2]"] {
            let (_, summary) = run(&format!("mind.budget={budget} mind.focal={focal}"));
            assert!(summary.model_tokens <= budget, "{budget}: {}", summary.model_tokens);
            assert!(
                budget < 2500 || summary.model_tokens * 10 >= budget * 7,
                "{budget}: {}",
                summary.model_tokens
            );
        }
    }
}

#[test]
fn a_run_that_is_too_short_to_make_up_for_an_overdraft_keeps_to_the_budget() {
    for budget in (20..400).step_by(20) {
        for shares in
            ["mind.speech=0.9", "mind.speech=0 mind.frozen=true", "mind.focal=[0,1,2,3,4,5,6,7]"]
        {
            let spent = summary_of(&format!("ticks=1 mind.budget={budget} {shares}")).model_tokens;
            assert!(spent <= budget, "{budget}, {shares}: {spent}");
        }
    }
}

#[test]
fn an_untaught_question_goes_to_the_rules_with_a_warning() {
    let (_, summary) = run("mind.budget=100 mind.speech=0.9");
    let [activity, seek, talk] = summary.questions.as_slice() else { panic!() };
    assert_eq!(activity.sources.get(&Source::Rules), None, "the commonest is taught first");
    assert_eq!(talk.sources[&Source::Rules], talk.decisions);
    assert_eq!(seek.sources[&Source::Rules], seek.decisions);
    assert!(
        summary
            .warnings
            .iter()
            .any(|warning| warning.contains("rules answered") && warning.contains("`talk`"))
    );
}

#[test]
fn a_rare_question_starves_no_common_one() {
    let feast = r#"choices.feast={every=10,when="chance(0.3)",ask="Eat?",lead="I",options={eat.text="eat",fast.text="fast"}}"#;
    let summary = summary_of(&format!("ticks=100 mind.budget=220 mind.speech=0 {feast}"));
    for question in &summary.questions {
        let by_rules = question.sources.contains_key(&Source::Rules);
        assert_eq!(by_rules, question.name == "feast", "{question:?}");
    }
    let warnings = summary.warnings.join("\n");
    assert!(warnings.contains("`feast` decisions, while the student was untaught"), "{warnings}");
}

#[test]
fn the_summary_warns_of_a_badly_tuned_world_and_not_of_a_healthy_one() {
    let warnings = |settings: &str, model| {
        let (_, result) = try_run(pond(&format!("mind.kind=model {settings}")), model);
        result.unwrap().warnings
    };
    let healthy = "stats.energy.drift=0.5*(50-energy)";
    assert_eq!(warnings(healthy, FakeModel::default()), [""; 0]);
    assert_eq!(
        warnings("stats.energy.drift=100", FakeModel::default()),
        ["`energy` is stuck near its maximum in 100% of the samples"]
    );
    assert_eq!(
        warnings(&format!("{healthy} mind.calibrate=false"), FakeModel::biased(-20.0)),
        ["nobody picked `rest` in `activity`, in 600 chances"]
    );
    let rare = format!("{healthy} choices.activity.options.rest.base=0.000001");
    assert_eq!(warnings(&rare, FakeModel::default()), [""; 0]);
    let [warning] = warnings(healthy, FakeModel::saying("Hello.")).try_into().unwrap();
    assert!(warning.starts_with("speech is repetitive"), "{warning}");
}

#[test]
fn a_story_that_is_not_told_is_logged_and_the_summary_says_why() {
    let story = r#"stories.omen={narrator=true,every=5,ask="Tell.",lead=""}"#;
    for (settings, why) in
        [("mind.kind=rules", "need a model"), ("mind.budget=300", "or mind.speech")]
    {
        let (scratch, summary) = run(&format!("{story} {settings}"));
        let stories = rows(&scratch, "utterances", "question", "omen");
        assert!(stories.len() == 4 && stories.iter().all(|story| story["text"].is_null()));
        let explains = |warning: &String| {
            warning.starts_with("4 of the 4 `omen` stories") && warning.ends_with(why)
        };
        assert!(summary.warnings.iter().any(explains), "{:?}", summary.warnings);
    }
}

#[test]
fn the_summary_quotes_the_latest_talk_beside_the_latest_diaries() {
    let diary = "choices.activity.scene=Write. choices.activity.options.swim.direction=glad \
        choices.activity.options.rest.direction=weary encounters.visit.seek.when=tick<3";
    let (_, summary) = run(&format!("mind.kind=model ticks=4 {diary}"));
    let quoted: Vec<_> =
        summary.dialogues.iter().map(|dialogue| (dialogue.tick, dialogue.turns.len())).collect();
    assert_eq!(quoted, [(2, 2), (2, 2), (4, 1), (4, 1)]);
}

#[test]
fn the_student_learns_cues_attributes_and_memories() {
    let activity = run_until(20, "ticks=120 mind.budget=12000").questions.remove(0);
    assert!(activity.audits > 30 && activity.sources[&Source::Student] > 400);
    assert!(
        activity.student_error.unwrap() < 0.01 && activity.average_error.unwrap() > 0.1,
        "{activity:?}"
    );
}

#[test]
fn a_cue_that_the_pilot_run_never_shows_is_taught_beforehand() {
    let (scratch, _) = run("ticks=170 mind.budget=60000 cues.tired.when=tick>130 mind.frozen=true");
    let audits = rows(&scratch, "calls", "purpose", "audit");
    let tired = audits.iter().filter(|call| call["prompt"].as_str().unwrap().contains("exhausted"));
    let errors: Vec<f64> = tired.map(|call| call["student_error"].as_f64().unwrap()).collect();
    assert!(errors.len() > 20 && errors.iter().all(|&error| error < 0.1), "{errors:?}");
}

#[test]
fn a_frozen_students_audits_only_measure() {
    let distinct_answers = |settings: &str| {
        let text = pond(&format!("mind.budget=9000 choices.activity.recall=0 {settings}"));
        let (scratch, summary) = try_run(text, FakeModel::noisy());
        assert!(summary.unwrap().questions[0].audits > 20);
        rest_odds(&scratch).into_iter().map(f64::to_bits).collect::<BTreeSet<_>>().len()
    };
    // There are two trades and two cues.
    assert!(distinct_answers("mind.frozen=true") == 8 && distinct_answers("") > 40);
}

#[test]
fn an_audit_is_measured_before_it_is_learned() {
    let (scratch, _) =
        run("population.size=600 ticks=30 mind.budget=3000 choices.activity.recall=0");
    let decisions = scratch.table("r", "decisions");
    let agents = scratch.table("r", "agents");
    let calls = rows(&scratch, "calls", "question", "activity");
    let is_first =
        |call: &&Value| calls.iter().find(|other| other["tick"] == call["tick"]) == Some(call);
    let is_late_audit =
        |call: &&Value| call["purpose"] == "audit" && call["tick"].as_u64() > Some(20);
    let audit = calls.iter().filter(is_first).find(is_late_audit).unwrap();
    let audited = &decisions[audit["decision"].as_u64().unwrap() as usize];
    let trade = |row: &Value| &agents[row["agent"].as_u64().unwrap() as usize]["trade"];
    // The student answers the rest of a round after it has learned from that round's audits.
    let students_answer = |tick: u64| {
        let is_alike = |row: &&Value| {
            ["question", "cues"].iter().all(|key| row[key] == audited[key])
                && (row["tick"] == tick && row["source"] == "student")
                && trade(row) == trade(audited)
        };
        &decisions.iter().find(is_alike).unwrap()["probs"]
    };
    let tick = audit["tick"].as_u64().unwrap();
    assert_eq!(students_answer(tick - 1), &audit["student_probs"]);
    assert_ne!(students_answer(tick), &audit["student_probs"]);
}

#[test]
fn a_prompt_is_scored_once() {
    let (scratch, _) = run("mind.kind=model mind.speech=0");
    let mut scores = BTreeMap::new();
    let calls = scratch.table("r", "calls");
    for call in &calls {
        match scores.insert(call["prompt"].as_str(), &call["logprobs"]) {
            Some(earlier) => assert_eq!((earlier, &call["tokens"]), (&call["logprobs"], &0.into())),
            None => assert_ne!(call["tokens"], 0),
        }
    }
    assert!(scores.len() * 4 < calls.len() * 3, "{} of {}", scores.len(), calls.len());
}

#[test]
fn audits_reach_every_turn_and_agent_alike() {
    let (scratch, _) = run("ticks=300 mind.budget=60000 mind.speech=0");
    let turns = scratch.table("r", "utterances");
    let audits = rows(&scratch, "calls", "question", "talk")
        .into_iter()
        .filter(|call| call["purpose"] == "audit");
    let audited: Vec<&Value> = audits
        .map(|call| turns.iter().find(|turn| turn["decision"] == call["decision"]).unwrap())
        .collect();
    let share = |predicate: fn(&Value) -> bool| {
        audited.iter().filter(|turn| predicate(turn)).count() as f64 / audited.len() as f64
    };
    assert!(audited.len() > 500);
    assert!((share(|turn| turn["turn"] == 0) - 0.5).abs() < 0.06);
    assert!((share(|turn| turn["speaker"].as_u64() < Some(15)) - 0.5).abs() < 0.06);
}

#[test]
fn the_model_answers_focal_agents_or_the_summary_says_not() {
    let (scratch, summary) = run("mind.focal=[7] mind.budget=12000");
    let decisions = scratch.table("r", "decisions");
    assert!(decisions.iter().filter(|row| row["agent"] == 7).all(|row| row["source"] == "model"));
    assert!(summary.warnings.iter().all(|warning| !warning.contains("focal")));
    assert!(
        summary_of("mind.focal=[7] mind.budget=900")
            .warnings
            .iter()
            .any(|warning| warning.contains("focal"))
    );
}

#[test]
fn voiced_lines_reach_memories_and_later_prompts() {
    let (scratch, summary) = run("mind.kind=model ticks=3");
    assert_eq!(summary.voiced_turns, summary.turns);
    let calls = scratch.table("r", "calls");
    let prompts_with = |text: &Value, question: &str| {
        let has = |call: &&Value| {
            call["question"] == question
                && call["prompt"].as_str().unwrap().contains(text.as_str().unwrap())
        };
        calls.iter().filter(has).map(|call| call["agent"].clone()).collect::<Vec<_>>()
    };
    for opening in scratch.table("r", "utterances").iter().filter(|turn| turn["turn"] == 0) {
        assert_eq!(prompts_with(&opening["text"], "talk"), [opening["listener"].clone()]);
    }
    let memories = scratch.table("r", "memories");
    let memory = memories.iter().rfind(|memory| memory["tick"] == 1).unwrap();
    assert_eq!(prompts_with(&memory["quote"], "activity")[0], memory["agent"]);
}

#[test]
fn a_prompt_has_its_own_agents_memories_and_nobody_elses() {
    let mut text =
        pond("mind.kind=model encounters.visit.seek.recall=9 conversations.talk.recall=9");
    text.set("memory.kinds.stole", "{ text = 'You robbed {other.name}.', importance = 1 }")
        .unwrap();
    let theft = r#"["remember('stole') if trade == 'weaver'"]"#;
    text.set("conversations.talk.options.joke.effects", theft).unwrap();
    let (scratch, _) = try_run(text, FakeModel::default());
    let agents = scratch.table("r", "agents");
    let mut seen = BTreeSet::new();
    for call in &scratch.table("r", "calls") {
        let (Some(agent), Some(question)) = (call["agent"].as_u64(), call["question"].as_str())
        else {
            continue;
        };
        let recalls = call["prompt"].as_str().unwrap().contains("You robbed");
        let is_thief = agents[agent as usize]["trade"] == "weaver";
        assert!(is_thief || !recalls, "{call}");
        seen.extend(recalls.then(|| question.to_owned()));
    }
    assert_eq!(seen, ["activity", "seek", "talk"].map(String::from).into());
}

#[test]
fn the_chat_form_lists_the_options_and_begins_no_answer() {
    let (scratch, _) = run("mind.kind=model ticks=1 mind.form=chat");
    let prompt = scratch.table("r", "calls")[0]["prompt"].clone();
    assert!(
        prompt
            .as_str()
            .unwrap()
            .ends_with("What will you do? Answer with just one of: swim, rest.\n"),
        "{prompt}"
    );
}

#[test]
fn a_dead_model_stops_the_run_and_decides_nothing() {
    let (scratch, result) = try_run(pond("mind.kind=model"), FakeModel::dying_after(9000));
    assert_eq!(result.unwrap_err().to_string(), "the model failed: it ran out of memory");
    let manifest = scratch.manifest("r");
    assert_eq!(
        (&manifest["status"], &manifest["error"]),
        (&"failed".into(), &"the model failed: it ran out of memory".into())
    );
    assert!(manifest["tick"].as_u64() > Some(0));
    let shorter = run_until(manifest["tick"].as_u64().unwrap() as u32, "mind.kind=model");
    assert_eq!(manifest["digest"], shorter.digest.to_string());
}

#[test]
fn the_probe_reports_the_models_shift_and_fails_the_wrong_way() {
    let report = sim_studies::probe_with(
        &RunSpec::new(pond(""), 1, None).unwrap(),
        8,
        Box::new(FakeModel::default()),
        &Quiet,
    )
    .unwrap();
    let found: Vec<_> =
        report.expectations.iter().map(|result| (result.shift, result.passed)).collect();
    assert_eq!((found, report.passed, report.total), (vec![(2.0, true), (-1.0, false)], 1, 2));
}
