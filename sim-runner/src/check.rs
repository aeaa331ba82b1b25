//! Tries a valid world, without a model or a folder.

use serde::Serialize;
use sim_agents::{PromptRecorder, RecordedPrompts, RulesMind};
use sim_core::{AgentId, SocietyView};
use sim_llm::{Prompt, ScoreRequest};

use crate::error::Error;
use crate::run_spec::RunSpec;
use crate::summary::health;

/// The most agents times ticks that are tried, though there is always one tick.
const TRIAL: usize = 30_000;
/// The same, while an agent's questions are waited for.
const WAIT: usize = 400_000;

/// What a valid world holds.
#[derive(Debug, Serialize)]
pub struct CheckReport {
    pub world: String,
    pub agents: usize,
    /// A pair of people counts once, unless the world was given ties that go one way.
    pub ties: usize,
    /// As in the `ties` table, where a pair most often has two rows.
    pub directed_ties: usize,
    pub ticks: u32,
    /// How many of them ran under the rules without a fault.
    pub ticks_tried: u32,
    pub questions: Vec<String>,
    pub cues: usize,
    pub expectations: usize,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub prompts: Vec<ShownPrompt>,
}

/// What the model is given. Its chat template puts the three parts together.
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
    /// Each is scored as what comes next.
    pub texts: Vec<String>,
    /// The coefficient of each `[steering]` that holds.
    pub steering: indexmap::IndexMap<String, f32>,
}

impl RunSpec {
    /// Builds the starting state, and runs the first ticks under the rules. With an `agent`, by id or
    /// name, it has the first prompt of each question that is put to them.
    pub fn check(&self, agent: Option<&str>) -> Result<CheckReport, Error> {
        self.pool.install(|| {
            let (world, catalog) = (&self.world, &self.world.catalog);
            let mut engine = world.start(self.seed)?;
            let society = engine.society().view();
            let (directed_ties, pairs) = (society.network.tie_count(), pairs(society));
            let find = |wanted| {
                let names = society.everyone().map(|it| society.persona(it).name.as_str());
                crate::past_run::roster::find_agent(&names.collect::<Vec<_>>(), wanted).map(AgentId)
            };
            let agent = agent.map(find).transpose()?;
            let name = agent.map(|agent| society.persona(agent).name.clone()).unwrap_or_default();
            let chat = &world.minds().map(|it| it.is_chat()).collect::<Vec<_>>();
            let wants = &|_, asked| agent == Some(AgentId(asked));
            // The first prompt of each kind of question, with its tick.
            let mut seen = indexmap::IndexMap::new();
            let kinds = catalog.questions.iter().filter(|kind| kind.is_choice()).count();
            let mut unasked: Vec<_> = catalog.questions.iter().map(|it| it.is_choice()).collect();
            engine.open(&mut RulesMind)?;
            while engine.tick() < self.ticks.min(1000) {
                let is_waiting = agent.is_some() && seen.len() < kinds;
                if engine.tick() as usize * world.agents() >= if is_waiting { WAIT } else { TRIAL }
                {
                    break;
                }
                let (mind, prompts) = (&mut RulesMind, &mut RecordedPrompts::new());
                let log =
                    engine.step(&mut PromptRecorder { mind, catalog, chat, wants, prompts })?;
                for decision in log.each_decision() {
                    if let Some(mut prompts) = prompts.remove(&decision.id.0) {
                        seen.entry(decision.kind.index())
                            .or_insert((log.tick, prompts.swap_remove(0)));
                    }
                }
                for round in log.decisions.iter().filter(|round| !round.questions.is_empty()) {
                    unasked[round.kind.index()] = false;
                }
            }
            let mut checked = CheckReport {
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
            let unasked = checked.questions.iter().zip(unasked).filter(|it| it.1);
            let unasked: Vec<_> = unasked.map(|it| format!("`{}`", it.0)).collect();
            if engine.tick() > 0 && unasked.len() == kinds {
                checked.warnings.extend(health::silence(world));
            } else if engine.tick() > 0 && !unasked.is_empty() {
                let names = unasked.join(", ");
                checked
                    .notes
                    .push(format!("in the ticks that were tried, nobody was asked {names}"));
            }
            let Some(agent) = agent else { return Ok(checked) };
            if seen.is_empty() {
                checked
                    .warnings
                    .push(format!("{name} was asked nothing in {} ticks", engine.tick()));
            }
            for (
                kind,
                (
                    tick,
                    ScoreRequest {
                        prompt: Prompt { system, user, begun, steering },
                        options: texts,
                    },
                ),
            ) in seen
            {
                let (agent, name, question) =
                    (agent.0, name.clone(), catalog.questions[kind].name.clone());
                checked.prompts.push(ShownPrompt {
                    agent,
                    name,
                    question,
                    tick,
                    system,
                    user,
                    begun,
                    texts,
                    steering: steering.into_iter().map(|it| (it.name, it.coefficient)).collect(),
                });
            }
            Ok(checked)
        })
    }
}

/// Those of whom either has a tie to the other.
fn pairs(society: SocietyView<'_>) -> usize {
    let of = |agent| {
        let is_first =
            |other: &&AgentId| agent < **other || society.network.tie(**other, agent).is_none();
        society.network.others(agent).iter().filter(is_first).count()
    };
    society.everyone().map(of).sum()
}
