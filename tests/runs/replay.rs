//! These tests cover the damage that `replay` detects. `test_tables.py` covers parts that another
//! program rewrote.

use std::fs;

use insta::assert_snapshot;

use crate::fixtures::scratch::Scratch;

#[test]
fn each_kind_of_damage_is_named_with_its_first_tick() {
    type Damage = fn(&Scratch);
    let damages: [Damage; 8] = [
        |_| (),
        |scratch| scratch.edit("r/manifest.json", "\"model_tokens\": 0", "\"model_tokens\": 5"),
        |scratch| fs::remove_file(scratch.path("r/events/part-000003.parquet")).unwrap(),
        |scratch| scratch.write("r/rewards/part-000000.parquet", "PAR1"),
        |scratch| {
            scratch.write(
                "r/events/copy.parquet",
                fs::read(scratch.path("r/events/part-000001.parquet")).unwrap(),
            )
        },
        |scratch| {
            scratch.edit("r/inputs/world-0.toml", "energy -= 10", "energy -= 10 + (tick > 11)")
        },
        |scratch| scratch.edit("r/manifest.json", "\"seed\": 1", "\"seed\": 2"),
        |scratch| {
            scratch.edit("r/world.toml", "energy -= 10", "energy -= 11");
            scratch.damage("r/snapshots/tick-000000020.bin");
        },
    ];
    let reports = damages.map(|damage| {
        let scratch = Scratch::new();
        scratch.output("run pond.toml --mind rules --checkpoint-every 5 --out r");
        let digest = scratch.manifest("r")["digest"].as_str().unwrap().to_owned();
        damage(&scratch);
        let output = scratch.command("replay r").output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap().replace(&digest, "DIGEST");
        format!("{report}[{}]\n", output.status.code().unwrap())
    });
    assert_snapshot!(reports.join("\n"));
}

#[test]
fn a_changed_bit_in_any_part_fails() {
    let scratch = Scratch::new();
    scratch.output("run town --mind rules --agents 30 --ticks 9 --out r");
    for (table, record) in scratch.manifest("r")["tables"].as_object().unwrap() {
        for part in record["parts"].as_array().unwrap() {
            let name = format!("r/{table}/{}", part["file"].as_str().unwrap());
            scratch.damage(&name);
            let output = scratch.command("replay r").output().unwrap();
            assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
            assert!(String::from_utf8(output.stdout).unwrap().contains(&name));
            scratch.damage(&name);
        }
    }
}
