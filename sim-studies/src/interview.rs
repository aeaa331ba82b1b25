//! Interviews one agent of a stored run, which answers with its memories at some tick.

use std::path::Path;

use rand::RngExt;
use serde::Serialize;
use sim_core::{AgentId, RngDomain, RngKey};
use sim_llm::LanguageModel;
use sim_runner::{Error, Watcher};

use crate::restored_run::RestoredRun;

/// A question may have at most this many characters.
const MAX_QUESTION_CHARS: usize = 2000;

/// A conversation with one agent. Each answer takes the earlier ones into account.
pub struct Interview {
    pub restored: RestoredRun,
    pub transcript: InterviewTranscript,
    seed: u64,
}

/// The questions and answers of an interview so far.
#[derive(Debug, Serialize)]
pub struct InterviewTranscript {
    pub agent: u32,
    pub name: String,
    pub tick: u32,
    /// The model that answers, which is `None` until the first answer.
    pub model: Option<String>,
    pub replies: Vec<InterviewReply>,
}

/// One question of an interview, with its answer.
#[derive(Debug, Serialize)]
pub struct InterviewReply {
    pub question: String,
    /// The answer is `None` if the model gave no words.
    pub answer: Option<String>,
    /// The memories that the agent recalled for this question.
    pub memories: Vec<String>,
    pub prompt: String,
}

impl Interview {
    /// Starts an interview with `agent`, which is an id or a name. Without `at`, the interview
    /// takes place at the last tick at which the agent was in the world.
    pub fn open(
        path: &Path,
        agent: &str,
        at: Option<u32>,
        seed: u64,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let run = sim_runner::open_run(path)?;
        let agent_names = sim_runner::AgentNames::read(&run)?;
        let agent = agent_names.find(agent)?;
        let name = agent_names.name(agent).to_owned();
        let stay = sim_runner::ticks_present(&run, agent)?;
        let tick = at.unwrap_or(*stay.end());
        if !stay.contains(&tick) {
            let (first, last) = stay.into_inner();
            return Err(Error::Usage(format!(
                "{name} cannot be asked at tick {tick}; give --at a tick from {first} to {last}"
            )));
        }
        let transcript =
            InterviewTranscript { agent, name, tick, model: None, replies: Vec::new() };
        Ok(Self { restored: RestoredRun::at_tick(&run, tick, threads, watcher)?, transcript, seed })
    }

    /// Fails if a question is empty or too long.
    pub fn check_question(question: &str) -> Result<(), Error> {
        match question.trim().chars().count() {
            1..=MAX_QUESTION_CHARS => Ok(()),
            _ => Err(Error::Usage(format!(
                "a question has from 1 to {MAX_QUESTION_CHARS} characters"
            ))),
        }
    }

    /// Asks the agent a question, and adds the reply to the transcript.
    pub fn ask(
        &mut self,
        model: &mut dyn LanguageModel,
        question: &str,
    ) -> Result<&InterviewReply, Error> {
        Self::check_question(question)?;
        let Self { restored, transcript: InterviewTranscript { agent, tick, replies, .. }, seed } =
            self;
        let society = restored.engine.society();
        let agent = AgentId(*agent);
        let prompter = restored.prompter(&society);
        let question = question.trim();
        let asked: Vec<&str> = replies.iter().map(|reply| &*reply.question).collect();
        let inquiry = restored.world.interview_inquiry(&society, *tick, agent, question, &asked);
        let earlier = replies
            .iter()
            .filter_map(|reply| Some([reply.question.clone(), reply.answer.clone()?]));
        let rng_key =
            RngKey::new(*seed, RngDomain::new("interview"), *tick).round(replies.len() as u32);
        let seed = rng_key.agent(society.key(agent)).stream().random();
        let request = prompter.text_request(&inquiry, &earlier.collect::<Vec<_>>(), seed);
        let generated = model.generate(std::slice::from_ref(&request))?;
        let memories = inquiry.situation.memories.iter();
        let reply = InterviewReply {
            question: question.into(),
            answer: prompter.answer_text(&inquiry, &generated[0]),
            memories: memories
                .map(|memory| memory.text(society.catalog, &society, agent, true))
                .collect(),
            prompt: model.render(&request.prompt),
        };
        self.transcript.model = Some(model.info().reference.clone());
        Ok(self.transcript.replies.push_mut(reply))
    }
}
