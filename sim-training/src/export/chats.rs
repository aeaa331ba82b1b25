//! Reads a run's conversations that have words, for the format `messages`.
//!
//! Each speaker's side of a conversation is one row. Its first turn stands for it among the
//! decisions, so it is drawn and split as any decision is.

use std::collections::{BTreeMap, BTreeSet};

use sim_agents::InquiryPrompter;
use sim_core::{ConversationId, Decision, LineRequest, SocietyView};
use sim_data::{LoggedTurn, StoredRun};
use sim_runner::{AgentNames, Error, leg_world};
use sim_worlds::World;

use super::prompt_rendering::has_control_token;
use crate::credit::config::CreditConfig;
use crate::credit::steps::CreditedStep;
use crate::dataset::example::{AgentChat, ChatTurn, TrainingExample};

/// The user's message between two turns of the assistant's, since chat templates need one.
const NO_REPLY: &str = "Go on.";

/// A run's conversations, from each speaker's side.
#[derive(Default)]
pub(super) struct RunChats {
    /// Each side, by the decision of its first turn.
    sides: BTreeMap<u64, AgentChat>,
    /// For each turn's decision, the key of its side and its index there.
    turns: BTreeMap<u64, (u64, usize)>,
    pub(super) dimensions: Vec<String>,
    /// The judge's scores, by episode and agent.
    scores: BTreeMap<(u64, u32), BTreeMap<String, f64>>,
    /// The number of conversations that have words in only some of their turns.
    pub(super) partial: u64,
}

impl RunChats {
    pub(super) fn read(run: &StoredRun) -> Result<Self, Error> {
        let world = World::load(&leg_world(run, run.manifest().last_leg())?)?;
        let names = AgentNames::read(run)?;
        let voiced = run.voiced()?;
        let mut ids = BTreeSet::new();
        let columns = ["conversation", "listener", "decision", "text"];
        run.scan("utterances").each(columns, |[id, listener, decision, text]| {
            let is_voiced = decision.integer().is_some_and(|id| voiced.contains_key(&(id as u64)));
            if listener.id().is_some() && (text.text().is_some() || is_voiced) {
                ids.extend(id.integer().map(|id| id as u64));
            }
        })?;
        let mut chats = Self { dimensions: world.judge_dimensions.clone(), ..Self::default() };
        let lacks_words = |turn: &LoggedTurn| {
            turn.text.is_none() && world.catalog.could_have_words(&turn.question, &turn.option)
        };
        for mut turns in run.conversations(ids)?.into_values() {
            if turns.iter().any(lacks_words) {
                chats.partial += 1;
                continue;
            }
            turns.retain(|turn| turn.text.is_some());
            let speakers: BTreeSet<u32> = turns.iter().filter_map(|turn| turn.speaker).collect();
            speakers.into_iter().for_each(|speaker| chats.add_side(&turns, speaker, &names));
        }
        run.scan("rewards").each(
            ["episode", "agent", "name", "value"],
            |[episode, agent, name, value]| {
                let name =
                    name.text().filter(|name| chats.dimensions.iter().any(|known| known == name));
                if let Some(((episode, agent), (name, value))) =
                    episode.integer().zip(agent.id()).zip(name.zip(value.number()))
                {
                    chats
                        .scores
                        .entry((episode as u64, agent))
                        .or_default()
                        .insert(name.into(), value);
                }
            },
        )?;
        Ok(chats)
    }

    fn add_side(&mut self, turns: &[LoggedTurn], speaker: u32, names: &AgentNames) {
        let mut side = AgentChat {
            conversation: turns[0].conversation,
            is_after_the_fact: turns.iter().any(|turn| turn.is_after_the_fact),
            ..AgentChat::default()
        };
        let mut heard = Vec::new();
        for turn in turns {
            let text = turn.text.clone().unwrap_or_default();
            let Some(decision) = turn.decision.filter(|_| turn.speaker == Some(speaker)) else {
                heard.push(format!(
                    "{}: {text}",
                    turn.speaker.map_or("Narrator", |agent| names.name(agent))
                ));
                continue;
            };
            heard.extend((heard.is_empty() && !side.turns.is_empty()).then(|| NO_REPLY.into()));
            side.heard.push(std::mem::take(&mut heard).join("\n"));
            let first = side.turns.first().map_or(decision, |first| first.decision);
            self.turns.insert(decision, (first, side.turns.len()));
            side.turns.push(ChatTurn {
                decision,
                option: turn.option.clone(),
                text,
                reward: None,
                advantage: None,
            });
        }
        side.heard.push(heard.join("\n"));
        if let Some(first) = side.turns.first() {
            self.sides.insert(first.decision, side);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sides.is_empty()
    }

    /// Notes the credit of a step that is a turn. Returns whether it stands for a side.
    pub(super) fn credit(&mut self, step: &CreditedStep, config: &CreditConfig) -> bool {
        let Some(&(first, index)) = self.turns.get(&step.decision) else { return false };
        if let Some(side) = self.sides.get_mut(&first) {
            side.turns[index].reward = step.credit.map(|credit| credit.reward);
            side.turns[index].advantage = step.advantage(config);
        }
        index == 0
    }

    /// Gives the example of a side's first turn its conversation, which opens with what the speaker
    /// knew and was asked. Returns `None` if any of its text looks like a control token.
    pub(super) fn complete(
        &mut self,
        mut example: TrainingExample,
        decision: Decision<'_>,
        society: &SocietyView<'_>,
    ) -> Option<TrainingExample> {
        let mut chat = self.sides.remove(&decision.id.0)?;
        let question = decision.question;
        let situation = question.situations[question.situation_index(decision.pick)].clone();
        let request =
            LineRequest::new(question.agent, situation, ConversationId(chat.conversation));
        let prompter = InquiryPrompter { catalog: society.catalog, people: society, chat: false };
        let mut brief = prompter.line_request(decision.kind, &request, 0).prompt.user;
        // Words such as an announcement's are in front of the speaker, and are no turn.
        for (speaker, text) in request.situation.words.iter().flat_map(|words| words.iter()) {
            if !chat.heard[0].contains(&**text) {
                brief += &format!("\n{}: {text}", society.persona(*speaker).name);
            }
        }
        chat.heard[0] = format!("{brief}\n{}", chat.heard[0]).trim_end().into();
        let scores =
            question.seat.and_then(|seat| self.scores.get(&(seat.episode.0, question.agent.0)));
        chat.scores = scores.cloned().unwrap_or_default();
        let has_markup = chat
            .heard
            .iter()
            .chain(chat.turns.iter().map(|turn| &turn.text))
            .any(|text| has_control_token(text));
        example.chat = chat;
        (!has_markup).then_some(example)
    }
}
