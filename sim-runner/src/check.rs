//! Tries the first ticks of a valid world under the rules, without a model or a folder.

use serde::Serialize;
use sim_agents::{PromptRecorder, RecordedPrompts, RulesMind};
use sim_core::{AgentId, Answer, Mind, MindError, Question, Round, SocietyView};
use sim_llm::{Prompt, ScoreRequest};

use crate::error::Error;
use crate::minds::setup::prompt_style;
use crate::past_run::agent_names::find_agent;
use crate::run_spec::RunSpec;
use crate::summary::world_health;

/// The limit on agents times ticks in a check. At least one tick is always run.
const MAX_AGENT_TICKS: usize = 30_000;
/// The same limit while the check waits for an agent to be asked each question.
const MAX_AGENT_TICKS_FOR_PROMPTS: usize = 400_000;

/// What a valid world holds, and what its first ticks showed.
#[derive(Debug, Serialize)]
pub struct CheckReport {
    pub world: String,
    pub agents: usize,
    /// The number of ties. A pair of people counts once, unless the world was given directed ties.
    pub ties: usize,
    /// The number of rows in the `ties` table, where a pair usually has two.
    pub directed_ties: usize,
    pub ticks: u32,
    /// The number of ticks that ran under the rules without an error.
    pub ticks_tried: u32,
    pub questions: Vec<String>,
    pub cues: usize,
    pub expectations: usize,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub prompts: Vec<ShownPrompt>,
}

/// A prompt as the model gets it. The model's chat template joins `system`, `user` and `begun`.
#[derive(Debug, Serialize)]
pub struct ShownPrompt {
    pub agent: u32,
    pub name: String,
    pub question: String,
    pub tick: u32,
    pub system: String,
    pub user: String,
    /// The start of the model's own turn.
    pub begun: String,
    /// The options' texts. Each is scored as a continuation of the prompt.
    pub texts: Vec<String>,
    /// The coefficient of each `[steering]` that applies.
    pub steering: indexmap::IndexMap<String, f32>,
}

impl RunSpec {
    /// Builds the starting state, and runs the first ticks under the rules. With an `agent` (an id
    /// or a name), the report has the first prompt of each question that this agent is asked.
    pub fn check(&self, agent: Option<&str>) -> Result<CheckReport, Error> {
        self.check_memory()?;
        self.pool.install(|| {
            let world = &self.world;
            let catalog = &self.world.catalog;
            let mut engine = world.start(self.seed)?;
            let society = engine.society();
            let directed_ties = society.network.tie_count();
            let pairs = count_tied_pairs(society);
            let find = |wanted| {
                let names = society.everyone().map(|agent| society.persona(agent).name.as_str());
                find_agent(&names.collect::<Vec<_>>(), wanted).map(AgentId)
            };
            let agent = agent.map(find).transpose()?;
            let name = agent.map(|agent| society.persona(agent).name.clone()).unwrap_or_default();
            let style = |mind| prompt_style(mind, mind.is_chat(), self.seed);
            let styles = &world.minds().map(style).collect::<Vec<_>>();
            let wants = &|_, asked| agent == Some(AgentId(asked));
            // This keeps the first prompt of each kind of question, with its tick.
            let mut first_prompts = indexmap::IndexMap::new();
            let kinds = catalog.questions.iter().filter(|kind| kind.is_choice()).count();
            let mut unasked: Vec<_> =
                catalog.questions.iter().map(|kind| kind.is_choice()).collect();
            engine.open(&mut RulesMind)?;
            let mut agent_ticks = 0;
            while engine.tick() < self.ticks.min(1000) {
                let is_waiting = agent.is_some() && first_prompts.len() < kinds;
                let limit = if is_waiting { MAX_AGENT_TICKS_FOR_PROMPTS } else { MAX_AGENT_TICKS };
                if agent_ticks >= limit {
                    break;
                }
                agent_ticks += engine.society().living().len().max(world.agents());
                // A prompt that is shown must have the world's own words.
                let mind: &mut dyn Mind =
                    if agent.is_some() { &mut RulesMind } else { &mut ExampleMind };
                let prompts = &mut RecordedPrompts::new();
                let log =
                    engine.step(&mut PromptRecorder { mind, catalog, styles, wants, prompts })?;
                for decision in log.each_decision() {
                    if let Some(mut prompts) = prompts.remove(&decision.id.0) {
                        first_prompts
                            .entry(decision.kind.index())
                            .or_insert((log.tick, prompts.swap_remove(0)));
                    }
                }
                for round in log.decisions.iter().filter(|round| !round.questions.is_empty()) {
                    unasked[round.kind.index()] = false;
                }
            }
            let mut report = CheckReport {
                world: world.name.clone(),
                agents: world.agents(),
                ties: if world.has_directed_ties() { directed_ties } else { pairs },
                directed_ties,
                ticks: self.ticks,
                ticks_tried: engine.tick(),
                questions: catalog.questions.iter().map(|kind| kind.name.clone()).collect(),
                cues: catalog.cues.len(),
                expectations: world.expectations.len(),
                notes: world.remarks.notes.clone(),
                warnings: world.remarks.warnings.clone(),
                prompts: Vec::new(),
            };
            let unasked =
                report.questions.iter().zip(unasked).filter(|&(_, is_unasked)| is_unasked);
            let unasked: Vec<_> = unasked.map(|(name, _)| format!("`{name}`")).collect();
            if engine.tick() > 0 && unasked.len() == kinds {
                report.warnings.extend(world_health::no_decisions_warning(world));
            } else if engine.tick() > 0 && !unasked.is_empty() {
                let names = unasked.join(", ");
                report
                    .notes
                    .push(format!("in the ticks that were tried, nobody was asked {names}"));
            }
            let Some(agent) = agent else { return Ok(report) };
            if first_prompts.is_empty() {
                report
                    .warnings
                    .push(format!("{name} was asked nothing in {} ticks", engine.tick()));
            }
            for (kind, (tick, request)) in first_prompts {
                let ScoreRequest { prompt, options: texts, .. } = request;
                let Prompt { system, user, begun, steering } = prompt;
                let steering = steering.into_iter().map(|steer| (steer.name, steer.coefficient));
                report.prompts.push(ShownPrompt {
                    agent: agent.0,
                    name: name.clone(),
                    question: catalog.questions[kind].name.clone(),
                    tick,
                    system,
                    user,
                    begun,
                    texts,
                    steering: steering.collect(),
                });
            }
            Ok(report)
        })
    }
}

/// The rules, with the world's examples in place of a model's words, so that verbs and gatherings are
/// tried too.
struct ExampleMind;

impl Mind for ExampleMind {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        RulesMind.choose(round, asked)
    }

    fn may_speak(&self) -> bool {
        false
    }

    fn is_pilot(&self) -> bool {
        true
    }
}

/// Counts the pairs of agents in which at least one has a tie to the other.
fn count_tied_pairs(society: SocietyView<'_>) -> usize {
    let pairs_of = |agent| {
        let is_first =
            |other: &&AgentId| agent < **other || society.network.tie(**other, agent).is_none();
        society.network.others(agent).iter().filter(is_first).count()
    };
    society.everyone().map(pairs_of).sum()
}
