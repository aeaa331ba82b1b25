//! These tests cover `populace voice`, and the export of whole conversations.

use serde_json::Value;
use sim_llm::Quiet;
use sim_studies::{VoicedConversations, Voicing};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};
use crate::worlds::built_in::{run_world, world};

fn voice(scratch: &Scratch, voicing: &Voicing, model: FakeModel) -> VoicedConversations {
    voicing.run_with(&scratch.path("r"), |_| Ok(Box::new(model)), &Quiet).unwrap()
}

fn by_rules(name: &str) -> Scratch {
    run_world(world(name, &[("mind.kind", "rules"), ("population.size", "60")]), FakeModel::default)
}

#[test]
fn the_conversations_of_every_kind_of_block_can_be_voiced_and_no_other_row_changes() {
    for name in ["town", "village", "rumour", "feed", "werewolf", "scenes", "avalon"] {
        let scratch = by_rules(name);
        let before = (scratch.tables("r"), scratch.manifest("r"));
        let voiced = voice(&scratch, &Voicing::default(), FakeModel::default());
        let rows = scratch.rows("r/voiced/part-000000.parquet");
        assert!(voiced.unwritten == 0 && rows.len() == voiced.written, "{name}");
        assert!(rows.iter().all(|row| row["after_the_fact"] == true));
        // Each line answers the one before it.
        for row in &rows {
            let is_previous = |other: &&Value| {
                other["conversation"] == row["conversation"]
                    && other["turn"].as_u64().map(|turn| turn + 1) == row["turn"].as_u64()
            };
            for previous in rows.iter().filter(is_previous) {
                assert!(
                    row["prompt"].as_str().unwrap().contains(previous["text"].as_str().unwrap()),
                    "{name}"
                );
            }
        }
        // An earlier accusation is not rewritten as one of whoever speaks now.
        let directions = |row: &Value| row["prompt"].as_str().unwrap().matches("(accusing").count();
        assert!(
            name != "werewolf"
                || rows
                    .iter()
                    .filter(|row| row["turn"].as_u64() > Some(2))
                    .all(|row| directions(row) <= 1)
        );
        assert!(before == (scratch.tables("r"), scratch.manifest("r")), "{name}");
        assert_eq!(scratch.json("replay r")["verified"], true);
        // A second call finds the words there already.
        assert_eq!(voice(&scratch, &Voicing::default(), FakeModel::dying_after(0)).written, 0);
    }
}

#[test]
fn show_marks_words_that_were_written_after_the_fact() {
    let scratch = by_rules("village");
    let voicing = Voicing { agent: Some("3".into()), ..Voicing::default() };
    let fragments = voice(&scratch, &voicing, FakeModel::saying("And then I"));
    assert!(fragments.written == 0 && fragments.unwritten > 0);
    assert!(!scratch.path("r/voiced").exists());
    voice(&scratch, &voicing, FakeModel::saying("Good day."));
    assert!(scratch.output("show r 3").contains("“Good day.” (written after the fact)"));
    let (status, message) = failure(&mut scratch.command("voice r --conversation 999999"));
    assert!(status == 2 && message.contains("no conversation 999999"), "{message}");
}

#[test]
fn a_chat_has_each_turn_with_its_reward_and_the_judges_scores() {
    let rater = || FakeModel::giving(&[("terrible", 0.1), ("excellent", 0.3)]);
    let scratch = run_world(world("scenes", &[("ticks", "2")]), rater);
    scratch.output("export r --format messages --test-share 0 --out chats");
    let chats = scratch.rows("chats/train.parquet");
    let utterances = scratch.table("r", "utterances");
    let mut lines = 0;
    for chat in &chats {
        let messages = chat["messages"].as_array().unwrap();
        let turns = messages.iter().skip_while(|message| message["role"] == "system");
        assert!(
            turns
                .clone()
                .zip(["user", "assistant"].iter().cycle())
                .all(|(message, role)| message["role"] == *role)
        );
        let said: Vec<_> = turns.skip(1).step_by(2).map(|message| &message["content"]).collect();
        let spoken = utterances
            .iter()
            .filter(|row| row["conversation"] == chat["conversation"] && !row["text"].is_null());
        let (own, others): (Vec<_>, Vec<_>) =
            spoken.partition(|row| row["speaker"] == chat["agent"]);
        assert!(own.iter().map(|row| &row["text"]).eq(said.iter().copied()));
        assert!(
            others
                .iter()
                .all(|row| chat["messages"].to_string().contains(row["text"].as_str().unwrap()))
        );
        let rewards = chat["rewards"].as_array().unwrap();
        assert!(rewards.len() == said.len() && rewards.iter().all(Value::is_number));
        assert!(
            (chat["judge_goal"].as_f64().unwrap() - 7.5).abs() < 1e-3
                && chat["after_the_fact"] == false
        );
        lines += said.len();
    }
    assert_eq!(lines, utterances.iter().filter(|row| !row["text"].is_null()).count());
}

#[test]
fn only_conversations_with_words_are_exported_as_chats() {
    let scratch = by_rules("village");
    let export = "export r --format messages --test-share 0 --out chats";
    assert!(failure(&mut scratch.command(export)).1.contains("populace voice"));
    voice(&scratch, &Voicing::default(), FakeModel::default());
    scratch.output(export);
    let chats = scratch.rows("chats/train.parquet");
    assert!(chats.len() > 10 && chats.iter().all(|chat| chat["after_the_fact"] == true));
}
