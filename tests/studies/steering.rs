//! These tests cover control vectors, in a model and in a run.

use sim_llm::{
    GenerateRequest, LanguageModel, ModelInfo, OutputFormat, Prompt, Quiet, ScoreRequest, Steer,
    control_vector,
};
use sim_runner::RunSpec;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{POND, Scratch, failure};
use crate::minds::model_and_hybrid::pond;
use crate::models::real_model::{MODEL, lock_models, model, prompt};

/// Returns a control vector that points from how a clerk talks to how a pirate talks.
fn vector(model: &mut dyn LanguageModel, layer: usize) -> Vec<u8> {
    let passages = ["Arr, matey, to sea!", "Kindly sign the form."]
        .map(|text| (prompt("Speak.", ""), text.into()));
    let states = model.activations(&passages, layer).unwrap();
    let direction: Vec<f32> = states[0].iter().zip(&states[1]).map(|(a, b)| a - b).collect();
    control_vector(model.info(), layer, &direction).unwrap()
}

#[test]
fn a_vector_touches_only_its_own_prompts_and_at_zero_not_even_those() {
    let _lock = lock_models();
    let mut model = model();
    let [early, late] = [8, 20].map(|layer| vector(&mut model, layer));
    let steered = |vector: &[u8], coefficient| {
        let steer = Steer { name: "same".into(), vector: vector.into(), coefficient };
        Prompt { steering: vec![steer], ..prompt("What will you do?", "I will") }
    };
    let prompts = [
        prompt("What will you do?", "I will"),
        steered(&early, 1.0),
        steered(&late, 1.0),
        steered(&early, 0.0),
    ];
    let mut answers = |order: &[usize]| {
        let prompts = || order.iter().map(|&index| prompts[index].clone());
        let scored: Vec<_> = prompts()
            .map(|prompt| ScoreRequest::new(prompt, vec![" sail".into(), " sign".into()]))
            .collect();
        let line = |prompt| GenerateRequest {
            prompt,
            max_tokens: 6,
            enough_tokens: 6,
            stop: &[],
            format: OutputFormat::FreeText,
            temperature: 1.0,
            seed: 1,
        };
        let lines = model.generate(&prompts().map(line).collect::<Vec<_>>()).unwrap();
        model.score(&scored).unwrap().into_iter().zip(lines).collect::<Vec<_>>()
    };
    let alone: Vec<_> = (0..4).flat_map(|index| answers(&[index])).collect();
    assert_eq!(alone[3], alone[0]);
    let sail = |index: usize| {
        let (scored, _) = &alone[index];
        scored.logprobs[0]
    };
    assert!(sail(1) > sail(0) + 1.0 && sail(2) > sail(0) + 1.0 && sail(1) != sail(2), "{alone:?}");
    for order in [[2, 1, 0, 3], [1, 3, 2, 0]] {
        assert_eq!(answers(&order), order.map(|index| alone[index].clone()));
    }
}

#[test]
fn a_steered_run_resumes_and_replays_exactly_without_its_first_files() {
    let _lock = lock_models();
    let scratch = Scratch::new();
    scratch.write("sea.gguf", vector(&mut model(), 15));
    let steering =
        "[steering.sailor]\nwhen = \"trade == 'fisher'\"\nvector = 'sea.gguf'\ncoefficient = 0.7";
    scratch.write("pond.toml", format!("{POND}\n{steering}"));
    let run = |flags: &str| {
        scratch.json(&format!("run pond.toml --model {MODEL} --agents 10 {flags}"))["digest"]
            .clone()
    };
    let alone = "--mind model --ticks 1 --set mind.calibrate=false --set mind.speech=0";
    run(&format!("{alone} --out pushed"));
    run(&format!("{alone} --set steering.sailor.coefficient=0 --out zero"));
    run(&format!("{alone} --set steering.sailor.when=false --out none"));
    let [pushed, zero, none] =
        ["pushed", "zero", "none"].map(|run| scratch.table(run, "decisions"));
    assert!(zero.iter().map(|row| &row["probs"]).eq(none.iter().map(|row| &row["probs"])));
    let agents = scratch.table("pushed", "agents");
    for ((pushed, none), agent) in pushed.iter().zip(&none).zip(&agents) {
        let gap = (pushed["probs"][0].as_f64().unwrap() - none["probs"][0].as_f64().unwrap()).abs();
        let is_fisher = agent["trade"] == "fisher";
        assert_eq!(
            (pushed["cues"][0] == "sailor", gap > 0.08),
            (is_fisher, is_fisher),
            "{pushed} {none}"
        );
    }

    let whole = run("--mind model --ticks 2 --out whole");
    run("--mind model --ticks 1 --out half");
    run("--ticks 3 --budget 1200 --out taught");
    std::fs::remove_file(scratch.path("sea.gguf")).unwrap();
    assert_eq!(scratch.json("resume half --ticks 2")["digest"], whole);
    let taught = scratch.manifest("taught")["digest"].clone();
    assert_eq!(scratch.json("fork taught --at 1 --out again")["digest"], taught);
    for run in ["half", "again"] {
        assert_eq!(scratch.json(&format!("replay {run}"))["verified"], true);
    }
}

