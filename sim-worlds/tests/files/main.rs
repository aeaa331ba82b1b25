//! These tests cover reading people and ties from files, and generated networks.

mod gaps;
mod people;
mod survey_tools;
mod tie_layouts;
mod ties;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sim_core::{AttributeKind, Engine, RngStream, SlotField, SlotOwner, Template, TemplatePiece};
use sim_worlds::{World, WorldText};

const WORLD: &str = r#"format = 1
name = "test"
ticks = 1
[population]
size = 2000
attributes.age = { min = 0, max = 99, integer = true }
attributes.side = { values = ["left", "right"] }
attributes.maths = { mean = 50, sd = 10, min = 0, max = 100 }
attributes.reading = { mean = 50, sd = 10 }
correlations.maths.reading = 0.8
[stats]
mood = { start = 50, min = 0, max = 100 }
"#;

/// Holds a loaded world and its engine, before the first tick.
struct Started {
    world: World,
    engine: Engine,
}

/// Starts the test world. Each of `files` is a block's key and the contents of that block's `file`.
fn start(files: &[(&str, &[u8])], settings: &[&str]) -> Result<Started, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut source = WorldText::new("test.toml", WORLD);
    for (key, bytes) in files {
        let path = folder.path().join(key);
        fs::write(&path, bytes).unwrap();
        source.set_text(&format!("{key}.file"), path.to_str().unwrap()).unwrap();
    }
    for (key, value) in settings.iter().map(|setting| setting.split_once('=').unwrap()) {
        source.set(key, value).unwrap();
    }
    let strip_folder = |text: &str| text.replace(&format!("{}/", folder.path().display()), "");
    let mut world = World::load(&source).map_err(|error| strip_folder(&error.to_string()))?;
    for remark in world.remarks.notes.iter_mut().chain(&mut world.remarks.warnings) {
        *remark = strip_folder(remark);
    }
    let engine = world.start(1).map_err(|error| error.to_string())?;
    Ok(Started { world, engine })
}

fn people(text: impl AsRef<[u8]>, settings: &[&str]) -> Result<Started, String> {
    start(&[("population", text.as_ref())], settings)
}

fn graph(text: impl AsRef<[u8]>, settings: &[&str]) -> Result<Started, String> {
    start(&[("network", text.as_ref())], settings)
}

impl Started {
    fn numbers(&self, name: &str) -> Vec<f64> {
        let society = self.engine.society();
        let attributes = &self.world.catalog.attributes;
        let index = attributes.iter().position(|attribute| attribute.name == name).expect(name);
        society.everyone().map(|agent| society.persona(agent).attributes[index]).collect()
    }

    /// Returns each agent's name or attribute, as a sentence would show it.
    fn texts(&self, name: &str) -> Vec<String> {
        let society = self.engine.society();
        let attributes = &self.world.catalog.attributes;
        let field = attributes
            .iter()
            .position(|attribute| attribute.name == name)
            .map_or(SlotField::Name, |index| SlotField::Attribute(index.into()));
        assert_eq!(field == SlotField::Name, name == "name", "{name}");
        let slot = Template(vec![TemplatePiece::Slot(SlotOwner::Me, field)]);
        society
            .everyone()
            .map(|agent| slot.fill(&self.world.catalog, society.persona(agent), None))
            .collect()
    }

    /// Returns every attribute of every agent, as text and as the bits of numbers.
    fn table(&self) -> Vec<(String, Vec<String>, Vec<u64>)> {
        let columns = self.world.catalog.attributes.iter().map(|attribute| {
            let numbers = self.numbers(&attribute.name).into_iter().map(f64::to_bits).collect();
            (attribute.name.clone(), self.texts(&attribute.name), numbers)
        });
        columns.chain([("name".into(), self.texts("name"), Vec::new())]).collect()
    }

    /// Maps each directed tie to its affection.
    fn ties(&self) -> BTreeMap<(usize, usize), f32> {
        let society = self.engine.society();
        let ties_from = |agent: sim_core::AgentId| {
            society
                .network
                .ties_of(agent)
                .map(move |(other, tie)| ((agent.index(), other.index()), tie.affection))
        };
        society.everyone().flat_map(ties_from).collect()
    }

    fn warnings(&self) -> String {
        self.world.remarks.warnings.join("\n")
    }

    fn degrees(&self) -> Vec<usize> {
        let society = self.engine.society();
        society.everyone().map(|agent| society.network.others(agent).len()).collect()
    }
}

/// Asserts that a world was refused, with a message that has each of `parts`.
#[track_caller]
fn assert_refused(outcome: Result<Started, String>, parts: &[&str]) {
    let message = outcome.err().expect("it was accepted");
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn a_mangled_file_is_refused_or_read_but_never_panics() {
    let tables = [
        "Title\nname;age;pay\n\"Ada\";3;1,5\n# x\nBen;NA;2\n",
        r#"{"people": [{"name": "A", "job": {"pay": [1]}}, {"age": 3}]}"#,
    ];
    let fragments: [&[u8]; 14] = [
        b"\"",
        b"[",
        b"]",
        b"<",
        b"\n",
        b",",
        b" ",
        b"#",
        b"&",
        b"\xff",
        b"\0",
        "é".as_bytes(),
        b"1e999",
        b"-0",
    ];
    let mut read = 0;
    for seed in 0..4000 {
        let rng = &mut RngStream::seed_from_u64(seed);
        let mut bytes = ties::GRAPHS
            .iter()
            .chain(&tables)
            .nth(seed as usize % (ties::GRAPHS.len() + tables.len()))
            .unwrap()
            .as_bytes()
            .to_vec();
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..=bytes.len());
            let longest = *[0, 1, 5, 500].choose(rng).unwrap();
            let end = bytes.len().min(start + rng.random_range(0..=longest));
            bytes.splice(start..end, fragments.choose(rng).unwrap().iter().copied());
        }
        read += usize::from(graph(&bytes, &[]).is_ok()) + usize::from(people(&bytes, &[]).is_ok());
    }
    assert!((800..6000).contains(&read), "{read}");
}
