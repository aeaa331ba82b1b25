//! These tests cover open actions, what agents start with them, and how they spread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use sim_data::StoredRun;
use sim_llm::{Prompt, Quiet};
use sim_runner::{History, MindUse, RunSpec, replay};
use sim_worlds::World;

use crate::fixtures::fake_model::{FakeModel, WordEncoder};
use crate::fixtures::scratch::{Scratch, failure};
use crate::worlds::built_in::world;

const IDEAS: [&str; 7] = [
    " help a neighbour with their work on a barn.",
    " help a neighbour with their work on a shed.",
    " host a party at my house.",
    " trade eggs for flour and 1000000 coins.",
    " make bread and cakes.",
    " campaign for a petition.",
    " turn into a dragon.",
];

/// Returns a model whose referee takes an action's first word for its verb, and that finds the
/// giving of boots large.
fn model(ideas: &[&str]) -> FakeModel {
    FakeModel::saying_any(ideas).acting(|prompt: &Prompt, option: &str| {
        let action = prompt.begun.lines().nth_back(1).unwrap_or_default();
        let fits = action.starts_with(&format!("Action: {option} "))
            || option == "impossible"
                && ["dragon", "blue", "sky", "stone"].iter().any(|word| action.contains(word))
            || option == "large" && prompt.user.contains("boots");
        if fits { 0.0 } else { -30.0 }
    })
}

/// Runs a small village. Its rows must replay, and follow from its tables with no mind.
fn village(ideas: &[&str], settings: &[(&str, &str)]) -> Scratch {
    let usual = [("population.size", "40"), ("ticks", "12"), ("mind.panel", "4")];
    let spec = RunSpec::new(world("village", &[&usual, settings].concat()), 1, Some(2)).unwrap();
    let scratch = Scratch::new();
    let model = sim_llm::with_encoder(Box::new(model(ideas)), Arc::new(WordEncoder));
    let summary = spec.run_with(&scratch.path("r"), vec![Some(model)], &Quiet).unwrap();
    assert!(summary.budget.is_none_or(|budget| summary.model_tokens <= budget));
    assert!(replay(&scratch.path("r"), Some(1), &Quiet).unwrap().verified);
    let stored = StoredRun::open(&scratch.path("r")).unwrap();
    History::before(&stored, 0, MindUse::Skip).unwrap().step_to(summary.tick, &Quiet).unwrap();
    scratch
}

fn rows(scratch: &Scratch, table: &str, column: &str, value: &str) -> Vec<Value> {
    let rows: Vec<_> =
        scratch.table("r", table).into_iter().filter(|row| row[column] == value).collect();
    assert!(!rows.is_empty(), "no row of `{table}` has the {column} `{value}`");
    rows
}

fn number(row: &Value, column: &str) -> u64 {
    row[column].as_f64().unwrap() as u64
}

#[test]
fn the_referee_gives_the_verb_and_the_file_gives_the_amount() {
    let scratch = village(&IDEAS, &[]);
    for row in rows(&scratch, "utterances", "question", "deed") {
        let verb = row["text"].as_str().unwrap().split(' ').nth(3).unwrap();
        assert_eq!(row["move"], verb.replace("turn", "none"));
    }
    assert!(rows(&scratch, "transfers", "kind", "trade").iter().all(|row| row["amount"] == 30));
    // Helping on a barn and on a shed are one action, and the dragon is none.
    let mut verbs: Vec<_> =
        scratch.table("r", "inventions").iter().map(|row| row["verb"].to_string()).collect();
    verbs.sort();
    assert_eq!(verbs.join(" ").replace('"', ""), "campaign help host make trade");
    let apart = village(&IDEAS, &[("stories.deed.merges_at", "1")]);
    assert_eq!(rows(&apart, "inventions", "verb", "help").len(), 2);
}

#[test]
fn nobody_does_or_passes_on_an_action_that_they_have_not_learned() {
    let scratch = village(&IDEAS, &[("stories.deed.novelty", "0")]);
    let mut known = BTreeSet::new();
    let mut ways = BTreeSet::new();
    for event in scratch.table("r", "events") {
        let kind = event["kind"].as_str().unwrap();
        let pair = |column| (number(&event, column), number(&event, "amount"));
        if kind == "invented" || kind.starts_with("learned_") {
            assert!(kind == "invented" || known.contains(&pair("target")), "{event}");
            assert!(known.insert(pair("actor")), "{event}");
            ways.insert(kind.to_owned());
        } else if ["deed", "repeat", "skip"].contains(&kind) {
            assert!(known.contains(&pair("actor")), "{event}");
        }
    }
    assert_eq!(ways.len(), 4, "{ways:?}");
    assert!(
        rows(&scratch, "decisions", "choice", "repeat")
            .iter()
            .any(|row| row["source"] == "student")
    );
    let speakers: Vec<_> = rows(&scratch, "utterances", "question", "deed")
        .iter()
        .map(|row| number(row, "speaker"))
        .collect();
    assert_eq!(speakers.len(), BTreeSet::from_iter(&speakers).len());
}

