//! A talk with one agent of a stored run.

use std::path::Path;

use rand::RngExt;
use serde::Serialize;
use sim_core::{AgentId, RngDomain, RngKey};
use sim_llm::LanguageModel;
use sim_runner::{Error, Watcher};

use crate::restored_run::RestoredRun;

/// The most characters in a question.
const LONGEST: usize = 2000;

pub struct Interview {
    pub visit: RestoredRun,
    pub transcript: InterviewTranscript,
    seed: u64,
}

#[derive(Debug, Serialize)]
pub struct InterviewTranscript {
    pub agent: u32,
    pub name: String,
    pub tick: u32,
    /// Set by the first answer.
    pub model: Option<String>,
    pub replies: Vec<InterviewReply>,
}

#[derive(Debug, Serialize)]
pub struct InterviewReply {
    pub question: String,
    /// None if the model gave no words.
    pub answer: Option<String>,
    /// Those that came to mind.
    pub memories: Vec<String>,
    pub prompt: String,
}

impl Interview {
    /// `agent` is an id or a name. Without `at`, it is as at the last tick that it was there.
    pub fn open(
        path: &Path,
        agent: &str,
        at: Option<u32>,
        seed: u64,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let run = sim_runner::open_run(path)?;
        let roster = sim_runner::Roster::read(&run)?;
        let agent = roster.find(agent)?;
        let (name, stay) = (roster.name(agent).to_owned(), sim_runner::ticks_present(&run, agent)?);
        let tick = at.unwrap_or(*stay.end());
        if !stay.contains(&tick) {
            let (first, last) = stay.into_inner();
            return Err(Error::Usage(format!(
                "{name} cannot be asked at tick {tick}; give --at a tick from {first} to {last}"
            )));
        }
        let transcript =
            InterviewTranscript { agent, name, tick, model: None, replies: Vec::new() };
        Ok(Self { visit: RestoredRun::of(&run, tick, threads, watcher)?, transcript, seed })
    }

    pub fn check(question: &str) -> Result<(), Error> {
        match question.trim().chars().count() {
            1..=LONGEST => Ok(()),
            _ => Err(Error::Usage(format!("a question has from 1 to {LONGEST} characters"))),
        }
    }

    pub fn ask(
        &mut self,
        model: &mut dyn LanguageModel,
        question: &str,
    ) -> Result<&InterviewReply, Error> {
        Self::check(question)?;
        let Self { visit, transcript: InterviewTranscript { agent, tick, replies, .. }, seed } =
            self;
        let (society, agent) = (visit.engine.society().view(), AgentId(*agent));
        let (inquirer, question) = (visit.inquirer(&society), question.trim());
        let asked: Vec<&str> = replies.iter().map(|it| &*it.question).collect();
        let inquiry = visit.world.inquire(&society, *tick, agent, question, &asked);
        let earlier =
            replies.iter().filter_map(|it| Some([it.question.clone(), it.answer.clone()?]));
        let rng_key =
            RngKey::new(*seed, RngDomain::new("interview"), *tick).round(replies.len() as u32);
        let seed = rng_key.agent(society.key(agent)).stream().random();
        let request = inquirer.text_request(&inquiry, &earlier.collect::<Vec<_>>(), seed);
        let generated = model.generate(std::slice::from_ref(&request))?;
        let memories = inquiry.situation.memories.iter();
        let reply = InterviewReply {
            question: question.into(),
            answer: inquirer.answer_text(&inquiry, &generated[0]),
            memories: memories
                .map(|memory| memory.text(society.catalog, &society, agent))
                .collect(),
            prompt: model.render(&request.prompt),
        };
        self.transcript.model = Some(model.info().reference.clone());
        Ok(self.transcript.replies.push_mut(reply))
    }
}
