//! Gets the external agents' answers from a user's own mind, or from a stored run's record.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use sim_agents::PromptStyle;
use sim_agents::RulesMind;
use sim_core::{
    AgentId, Answer, Engine, Line, LineRequest, Mind, MindError, PerOption, Question,
    RecordedLines, Round, SocietyView, Source, TickError, TickLog,
};
use sim_llm::Prompt;
use sim_worlds::{Failure, World, completes_stay};

use super::external_api::{
    ExternalMind, ExternalQuestion, ExternalReward, ExternalSituation, TickEnded,
};
use super::observed_stats::ObservedStat;
use super::setup::prompt_style;
use crate::error::Error;

/// The most characters in an external agent's line or action.
pub(crate) const MAX_WORDS_LENGTH: usize = 500;

type ExternalMindFactory = Box<dyn Fn() -> Box<dyn ExternalMind> + Send + Sync>;

/// The registered function that makes a new external mind for each run.
static FACTORY: RwLock<Option<ExternalMindFactory>> = RwLock::new(None);

/// Sets the function that makes the mind of each run's external agents.
pub fn register_external_mind(factory: ExternalMindFactory) {
    *FACTORY.write().unwrap_or_else(PoisonError::into_inner) = Some(factory);
}

pub(crate) fn is_registered() -> bool {
    FACTORY.read().unwrap_or_else(PoisonError::into_inner).is_some()
}

pub(crate) fn make_registered_mind() -> Option<Box<dyn ExternalMind>> {
    FACTORY.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(|make| make())
}

/// The source of the external agents' answers.
pub(crate) enum ExternalAnswers {
    Connected(ConnectedMind),
    /// A stored run's answers, by decision id, and its lines.
    Recorded(BTreeMap<u64, PerOption>, RecordedLines),
}

/// A user's mind, connected to a running world.
pub(crate) struct ConnectedMind {
    mind: Box<dyn ExternalMind>,
    world: Arc<World>,
    style: PromptStyle,
    /// The external agents that have not died or left.
    present: Vec<AgentId>,
    stats: Vec<ObservedStat>,
}

impl ExternalAnswers {
    pub(crate) fn connect(
        mind: Box<dyn ExternalMind>,
        world: &Arc<World>,
        engine: &Engine,
    ) -> Self {
        let society = engine.society();
        let mut present = world.mind.external.clone();
        present.retain(|&agent| !society.is_gone(agent));
        Self::Connected(ConnectedMind {
            mind,
            world: world.clone(),
            style: prompt_style(
                &world.mind,
                world.mind.is_chat(),
                society.resource::<sim_core::Clock>().seed,
            ),
            present,
            stats: ObservedStat::all(&world.catalog),
        })
    }

    /// Tells a connected mind about the tick that has ended.
    pub(crate) fn ended(&mut self, log: &TickLog, society: &SocietyView<'_>) -> Result<(), Error> {
        let Self::Connected(ConnectedMind { mind, present, .. }) = self else { return Ok(()) };
        let own = log.rewards.iter().filter(|reward| present.binary_search(&reward.agent).is_ok());
        let rewards = own.map(|reward| ExternalReward {
            agent: reward.agent.0,
            name: society.catalog.rewards[reward.name.index()].clone(),
            value: reward.value.ok(),
            raw: reward.raw,
        });
        let rewards = rewards.collect();
        let gone: Vec<_> =
            present.extract_if(.., |agent| society.is_gone(*agent)).map(|agent| agent.0).collect();
        let completed =
            gone.iter().copied().filter(|&agent| completes_stay(log, AgentId(agent))).collect();
        let result = mind.ended(&TickEnded { tick: log.tick, rewards, gone, completed });
        Ok(result.map_err(TickError::Mind)?)
    }
}

impl Mind for ExternalAnswers {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        let given: Vec<Option<PerOption>> = match self {
            Self::Connected(connected) => connected.choose(&round, asked)?,
            Self::Recorded(answers, _) => {
                (0..asked.len()).map(|index| answers.remove(&round.decision(index).0)).collect()
            }
        };
        let answers = RulesMind.choose(round, asked)?.into_iter().zip(given);
        let external = |probs| Answer::new(probs, Source::External);
        Ok(answers.map(|(answer, given)| given.map_or(answer, external)).collect())
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let line = |request: &LineRequest| match self {
            Self::Connected(connected) => {
                let words = request.decision.and_then(|decision| connected.mind.words(decision.0));
                words.map_or(Ok(None), |words| quotable(&words, request.agent, round.tick))
            }
            Self::Recorded(_, lines) => Ok(lines
                .remove(&(request.conversation, request.decision))
                .map(|recorded| recorded.line)),
        };
        requests.iter().map(line).collect()
    }
}