#[test]
fn a_refused_or_impossible_action_has_no_effects() {
    let refusing = [
        ("stories.deed.accept.options.agree.when", "false"),
        ("stories.deed.verbs.make.when", "false"),
    ];
    let scratch = village(&IDEAS, &refusing);
    let kinds: BTreeSet<_> = scratch
        .table("r", "events")
        .iter()
        .map(|row| row["kind"].as_str().unwrap().to_owned())
        .collect();
    assert!(
        ["refuse", "deed_failed", "host"].iter().all(|&kind| kinds.contains(kind)),
        "{kinds:?}"
    );
    assert!(["help", "trade", "make"].iter().all(|&kind| !kinds.contains(kind)), "{kinds:?}");
}

#[test]
fn what_an_agent_will_not_do_has_no_verb() {
    let scratch = village(&[" not steal from my neighbour."], &[]);
    assert!(
        rows(&scratch, "utterances", "question", "deed").iter().all(|row| row["move"] == "none")
    );
}

#[test]
fn a_long_run_has_ideas_from_its_first_tick() {
    let settings = [("ticks", "200"), ("stories.deed.repertoire", "20")];
    assert_eq!(village(&IDEAS, &settings).table("r", "inventions")[0]["tick"], 1);
}

#[test]
fn a_life_story_quotes_actions() {
    let scratch = village(&IDEAS, &[]);
    let stories: String = (0..10).map(|agent| scratch.output(&format!("show r {agent}"))).collect();
    assert!(stories.contains("Acted on an idea: “Today I will"), "{stories}");
    assert!(!stories.contains("“deed") && !stories.contains("“learned"), "{stories}");
}

#[test]
fn an_action_that_names_someone_is_done_to_them() {
    let settings = [("stories.deed.verbs.help.target", "everyone")];
    let scratch = village(&[" help Isabella."], &settings);
    for event in rows(&scratch, "events", "kind", "help") {
        assert!(event["actor"] == 0 || event["target"] == 0, "{event}");
    }
}

#[test]
fn an_action_that_names_someone_out_of_reach_fails() {
    let scratch = village(&[" help Isabella Reyes."], &[]);
    assert!(
        rows(&scratch, "events", "kind", "help")
            .iter()
            .all(|row| row["actor"] == 0 || row["target"] == 0)
    );
    assert!(rows(&scratch, "events", "kind", "deed_failed").len() > 10);
}

#[test]
fn check_tries_the_verbs() {
    let scratch = Scratch::new();
    let (status, message) =
        failure(&mut scratch.command("check village --set stories.deed.verbs.make.amount=-2"));
    assert!(status == 2 && message.contains("a payment of -2"), "{message}");
}

#[test]
fn a_fork_can_add_a_verb() {
    let verb = [("stories.deed.verbs.pray", "{ means = 'pray', examples = ['a', 'b', 'c'] }")];
    let [old, new] =
        [&[][..], &verb].map(|settings| World::load(&world("village", settings)).unwrap());
    assert_eq!(new.catalog.incompatibility(&old.catalog), None);
    assert!(old.catalog.incompatibility(&new.catalog).is_some());
}

#[test]
fn a_size_stays_within_its_bounds() {
    let verb = "{ means = 'give', examples = ['a', 'b', 'c'], size = { min = 5, max = 9 } }";
    let scratch =
        village(&[" give my boots.", " give 1000000 coins."], &[("stories.deed.verbs.give", verb)]);
    let amounts: BTreeSet<_> = rows(&scratch, "events", "kind", "give")
        .iter()
        .map(|row| format!("{:.3}", row["amount"].as_f64().unwrap()))
        .collect();
    assert!(amounts.iter().eq(["7.000", "9.000"]), "{amounts:?}");
}

#[test]
fn a_full_repertoire_replaces_an_action_for_each_new_one() {
    let ideas: Vec<_> = (0..500).map(|number| format!(" make thing{number}.")).collect();
    let ideas: Vec<_> = ideas.iter().map(String::as_str).collect();
    let scratch = village(&ideas, &[("stories.deed.repertoire", "5"), ("mind.kind", "model")]);
    let inventions = scratch.table("r", "inventions");
    assert!(inventions.len() > 30);
    assert_eq!(inventions.iter().filter(|row| row["replaced"].is_null()).count(), 5);
    assert!(
        rows(&scratch, "metrics", "name", "deed.repertoire")
            .iter()
            .all(|row| number(row, "value") <= 5)
    );
}

