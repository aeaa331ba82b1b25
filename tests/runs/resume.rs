//! These tests cover checkpoints, and runs that stop and resume. `test_faults.py` covers killed
//! processes and full disks.

use std::fs;
use std::num::NonZeroU32;

use insta::assert_snapshot;
use serde_json::{Value, json};
use sim_core::Source;
use sim_llm::Quiet;
use sim_runner::{Error, Resume, RunSpec, RunSummary};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{POND, Scratch, failure};
use crate::minds::model_and_hybrid::pond;

pub(crate) fn spec(world: WorldText, every: u32) -> RunSpec {
    RunSpec::new(world, 1, Some(2)).unwrap().checkpoint_every(NonZeroU32::new(every).unwrap())
}

pub(crate) fn run(
    scratch: &Scratch,
    out: &str,
    spec: &RunSpec,
    model: FakeModel,
) -> Result<RunSummary, Error> {
    spec.run_with(&scratch.path(out), vec![Some(Box::new(model))], &Quiet)
}

fn resume(
    scratch: &Scratch,
    out: &str,
    model: FakeModel,
    change: impl FnOnce(&mut Resume),
) -> Result<RunSummary, Error> {
    let mut resume = Resume::open(&scratch.path(out))?;
    change(&mut resume);
    resume.run_with(vec![Some(Box::new(model))], &Quiet)
}

/// Returns a summary as JSON, without the fields that differ from one process to another.
pub(crate) fn stable_summary(summary: impl serde::Serialize) -> Value {
    let mut summary = json!(summary);
    summary["out"] = Value::Null;
    summary["seconds"] = Value::Null;
    summary
}

fn is_verified(scratch: &Scratch, run: &str) -> bool {
    scratch.json(&format!("replay {run}"))["verified"] == true
}

#[test]
fn a_run_whose_model_keeps_dying_ends_as_an_unbroken_one() {
    for settings in ["mind.budget=9000 mind.focal=[2]", "mind.kind=model population.size=5"] {
        let scratch = Scratch::new();
        let spec = spec(pond(settings), 6);
        let whole = run(&scratch, "whole", &spec, FakeModel::default()).unwrap();
        let mut outcome = run(&scratch, "r", &spec, FakeModel::dying_after(99));
        let mut ticks = vec![];
        while let Err(error) = outcome {
            let manifest = scratch.manifest("r");
            assert_eq!(error.to_string(), "the model failed: it ran out of memory");
            assert_eq!(
                (&manifest["status"], &manifest["error"]),
                (&json!("failed"), &json!(error.to_string()))
            );
            ticks.push(manifest["tick"].as_u64().unwrap());
            let stuck = ticks.iter().filter(|&tick| Some(tick) == ticks.last()).count();
            outcome = resume(&scratch, "r", FakeModel::dying_after(700 * stuck), |_| ());
        }
        assert!(ticks.iter().any(|tick| *tick > 6 && tick % 6 != 0), "{ticks:?}");
        assert_eq!(stable_summary(outcome.unwrap()), stable_summary(whole));
        assert_eq!(scratch.tables("r"), scratch.tables("whole"));
        assert!(is_verified(&scratch, "r"));
    }
}

#[test]
fn how_often_checkpoints_come_changes_no_row_and_few_are_kept() {
    let scratch = Scratch::new();
    let world = pond("ticks=60 sample_every=7");
    for every in [1, 9, 1000] {
        run(&scratch, &format!("r{every}"), &spec(world.clone(), every), FakeModel::default())
            .unwrap();
    }
    assert_eq!(scratch.tables("r1"), scratch.tables("r1000"));
    assert_eq!(scratch.tables("r9"), scratch.tables("r1000"));
    let kept = fs::read_dir(scratch.path("r1/snapshots")).unwrap().count();
    assert_eq!(
        (kept, scratch.manifest("r1")["snapshots"].as_array().unwrap().len()),
        (sim_data::snapshots_kept(60), kept)
    );
    assert!(kept < 12);
}

