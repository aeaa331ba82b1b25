//! These tests cover what `plan` forecasts. Its forecast of time is measured in `benchmarks/`
//! instead.

use std::path::Path;

use sim_llm::Quiet;
use sim_runner::RunSpec;
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::Scratch;

fn bytes_in(folder: &Path) -> u64 {
    let size =
        |path: &Path| if path.is_dir() { bytes_in(path) } else { path.metadata().unwrap().len() };
    folder.read_dir().unwrap().map(|entry| size(&entry.unwrap().path())).sum()
}

#[test]
fn questions_tokens_and_disk_are_close_to_a_runs() {
    let cases = [("hybrid", 500, 250, 40_000.0), ("model", 100, 60, 3000.0)];
    for (mind, agents, ticks, size) in cases {
        let mut town = WorldText::read("town").unwrap();
        town.set("mind.kind", mind).unwrap();
        // Children are asked nothing, and so small a trial estimates their share only roughly.
        town.set("population.attributes.age.min", "18").unwrap();
        town.set("population.size", &agents.to_string()).unwrap();
        let scratch = Scratch::new();
        let spec = RunSpec::new(town, 1, Some(2)).unwrap().until(ticks);
        let plan =
            spec.plan_with(vec![Some(Box::new(FakeModel::noisy()))], Some(size), &Quiet).unwrap();
        let run = spec
            .run_with(&scratch.path("r"), vec![Some(Box::new(FakeModel::noisy()))], &Quiet)
            .unwrap();
        let pairs = [
            (
                plan.questions["move"],
                run.questions.iter().find(|question| question.name == "move").unwrap().decisions,
            ),
            (plan.model_tokens, run.model_tokens),
            (plan.disk_bytes, bytes_in(&scratch.path("r"))),
        ];
        for (forecast, real) in pairs {
            assert!((0.7..1.3).contains(&(forecast as f64 / real as f64)), "{mind}: {pairs:?}");
        }
    }
}

#[test]
fn the_smallest_runs_have_a_plan_and_nothing_is_left_behind() {
    let scratch = Scratch::new();
    for (agents, ticks) in [(1, 0), (1, 1), (600, 0), (600, 1), (2, 2), (1, 700)] {
        let mut command = scratch.command(&format!(
            "plan pond.toml --mind rules --agents {agents} --ticks {ticks} --json"
        ));
        let output = command.env("TMPDIR", scratch.path(".")).output().unwrap();
        let plan: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(plan["questions"]["activity"], agents * ticks);
        assert!(plan["seconds"].as_f64() > Some(0.0) && plan["disk_bytes"].as_u64() > Some(0));
    }
    assert_eq!(scratch.path(".").read_dir().unwrap().count(), 1);
}
