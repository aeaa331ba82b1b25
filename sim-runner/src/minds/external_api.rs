//! Who answers for the agents in `mind.external`: a user's own [`ExternalMind`], or a stored run's record.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use serde::Serialize;
use sim_agents::RulesMind;
use sim_core::{
    AgentId, Answer, Engine, MindError, PerOption, Round, SocietyView, Source, TickLog,
};
use sim_llm::{Prompt, ScoreRequest};
use sim_worlds::{Failure, World};

/// Answers for the agents that a world lists in `mind.external`.
///
/// Its answers are logged with the source `external`, so any populace can replay the run. No
/// snapshot keeps its own state: a resumed run or a fork has a new one.
pub trait ExternalMind: Send {
    /// One entry for each question of a round, in order: a weight for each of its
    /// [`options`](ExternalQuestion::options), or `None` for the rules to answer. Weights need not add up to
    /// 1. The engine rolls the dice.
    fn choose(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Failure>;

    /// Hears of each tick that has ended.
    fn ended(&mut self, _ended: &TickEnded) -> Result<(), Failure> {
        Ok(())
    }
}

/// A choice that is put to one agent, with all that it can see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalQuestion {
    /// Its row in `decisions`.
    pub decision: u64,
    /// When it is asked.
    pub tick: u32,
    /// Who is asked.
    pub agent: u32,
    /// Its name in the world.
    pub question: String,
    /// In a game, which table's it is.
    pub episode: Option<u64>,
    /// In a game, the agent's.
    pub role: Option<String>,
    /// The names of the legal options or, in a choice among people, of the people.
    pub options: Vec<String>,
    /// The place of each of those among all the question's options, or among its people.
    pub legal: Vec<usize>,
    /// One, or one for each person to choose among.
    pub situations: Vec<ExternalSituation>,
}

/// What an agent can see, and the prompt that a model would get for it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalSituation {
    /// Whom it concerns.
    pub other: Option<u32>,
    /// The names of the cues that hold.
    pub cues: Vec<String>,
    /// The kinds of the memories that are recalled.
    pub memories: Vec<String>,
    /// The prompt's system message.
    pub system: String,
    /// The user's turn.
    pub user: String,
    /// The start of the model's own turn.
    pub begun: String,
    /// What could continue that, for each of the question's options, legal or not.
    pub texts: Vec<String>,
}

/// What a tick brought the external agents.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TickEnded {
    /// The tick that has ended.
    pub tick: u32,
    /// Their rows of `rewards`.
    pub rewards: Vec<ExternalReward>,
    /// Those who died or left in it.
    pub gone: Vec<u32>,
}

/// A row of `rewards`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalReward {
    /// Whose it is.
    pub agent: u32,
    /// Its name in the world.
    pub name: String,
    /// None if a judge failed to give it.
    pub value: Option<f64>,
    /// Of a part of the life reward, the value before it was standardised.
    pub raw: Option<f64>,
}

type Factory = Box<dyn Fn() -> Box<dyn ExternalMind> + Send + Sync>;

/// The program's own, which makes a mind for each run.
static FACTORY: RwLock<Option<Factory>> = RwLock::new(None);

/// Sets what makes the mind of each run's external agents.
pub fn register_external_mind(factory: Factory) {
    *FACTORY.write().unwrap_or_else(PoisonError::into_inner) = Some(factory);
}

pub(crate) fn is_registered() -> bool {
    FACTORY.read().unwrap_or_else(PoisonError::into_inner).is_some()
}

pub(crate) fn registered() -> Option<Box<dyn ExternalMind>> {
    FACTORY.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(|make| make())
}

pub(crate) enum External {
    Live(Live),
    /// By decision.
    Recorded(BTreeMap<u64, PerOption>),
}

pub(crate) struct Live {
    mind: Box<dyn ExternalMind>,
    world: Arc<World>,
    /// The external agents that have not died or left.
    here: Vec<AgentId>,
}

impl External {
    pub(crate) fn live(mind: Box<dyn ExternalMind>, world: &Arc<World>, engine: &Engine) -> Self {
        let (society, mut here) = (engine.society().view(), world.mind.external.clone());
        here.retain(|&agent| !society.life(agent).is_gone);
        Self::Live(Live { mind, world: world.clone(), here })
    }