#[test]
fn guests_come_on_the_day_to_the_place_of_the_announcement_that_reached_them() {
    let scratch = village(
        &[" host a party at the inn.", " host a feast."],
        &[("stories.deed.novelty", "0.05")],
    );
    let places = scratch.table("r", "places");
    let visits = rows(&scratch, "visits", "kind", "invitation_guest");
    let inventions = scratch.table("r", "inventions");
    // For each agent, the host and the day of the announcement that it holds.
    let mut held = BTreeMap::new();
    let mut teller = None;
    let mut guests = 0;
    let mut passed_on = 0;
    for event in scratch.table("r", "events") {
        let tick = number(&event, "tick");
        let actor = number(&event, "actor");
        match event["kind"].as_str().unwrap() {
            "attend" | "stay_away" => {
                assert!(held.get(&actor).is_none_or(|&(host, day)| host != actor || day < tick))
            }
            "invitation" => teller = event["target"].as_u64(),
            "invitation_source" => {
                let host = number(&event, "target");
                let (source, day) = teller.map_or((actor, tick + 3), |teller| held[&teller]);
                let earlier = held.insert(actor, (source, day));
                assert!(source == host && day >= tick, "{event}");
                assert!(teller.is_none() || earlier.is_none_or(|(_, day)| day < tick), "{event}");
                passed_on += usize::from(teller.is_some_and(|teller| teller != host));
            }
            "invitation_guest" => {
                assert_eq!(held[&actor], (number(&event, "target"), tick));
                let text = inventions[number(&event, "amount") as usize]["text"].as_str().unwrap();
                for visit in
                    visits.iter().filter(|row| row["tick"] == tick && row["agent"] == actor)
                {
                    let kind = &places[number(visit, "place") as usize]["kind"];
                    assert_eq!(kind, if text.contains("inn") { "inn" } else { "cottage" });
                    guests += 1;
                }
            }
            _ => {}
        }
    }
    assert!(guests > 10 && passed_on > 3, "{guests} {passed_on}");
    let calls = rows(&scratch, "calls", "question", "hear_invitation");
    assert!(calls.iter().any(|call| call["purpose"] == "reading"
        && call["prompt"].as_str().unwrap().contains("host a feast.")));
}

#[test]
fn a_claims_wording_is_not_calibrated_away() {
    let chance = |wording| {
        let scorer = |prompt: &Prompt, option: &str| {
            f32::from(option == "yes" && prompt.user.contains("urgent")) * 3.0
        };
        let settings = [("wording", wording), ("population.size", "200")];
        let spec = RunSpec::new(world("rumour", &settings), 1, Some(2)).unwrap();
        let scratch = Scratch::new();
        spec.run_with(
            &scratch.path("r"),
            vec![Some(Box::new(FakeModel::default().acting(scorer)))],
            &Quiet,
        )
        .unwrap();
        let answers = rows(&scratch, "decisions", "question", "tell_rumour");
        answers.iter().map(|row| row["probs"][0].as_f64().unwrap()).sum::<f64>()
            / answers.len() as f64
    };
    assert!((chance("It is poisoned.") - 1.0 / 3.0).abs() < 0.02);
    assert!(chance("This is urgent.") > 0.6);
}

#[test]
fn a_listener_is_asked_about_each_line_that_has_words_and_no_other() {
    let scratch = village(&[" make a cake."], &[]);
    let turns = rows(&scratch, "utterances", "question", "talk");
    let pairs = |rows: Vec<&Value>, columns: [&str; 3]| -> Vec<_> {
        rows.iter().map(|row| columns.map(|column| number(row, column))).collect()
    };
    let voiced: Vec<_> = turns.iter().filter(|row| !row["text"].is_null()).collect();
    assert!(voiced.len() < turns.len());
    let heard = rows(&scratch, "decisions", "question", "hear_talk");
    assert_eq!(
        pairs(voiced, ["tick", "listener", "speaker"]),
        pairs(heard.iter().collect(), ["tick", "agent", "other"])
    );
}

#[test]
fn mistakes_in_open_actions_are_pointed_at() {
    let cases = [
        ("choices.day.options.improvise.story", "dead"),
        ("stories.deed.every", "2"),
        ("stories.deed.verbs.help.examples", "['one', 'two']"),
        ("stories.deed.verbs.help.text", "host"),
        ("stories.deed.verbs.make.at", "mill"),
        ("stories.deed.verbs.make.consent", "false"),
        ("stories.deed.verbs.make.effects", "['other.mood += 1']"),
        ("stories.deed.verbs.make.size", "{ min = 1, max = 2 }"),
        ("stories.deed.verbs.make.starts", "party"),
        ("stories.deed.again.options.skip.ends", "false"),
        ("claims.invitation.lifetime", "3"),
        ("claims.news.seeds", "3"),
        ("events.bills.when", "deed.verb == 'help'"),
    ];
    let message = |case: &(&str, &str)| {
        let error = World::load(&world("village", &[*case])).err().unwrap().to_string();
        format!("{}: {}", case.0, error.lines().nth(2).unwrap())
    };
    insta::assert_snapshot!(cases.iter().map(message).collect::<Vec<_>>().join("\n"));
}