impl ConnectedMind {
    fn choose(
        &mut self,
        round: &Round<'_>,
        asked: &[Question],
    ) -> Result<Vec<Option<PerOption>>, Failure> {
        let questions = asked
            .iter()
            .enumerate()
            .map(|(index, question)| self.public_question(round, index, question));
        let questions: Vec<ExternalQuestion> = questions.collect();
        let given = self.mind.choose(&questions)?;
        if given.len() != questions.len() {
            let given = given.len();
            let asked = questions.len();
            return Err(
                format!("the external mind gave {given} answers to {asked} questions").into()
            );
        }
        questions
            .iter()
            .zip(given)
            .map(|(question, given)| {
                given.map(|weights| normalized(question, &weights)).transpose()
            })
            .collect()
    }

    /// Converts the round's question at `index` to the public type.
    fn public_question(
        &self,
        round: &Round<'_>,
        index: usize,
        question: &Question,
    ) -> ExternalQuestion {
        let catalog = &*self.world.catalog;
        let seat = question.seat;
        let kind = catalog.question(round.kind);
        let requests = self
            .mind
            .reads_prompts()
            .then(|| sim_agents::score_requests(catalog, self.style, round, question));
        let mut requests = requests.into_iter().flatten();
        let situations = question.situations.iter().map(|situation| {
            let (Prompt { system, user, begun, .. }, texts) = requests
                .next()
                .map(|request| (request.prompt, request.options))
                .unwrap_or_default();
            let cues =
                situation.cues.iter().map(|cue| catalog.cues[cue.index()].name.clone()).collect();
            let kinds =
                situation.memories.iter().map(|memory| &catalog.memories[memory.kind.index()]);
            let other = situation.other.map(|other| other.0);
            let memories = kinds.map(|kind| kind.name.clone()).collect();
            let numbers =
                situation.numbers().iter().map(|&(id, value)| (id.index(), value)).collect();
            ExternalSituation { other, cues, memories, numbers, system, user, begun, texts }
        });
        let places = 0..question.alternatives();
        let legal: Vec<_> =
            places.map(|index| question.legal.iter().nth(index).unwrap_or(index)).collect();
        let name = |at: usize| round.society.alternative(round.kind, question, at).into();
        let value = |stat: &ObservedStat| stat.value(round.society, question.agent);
        ExternalQuestion {
            decision: round.decision(index).0,
            tick: round.tick,
            agent: question.agent.0,
            question: kind.name.clone(),
            episode: seat.map(|seat| seat.episode.0),
            role: seat.map(|seat| catalog.roles[seat.role.index()].clone()),
            options: (0..legal.len()).map(name).collect(),
            speaks: legal
                .iter()
                .copied()
                .enumerate()
                .filter(|&(at, _)| kind.takes_words(question.option(at)))
                .map(|(_, action)| action)
                .collect(),
            legal,
            stats: self.stats.iter().map(value).collect(),
            situations: situations.collect(),
        }
    }
}

/// Makes a line of an external agent's words, or `None` if they are blank. Prompts quote a line, so
/// it has no line break and no double quotation mark with which to leave its quotation.
fn quotable(words: &str, agent: AgentId, tick: u32) -> Result<Option<Line>, MindError> {
    let count = words.chars().count();
    if count > MAX_WORDS_LENGTH {
        let agent = agent.0;
        return Err(format!("the words of agent {agent} at tick {tick} have {count} characters, and the limit is {MAX_WORDS_LENGTH}").into());
    }
    let words = words.replace(['"', '“', '”', '„', '＂'], "'").replace(char::is_control, " ");
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok((!words.is_empty()).then(|| Line::of(words)))
}

/// Checks a mind's weights, and scales them to add up to 1.
fn normalized(asked: &ExternalQuestion, weights: &[f32]) -> Result<PerOption, Failure> {
    let total = weights.iter().sum::<f32>();
    let count = asked.options.len();
    if weights.len() == count && weights.iter().all(|&weight| weight >= 0.0) && total.is_normal() {
        return Ok(weights.iter().map(|weight| weight / total).collect());
    }
    let ExternalQuestion { question, agent, tick, .. } = asked;
    Err(format!(
        "the external mind's answer to `{question}`, for agent {agent} at tick {tick}, is \
         {weights:?}; it needs {count} weights, none negative and not all zero"
    )
    .into())
}