    pub(crate) fn ended(
        &mut self,
        log: &TickLog,
        society: &SocietyView<'_>,
    ) -> Result<(), crate::error::Error> {
        let Self::Live(Live { mind, here, .. }) = self else { return Ok(()) };
        let theirs = log.rewards.iter().filter(|it| here.binary_search(&it.agent).is_ok());
        let rewards = theirs.map(|it| ExternalReward {
            agent: it.agent.0,
            name: society.catalog.rewards[it.name.index()].clone(),
            value: it.value.ok(),
            raw: it.raw,
        });
        let rewards = rewards.collect();
        let gone =
            here.extract_if(.., |agent| society.life(*agent).is_gone).map(|it| it.0).collect();
        let heard = mind.ended(&TickEnded { tick: log.tick, rewards, gone });
        Ok(heard.map_err(sim_core::TickError::Mind)?)
    }
}

impl sim_core::Mind for External {
    fn choose(
        &mut self,
        round: Round<'_>,
        asked: &[sim_core::Question],
    ) -> Result<Vec<Answer>, MindError> {
        let given: Vec<Option<PerOption>> = match self {
            Self::Live(live) => live.choose(&round, asked)?,
            Self::Recorded(answers) => {
                (0..asked.len()).map(|at| answers.remove(&round.decision(at).0)).collect()
            }
        };
        let answers = RulesMind.choose(round, asked)?.into_iter().zip(given);
        let external = |probs| Answer::new(probs, Source::External);
        Ok(answers.map(|(answer, given)| given.map_or(answer, external)).collect())
    }
}

impl Live {
    fn choose(
        &mut self,
        round: &Round<'_>,
        asked: &[sim_core::Question],
    ) -> Result<Vec<Option<PerOption>>, Failure> {
        let questions = asked.iter().enumerate().map(|(at, it)| self.describe(round, at, it));
        let questions: Vec<ExternalQuestion> = questions.collect();
        let given = self.mind.choose(&questions)?;
        if given.len() != questions.len() {
            let (given, asked) = (given.len(), questions.len());
            return Err(
                format!("the external mind gave {given} answers to {asked} questions").into()
            );
        }
        questions
            .iter()
            .zip(given)
            .map(|(it, given)| given.map(|w| shares(it, &w)).transpose())
            .collect()
    }

    fn describe(
        &self,
        round: &Round<'_>,
        at: usize,
        question: &sim_core::Question,
    ) -> ExternalQuestion {
        let (catalog, seat) = (&*self.world.catalog, question.seat);
        let (kind, form) = (catalog.question(round.kind), (catalog, self.world.mind.is_chat()));
        let worded = sim_agents::score_requests(form, round.people, round.kind, question);
        let situations = question.situations.iter().zip(worded).map(|(it, request)| {
            let ScoreRequest { prompt: Prompt { system, user, begun, .. }, options: texts } =
                request;
            let cues = it.cues.iter().map(|cue| catalog.cues[cue.index()].name.clone()).collect();
            let kinds = it.memories.iter().map(|memory| &catalog.memories[memory.kind.index()]);
            let (other, memories) =
                (it.other.map(|it| it.0), kinds.map(|it| it.name.clone()).collect());
            ExternalSituation { other, cues, memories, system, user, begun, texts }
        });
        let places = 0..question.alternatives();
        let legal: Vec<_> = places.map(|at| question.legal.iter().nth(at).unwrap_or(at)).collect();
        let name = |&at: &usize| match question.situations.get(at).and_then(|it| it.other) {
            Some(person) if kind.among_people => round.people.persona(person).name.clone(),
            _ => kind.options[at].name.clone(),
        };
        ExternalQuestion {
            decision: round.decision(at).0,
            tick: round.tick,
            agent: question.agent.0,
            question: kind.name.clone(),
            episode: seat.map(|seat| seat.episode.0),
            role: seat.map(|seat| catalog.roles[seat.role.index()].clone()),
            options: legal.iter().map(name).collect(),
            legal,
            situations: situations.collect(),
        }
    }
}

fn shares(asked: &ExternalQuestion, weights: &[f32]) -> Result<PerOption, Failure> {
    let (total, count) = (weights.iter().sum::<f32>(), asked.options.len());
    if weights.len() == count && weights.iter().all(|&it| it >= 0.0) && total.is_normal() {
        return Ok(weights.iter().map(|weight| weight / total).collect());
    }
    let ExternalQuestion { question, agent, tick, .. } = asked;
    Err(format!(
        "the external mind's answer to `{question}`, for agent {agent} at tick {tick}, is \
         {weights:?}; it needs {count} weights, none negative and not all zero"
    )
    .into())
}