#[test]
fn an_extended_run_is_the_longer_run() {
    let scratch = Scratch::new();
    for world in ["town", "contact", "pond.toml"] {
        let start = format!("run {world} --mind rules --agents 60 --set sample_every=7");
        let whole = scratch.json(&format!("{start} --ticks 30 --out whole-{world}"));
        scratch.output(&format!("{start} --ticks 0 --out r-{world}"));
        for tick in [5, 14, 14, 29] {
            assert_eq!(scratch.json(&format!("resume r-{world} --ticks {tick}"))["tick"], tick);
        }
        fs::rename(scratch.path(&format!("r-{world}")), scratch.path(&format!("moved-{world}")))
            .unwrap();
        let moved = format!("moved-{world}");
        let unbroken = format!("whole-{world}");
        assert_eq!(
            stable_summary(scratch.json(&format!("resume {moved} --ticks 30"))),
            stable_summary(&whole)
        );
        assert_eq!(scratch.tables(&moved), scratch.tables(&unbroken));
        assert_eq!(scratch.manifest(&moved)["tables"]["states"]["rows"], 60 * 6);
        assert!(is_verified(&scratch, &moved));

        let before = scratch.manifest(&moved);
        assert_eq!(stable_summary(scratch.json(&format!("resume {moved}"))), stable_summary(whole));
        assert_eq!(scratch.manifest(&moved), before);
    }
}

#[test]
fn an_extended_run_spends_no_more_than_a_new_one_of_its_length() {
    for (settings, grows) in [("mind.budget=10000", false), ("", true)] {
        let scratch = Scratch::new();
        let until = |name, tick| {
            run(&scratch, name, &spec(pond(settings), 500).until(tick), FakeModel::default())
                .unwrap()
        };
        let first = until("r", 2);
        let longer =
            resume(&scratch, "r", FakeModel::default(), |resume| resume.ticks = Some(160)).unwrap();
        assert_eq!(longer.budget, until("new", 160).budget);
        assert!(Some(longer.model_tokens) <= longer.budget);
        assert_eq!(longer.model_tokens > first.model_tokens + 4000, grows);
    }
}

#[test]
fn a_budget_given_for_an_extension_is_all_that_it_spends() {
    let scratch = Scratch::new();
    let first =
        run(&scratch, "r", &spec(pond("mind.budget=4000"), 50).until(2), FakeModel::default());
    let extend = |allow| {
        resume(&scratch, "r", FakeModel::default(), |resume| {
            resume.ticks = Some(60);
            resume.has_own_budget = true;
            resume.allow_changes = allow;
        })
    };
    assert!(extend(false).unwrap_err().to_string().ends_with("add --allow-changes"));
    let longer = extend(true).unwrap();
    let cap = first.unwrap().model_tokens + 4000;
    assert!(longer.budget == Some(cap) && longer.model_tokens <= cap);
}