#[test]
fn a_file_that_cannot_steer_the_model_is_refused_before_a_run_begins() {
    let _lock = lock_models();
    let scratch = Scratch::new();
    let mut model = model();
    let good = vector(&mut model, 15);
    let info = model.info();
    scratch.write("pond.toml", format!("{POND}\n[steering.sailor]\nvector = 'v.gguf'"));
    for (bytes, cause) in [
        (b"direction".to_vec(), "not a GGUF file"),
        (good[..40].into(), "cannot steer with the vector of `sailor`"),
        (good[..good.len() / 2].into(), "cut short"),
        (control_vector(info, 0, &[1.0; 576]).unwrap(), "no control vector"),
        (control_vector(info, 3, &[f32::NAN; 576]).unwrap(), "not numbers"),
        (control_vector(info, 3, &[1.0; 960]).unwrap(), "another model"),
        (control_vector(info, 30, &[1.0; 576]).unwrap(), "another model"),
    ] {
        scratch.write("v.gguf", bytes);
        let (code, message) =
            failure(&mut scratch.command(&format!("run pond.toml --model {MODEL} --out r")));
        assert!(code == 2 && message.contains(cause) && !scratch.path("r").exists(), "{message}");
    }
}

#[test]
fn a_vector_from_other_weights_of_the_same_shape_gets_one_warning() {
    let _lock = lock_models();
    let scratch = Scratch::new();
    let own = model().info().clone();
    let other = ModelInfo { sha256: "0".repeat(64), ..own.clone() };
    let [own, other] = [own, other].map(|info| control_vector(&info, 3, &[0.1; 576]).unwrap());
    let mut nameless = other.clone();
    let key = nameless.windows(9).position(|bytes| bytes == b"populace.").unwrap();
    nameless[key] = b'q';
    scratch.write("pond.toml", format!("{POND}\n[steering.sailor]\nvector = 'v.gguf'"));
    scratch.write("e.toml", "format = 1\nworld = 'pond.toml'\nseeds = 2\nticks = 1\narms.one = {}\narms.two.steering.sailor.when = false\n[set]\npopulation.size = 6\nmind = { kind = 'model', calibrate = false, speech = 0 }");
    let run = "run pond.toml --mind model --agents 6 --ticks 1 --set mind.calibrate=false --set mind.speech=0";
    scratch.write("v.gguf", &other);
    let rules_output =
        scratch.command("run pond.toml --mind rules --agents 6 --ticks 1 --out ruled").output();
    assert!(rules_output.unwrap().status.success());
    let probe = "probe pond.toml --sample 8 --set mind.calibrate=false";
    for (bytes, line, warnings) in [
        (&own, run, 0),
        (&nameless, run, 0),
        (&other, run, 1),
        (&other, probe, 1),
        (&other, "experiment e.toml", 1),
        (&other, "interview ruled 0 --ask Hi", 1),
    ] {
        scratch.write("v.gguf", bytes);
        let output = scratch.command(&format!("{line} --model {MODEL}")).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        let found =
            log.matches("warning: the vector of `sailor` was found in another model").count();
        assert!(!output.stdout.is_empty() && found == warnings, "{line}: {log}");
    }
}

#[test]
fn calibration_keeps_steering_whole_and_the_unsteered_as_they_were_and_the_student_learns_it() {
    let scratch = Scratch::new();
    scratch.write("v.gguf", control_vector(&Default::default(), 1, &[1.0]).unwrap());
    // Each run returns the log-odds of rest in each decision, and whether the decision was steered.
    let run = |name: &str, mind: &str, when: Option<&str>| {
        let mut world = pond(&format!("{mind} mind.speech=0"));
        if let Some(when) = when {
            world
                .set_text("steering.idler.vector", &scratch.path("v.gguf").to_string_lossy())
                .unwrap();
            world.set_text("steering.idler.when", when).unwrap();
        }
        let model = FakeModel::default().acting(|prompt, option| {
            f32::from(option == "rest")
                * (2.0 * prompt.steering.len() as f32 + f32::from(prompt.begun.contains("bold")))
        });
        let spec = RunSpec::new(world, 1, Some(1)).unwrap().until(1);
        spec.run_with(&scratch.path(name), vec![Some(Box::new(model))], &Quiet).unwrap();
        let rows = scratch
            .table(name, "decisions")
            .into_iter()
            .filter(|row| row["question"] == "activity");
        let odds = |probs: &serde_json::Value| {
            (probs[1].as_f64().unwrap() / probs[0].as_f64().unwrap()).ln()
        };
        rows.map(|row| (odds(&row["probs"]), row["cues"][0] == "idler")).collect::<Vec<_>>()
    };
    let plain = run("plain", "mind.kind=model", None);
    for (name, mind, when, error) in [
        ("some", "mind.kind=model", "trade == 'fisher'", 1e-5),
        ("all", "mind.kind=model", "true", 1e-5),
        ("taught", "mind.budget=6000", "trade == 'fisher'", 0.3),
    ] {
        let steered = run(name, mind, Some(when));
        assert!(steered.iter().any(|&(_, is_steered)| is_steered));
        for ((odds, is_steered), (before, _)) in steered.into_iter().zip(&plain) {
            assert!((odds - before - 2.0 * f64::from(is_steered)).abs() < error, "{name}");
        }
    }
}
