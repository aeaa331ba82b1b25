//! These tests cover the commands that an author uses, and runs that read people or ties from
//! files.

use std::fs;

use insta::assert_snapshot;
use sim_runner::RunSpec;
use sim_worlds::{BUILT_IN, WorldText};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};

const PEOPLE: &str =
    "name,age,persona\nAda Moss,30,You keep bees.\nBen Reed,41,\nCy Hart,52,You sail.\n";

#[test]
fn new_worlds_and_built_in_ones_run_without_a_warning() {
    let scratch = Scratch::new();
    scratch.output("new Zoë\"s");
    scratch.output("new deep/er --from pond.toml");
    scratch.output("new mine.toml --from town");
    let made = ["Zoë\"s.toml", "deep/er.toml", "mine.toml"];
    for world in made.into_iter().chain(BUILT_IN.map(|(name, _)| name)) {
        // Nobody is asked about a vaccine until there is one.
        let ticks = if world == "epidemic" { 14 } else { 3 };
        let checked = scratch.json(&format!("check {world} --ticks {ticks}"));
        assert_eq!(
            (&checked["warnings"], &checked["ticks_tried"]),
            (&serde_json::json!([]), &ticks.into()),
            "{world}"
        );
    }
    assert_eq!(scratch.json("check Zoë\"s.toml")["world"], "Zoë\"s");
    assert_eq!(
        fs::read_to_string(scratch.path("deep/world.schema.json")).unwrap(),
        scratch.output("schema")
    );
    let before = fs::read(scratch.path("pond.toml")).unwrap();
    let (status, _) = failure(&mut scratch.command("new pond"));
    assert_eq!(status, 2);
    assert_eq!(fs::read(scratch.path("pond.toml")).unwrap(), before);
}

#[test]
fn check_meets_a_fault_of_the_first_ticks() {
    let command = "check pond.toml --set metrics.m.value=1/(3-tick)";
    let (status, message) = failure(&mut Scratch::new().command(command));
    assert!(
        status == 2 && message.contains("division by zero") && message.ends_with("at tick 3\n"),
        "{message}"
    );
}

#[test]
fn the_prompt_that_check_shows_is_the_one_that_the_model_gets() {
    let scratch = Scratch::new();
    scratch.write("people.csv", PEOPLE);
    let shown = &scratch.json("check pond.toml --people people.csv --prompt cy")["prompts"][0];
    let [system, user, begun] =
        ["system", "user", "begun"].map(|part| shown[part].as_str().unwrap());
    assert!(user.contains("You sail."), "{user}");

    let mut world = WorldText::read_file(&scratch.path("pond.toml")).unwrap();
    world.set_text("population.file", scratch.path("people.csv").to_str().unwrap()).unwrap();
    world.set("mind.kind", "model").unwrap();
    let spec = RunSpec::new(world, 1, None).unwrap().until(1);
    spec.run_with(&scratch.path("r"), vec![Some(Box::new(FakeModel::default()))], &sim_llm::Quiet)
        .unwrap();
    let decision =
        scratch.table("r", "decisions").into_iter().find(|row| row["agent"] == 2).unwrap();
    let call = scratch.table("r", "calls").into_iter().find(|row| row["call"] == decision["call"]);
    assert_eq!(call.unwrap()["prompt"], format!("{system}\n{user}\n{begun}"));
}

#[test]
fn a_run_needs_none_of_the_files_that_it_was_given() {
    let scratch = Scratch::new();
    scratch.write("people.csv", PEOPLE.replace("name,age", "Who;Age").replace(',', ";"));
    scratch.write("ties.txt", "Ada Moss,Ben Reed,2\nCy Hart,ada moss,5\n");
    scratch.write("nodes.gml", "graph [ node [ id 1 label \"Al\" first_name \"x\" ] node [ id 2 label \"Bo\" ] edge [ source 1 target 2 ] ]");
    let people = "--people people.csv --set population.columns.name=Who";
    let flags = [
        format!("{people} --ties ties.txt"),
        format!("{people} --agents 9"),
        "--ties nodes.gml".into(),
    ];
    let run = |index: usize, more: &str| {
        scratch.json(&format!("run town --mind rules {} {more}", flags[index]))["digest"].clone()
    };
    let unbroken_digests = [0, 1, 2].map(|index| {
        let whole = run(index, "--ticks 20");
        run(index, &format!("--ticks 8 --out r{index}"));
        whole
    });
    for file in ["people.csv", "ties.txt", "nodes.gml"] {
        fs::remove_file(scratch.path(file)).unwrap();
    }
    for (index, whole) in unbroken_digests.iter().enumerate() {
        fs::rename(scratch.path(&format!("r{index}")), scratch.path("moved")).unwrap();
        assert_eq!(&scratch.json("resume moved --ticks 20")["digest"], whole);
        assert_eq!(&scratch.json("run moved/world.toml --ticks 20")["digest"], whole);
        scratch.output("resume moved --ticks 22 --set setting=Later. --allow-changes");
        assert_eq!(scratch.json("replay moved")["verified"], true);
        let kept = &scratch.manifest("moved")["legs"][1]["files"][0]["file"];
        scratch.damage(&format!("moved/inputs/{}", kept.as_str().unwrap()));
        let (_, message) = failure(&mut scratch.command("resume moved --ticks 30"));
        assert!(message.contains("checksum"));
        fs::remove_dir_all(scratch.path("moved")).unwrap();
    }
}

#[test]
fn what_cannot_be_shown_or_exported_is_named() {
    let scratch = Scratch::new();
    scratch.output("run pond.toml --mind rules --ticks 10 --set sample_every=4 --out r");
    assert_eq!(scratch.json("export r --format graphml --out g")["tick"], 10);
    let commands = [
        "export r --format graphml --out g",
        "export r --format graphml --out h --at 5",
        "check pond.toml --prompt Nobody",
        "check pond.toml --people nobody.csv",
        "check office --set politcs=1",
        "check office --set politics=high",
        "new mine --from twon",
    ];
    let messages = commands.map(|command| {
        let (_, message) = failure(&mut scratch.command(command));
        format!("$ populace {command}\n{message}")
    });
    assert_snapshot!(messages.join("\n"));
}