#[test]
fn what_can_be_made_again_does_not_stop_a_resume_and_a_stray_part_is_named() {
    let scratch = Scratch::new();
    scratch.output("run pond.toml --mind rules --set sample_every=7 --out r");
    let tables = scratch.tables("r");
    for name in ["r/states/part-last.parquet", "r/world.toml"] {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    assert_eq!(
        sim_runner::replay(&scratch.path("r"), None, &Quiet).unwrap().difference.unwrap().tick,
        20
    );
    scratch.output("resume r");
    assert!(scratch.tables("r") == tables && is_verified(&scratch, "r"));

    scratch.write("r/events/mine.parquet", "");
    for command in ["resume r", "resume r --ticks 25 --model moved.gguf"] {
        let stderr = scratch.command(command).output().unwrap().stderr;
        assert!(String::from_utf8(stderr).unwrap().contains("r/events/mine.parquet is no part"));
    }
    assert!(fs::read_to_string(scratch.path("r/world.toml")).unwrap().contains("moved.gguf"));
}

#[test]
fn a_run_of_no_ticks_takes_up_its_model_when_it_goes_on() {
    let scratch = Scratch::new();
    let spec = spec(pond(""), 50);
    let whole = run(&scratch, "whole", &spec, FakeModel::default()).unwrap();
    spec.until(0).run_with(&scratch.path("r"), vec![None], &Quiet).unwrap();
    let resumed =
        resume(&scratch, "r", FakeModel::default(), |resume| resume.ticks = Some(20)).unwrap();
    assert_eq!(stable_summary(resumed), stable_summary(whole));
    assert!(is_verified(&scratch, "r"));
}

#[test]
fn a_damaged_snapshot_is_named_and_an_earlier_one_is_used() {
    let scratch = Scratch::new();
    let whole = scratch.json("run pond.toml --mind rules --ticks 30");
    scratch.output("run pond.toml --mind rules --ticks 20 --checkpoint-every 5 --out r");
    scratch.damage("r/snapshots/tick-000000020.bin");
    fs::remove_file(scratch.path("r/snapshots/tick-000000015.bin")).unwrap();
    let output = scratch.command("resume r --ticks 25").output().unwrap();
    assert_snapshot!(String::from_utf8(output.stderr).unwrap(), @"
    warning: r/snapshots/tick-000000020.bin is damaged or altered: its checksum has changed; trying from tick 15
    warning: r/snapshots/tick-000000015.bin is missing; trying from tick 10
    ");
    fs::remove_dir_all(scratch.path("r/snapshots")).unwrap();
    assert_eq!(stable_summary(scratch.json("resume r --ticks 30")), stable_summary(whole));
}

#[test]
fn a_second_process_cannot_use_a_run() {
    let scratch = Scratch::new();
    scratch.output("run pond.toml --mind rules --out r");
    let held = Resume::open(&scratch.path("r")).unwrap();
    for command in ["resume r --ticks 30", "replay r"] {
        let refusal = (1, "error: another process is using r\n".into());
        assert_eq!(failure(&mut scratch.command(command)), refusal);
    }
    drop(held);
}

#[test]
fn an_edited_world_is_refused_until_it_is_allowed_and_then_recorded() {
    let scratch = Scratch::new();
    scratch.write("zero.toml", POND.replace("energy -= 10", "energy -= 10 / (4 - tick)"));
    failure(&mut scratch.command("run zero.toml --mind rules --out r"));
    scratch.edit("r/world.toml", "# The smallest", "# A comment is no change. The smallest");
    let (_, message) = failure(&mut scratch.command("resume r"));
    assert!(message.contains("r/world.toml:35: division by zero"));

    scratch.edit("r/world.toml", "10 / (4 - tick)", "5");
    let before = scratch.manifest("r");
    let (status, _) = failure(&mut scratch.command("resume r"));
    assert_eq!(status, 2);
    assert_eq!(scratch.manifest("r"), before);
    let summary = scratch.json("resume r --allow-changes --set metrics.one.value=1");
    assert_eq!(
        summary["metrics"][1],
        json!({"name": "one", "first": null, "last": 1.0, "last_tick": 20})
    );
    let leg = &scratch.manifest("r")["legs"][1];
    assert_eq!((&leg["after"], &leg["world"]["file"]), (&json!(3), &json!("world-1.toml")));
    assert_eq!(scratch.json("resume r --ticks 25")["tick"], 25);
    assert!(is_verified(&scratch, "r"));
}

#[test]
fn another_model_is_refused_until_it_is_allowed_and_then_teaches_afresh() {
    let scratch = Scratch::new();
    run(&scratch, "r", &spec(pond(""), 50), FakeModel::default()).unwrap();
    let resume_until = |tick, model, allow, setting: &str| {
        resume(&scratch, "r", model, |resume| {
            resume.ticks = Some(tick);
            resume.allow_changes = allow;
            resume.world.set("mind.model", "moved.gguf").unwrap();
            resume.world.set("mind.speech", setting).unwrap();
        })
    };
    resume_until(25, FakeModel::default(), true, "0.2").unwrap();
    let refusal = resume_until(30, FakeModel::biased(1.0), false, "0.2").unwrap_err();
    assert!(refusal.to_string().starts_with("moved.gguf is not the model that the run has used"));
    resume_until(30, FakeModel::biased(1.0), true, "0.2").unwrap();

    let manifest = scratch.manifest("r");
    let calls = scratch.table("r", "calls");
    assert_eq!(
        (&manifest["legs"][2]["after"], &manifest["model"]["sha256"]),
        (&json!(25), &json!("bias 1"))
    );
    let mut panels: Vec<_> =
        calls.iter().filter(|call| call["purpose"] == "panel").map(|call| &call["tick"]).collect();
    panels.dedup();
    assert_eq!(panels, [1, 26], "the first change keeps its students");
    assert!(calls.iter().enumerate().all(|(number, call)| call["call"] == number));
    assert!(is_verified(&scratch, "r"));
}

#[test]
fn saved_students_answer_another_run_from_its_first_tick() {
    let scratch = Scratch::new();
    run(&scratch, "first", &spec(pond(""), 50), FakeModel::default()).unwrap();
    let with_saved_students =
        |settings| spec(pond(settings), 7).with_students(&scratch.path("first")).unwrap();
    let same = with_saved_students("mind.budget=0 population.size=50");
    let reworded = with_saved_students("setting=Elsewhere.");
    let refusals = [
        run(&scratch, "r", &same, FakeModel::biased(1.0)),
        run(&scratch, "r", &reworded, FakeModel::default()),
    ];
    let refusals = refusals.map(|refusal| refusal.unwrap_err().to_string());
    assert!(
        refusals[0].contains("another model") && refusals[1].contains("words it"),
        "{refusals:?}"
    );

    let summary = run(&scratch, "r", &same, FakeModel::default()).unwrap();
    assert!(
        summary.questions.iter().all(|question| question.sources.keys().eq([&Source::Student]))
    );
    fs::remove_dir_all(scratch.path("first")).unwrap();
    assert!(is_verified(&scratch, "r"));
}

#[test]
fn what_cannot_go_on_is_named() {
    let scratch = Scratch::new();
    for run in ["r", "part", "newer", "cut", "outside", "digest", "seed"] {
        scratch.output(&format!("run pond.toml --mind rules --out {run}"));
    }
    scratch.damage("part/events/part-000001.parquet");
    scratch.edit("newer/manifest.json", "\"format\": 2", "\"format\": 3");
    scratch.write("cut/manifest.json", "{\"format\": 1,");
    scratch.edit("outside/manifest.json", "\"tick-0", "\"../../tick-0");
    scratch.edit("digest/manifest.json", scratch.manifest("r")["digest"].as_str().unwrap(), "0");
    scratch.edit("seed/manifest.json", "\"seed\": 1", "\"seed\": 2");
    let commands = [
        "resume nowhere",
        "resume .",
        "resume r --ticks 5",
        "resume r --ticks 30 --set stats.energy.drift=1",
        "resume r --ticks 30 --set stats.wit.start=1 --allow-changes",
        "resume r --ticks 30 --set population.size=31 --allow-changes",
        "resume part --ticks 30",
        "resume newer",
        "replay cut",
        "resume outside",
        "resume digest --ticks 30",
        "resume seed --ticks 30",
        "run pond.toml --students r",
        "run pond.toml --students pond.toml",
        "run pond.toml --students r --mind rules",
    ];
    let messages = commands.map(|command| {
        let (status, message) = failure(&mut scratch.command(command));
        format!("$ populace {command}\n{message}[{status}]\n")
    });
    assert_snapshot!(messages.join("\n"));
}

#[cfg(unix)]
#[test]
fn a_signal_stops_a_run_with_the_rows_of_a_shorter_one_and_it_goes_on() {
    use std::process::{Command, Stdio};

    for signal in ["INT", "TERM"] {
        let scratch = Scratch::new();
        let mut command = scratch.command("run pond.toml --mind rules --ticks 9999999 --out r");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !scratch.path("r/metrics").exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(130));
        let manifest = scratch.manifest("r");
        assert_eq!(manifest["status"], "interrupted");
        let tick = manifest["tick"].as_u64().unwrap();
        let unbroken = |tick| scratch.json(&format!("run pond.toml --mind rules --ticks {tick}"));
        assert_eq!(unbroken(tick)["digest"], manifest["digest"]);
        assert_eq!(
            stable_summary(scratch.json(&format!("resume r --ticks {}", tick + 9))),
            stable_summary(unbroken(tick + 9))
        );
    }
}
