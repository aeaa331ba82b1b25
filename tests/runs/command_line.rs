//! These tests cover what the binary does without a model.

use insta::assert_snapshot;

use crate::fixtures::scratch::{POND, Scratch, failure};

#[test]
fn the_seed_decides_every_world_and_the_threads_do_not() {
    let scratch = Scratch::new();
    for world in sim_worlds::BUILT_IN.iter().map(|(name, _)| *name).chain(["pond.toml"]) {
        let digest = |flags: &str| {
            scratch.json(&format!("run {world} --mind rules --agents 700 --ticks 15 {flags}"))["digest"].clone()
        };
        let one = digest("--threads 1");
        assert_eq!(one, digest("--threads 2"), "{world}");
        assert_eq!(one, digest("--threads 5"), "{world}");
        assert_ne!(one, digest("--seed 2"), "{world}");
    }
}

#[test]
fn tiny_towns_run() {
    let scratch = Scratch::new();
    for agents in [1, 2, 3, 9] {
        let flags = format!("--agents {agents} --ticks 40 --set population.attributes.age.min=18");
        let summary = scratch.json(&format!("run town --mind rules {flags}"));
        assert_eq!(summary["questions"][1]["decisions"], agents * 40);
    }
}

#[test]
fn the_world_saved_with_a_run_repeats_it() {
    let scratch = Scratch::new();
    let first = scratch.json(
        "run town --mind rules --agents 50 --seed 7 --ticks 9 --set network.degree=4 --out a",
    );
    assert_eq!(
        scratch.json("run a/world.toml --seed 7 --ticks 9 --out b")["digest"],
        first["digest"]
    );
    let ties = scratch.table("a", "ties").into_iter().filter(|tie| tie["tick"] == 0).count();
    assert!((200..300).contains(&ties), "four each, and some with kin");
    assert_eq!(scratch.json("check a/world.toml --seed 7")["directed_ties"], ties);
    assert_eq!(scratch.manifest("b")["status"], "complete");
}

#[test]
fn the_last_sample_is_outside_the_digest() {
    let scratch = Scratch::new();
    let run = |every: u32| {
        scratch.json(&format!(
            "run pond.toml --mind rules --ticks 5 --set sample_every={every} --out r{every}"
        ))
    };
    assert_ne!(run(5)["digest"], run(9)["digest"]);
    assert_eq!(scratch.table("r5", "states"), scratch.table("r9", "states"));
}

#[test]
fn a_worlds_name_is_text_and_never_a_path() {
    let summary = Scratch::new().json("run pond.toml --mind rules --set name=../Zoë's-pond");
    assert_eq!(summary["out"], "runs/---Zoë-s-pond-1");
}

#[test]
fn a_run_is_never_overwritten() {
    let scratch = Scratch::new();
    assert_eq!(scratch.json("run pond.toml --mind rules")["out"], "runs/pond-1");
    let before = scratch.manifest("runs/pond-1");
    let (status, message) =
        failure(&mut scratch.command("run pond.toml --seed 2 --out runs/pond-1"));
    assert_eq!((status, scratch.manifest("runs/pond-1")), (2, before));
    assert_snapshot!(message, @"error: runs/pond-1 already exists and is not an empty folder; a run is never overwritten, so choose another --out");
    assert_eq!(scratch.json("run pond.toml --mind rules")["out"], "runs/pond-2");
}

#[test]
fn an_unwritable_folder_fails_before_the_model_is_fetched() {
    let scratch = Scratch::new();
    let (status, message) =
        failure(&mut scratch.command("run town --model none.gguf --out pond.toml/run"));
    assert_eq!(status, 1);
    assert!(message.starts_with("error: cannot write pond.toml/run: "), "{message}");
}

#[test]
fn bad_input_is_named() {
    let scratch = Scratch::new();
    scratch.write("broken.toml", POND.replace("energy < 40", "enrgy < 40"));
    let commands = [
        "run broken.toml --mind rules",
        "check pond.toml --set stats.enrgy.drift=1",
        "run nowhere.toml",
        "check .",
        "check town --set mind.bugdet=5",
        "check town --agents 5 --set mind.focal=[5]",
        "run town --mind model --budget 5",
        "probe town --mind rules --model none.gguf",
        "run town --mind rules --set mind.kind=model",
        "run town --agents 20 --set population.size=10",
        "screen town --people a.csv --set population.file=b.csv",
        "experiment pond.toml",
    ];
    let messages = commands.map(|command| {
        let (status, message) = failure(&mut scratch.command(command));
        assert_eq!(status, 2, "{command}");
        format!("$ populace {command}\n{message}")
    });
    assert_snapshot!(messages.join("\n"));
    assert!(!scratch.path("runs").exists());
}

#[test]
fn a_rule_that_goes_wrong_is_located_and_the_ticks_before_it_are_kept() {
    let scratch = Scratch::new();
    scratch.write("zero.toml", POND.replace("energy -= 10", "energy -= 10 / (4 - tick)"));
    let (status, message) = failure(&mut scratch.command("run zero.toml --mind rules --out r"));
    assert_eq!(status, 2);
    assert_snapshot!(message, @"error: zero.toml:34: division by zero, for agent 1 (Di Moss) at tick 4");
    let manifest = scratch.manifest("r");
    assert_eq!((manifest["status"].as_str(), manifest["tick"].as_u64()), (Some("failed"), Some(3)));
    assert_eq!(scratch.table("r", "metrics").len(), 4);
}

#[test]
fn help_is_as_approved() {
    let scratch = Scratch::new();
    assert_snapshot!(
        scratch.output("--help")
            + &scratch.output("probe --help")
            + &scratch.output("resume --help")
            + &scratch.output("report --help")
            + &scratch.output("survey --help")
    );
}

#[test]
fn runs_that_start_together_get_a_folder_each() {
    let scratch = Scratch::new();
    let start = |seed| {
        let mut command = scratch.command(&format!("run pond.toml --mind rules --seed {seed}"));
        command.stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    let runs: Vec<_> = (0..8).map(start).collect();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert_eq!(std::fs::read_dir(scratch.path("runs")).unwrap().count(), 8);
}

#[test]
#[cfg(all(feature = "llama", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn the_version_names_the_best_vector_instructions_of_this_processor() {
    let version = Scratch::new().output("--version");
    #[cfg(target_arch = "x86_64")]
    let best = if is_x86_feature_detected!("avx512bw") { "AVX-512" } else { "AVX2" };
    #[cfg(not(target_arch = "x86_64"))]
    let best = "NEON";
    assert!(version.contains(&format!("SIMD: {best}")), "{version}");
}

#[test]
fn bash_completes_commands_and_their_values() {
    let script = Scratch::new().output("completions bash");
    let complete = |words: &str, [current, previous]: [&str; 2]| {
        let line = format!(
            "{script}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _populace populace {current} {previous}; echo \"${{COMPREPLY[@]}}\""
        );
        let output = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("populace rep", ["rep", "populace"]), "replay report\n");
    assert_eq!(complete("populace run town --mind r", ["r", "--mind"]), "rules\n");
}
