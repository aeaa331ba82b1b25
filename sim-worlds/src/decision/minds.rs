//! Compiles `[mind]` and `[minds]`, which say who answers each question, and how.

use std::sync::Arc;

use sim_core::{
    AgentId, MindAssignment, MindId, QuestionId, RngDomain, RngKey, SocietyView, StatId, TickError,
};
use sim_import::wording::find;

use crate::compile::{Compiler, distinct_names};
use crate::config::{
    Code, GroupMindConfig, InterventionConfig, MindKind, PromptForm, Text, WorldConfig,
};
use crate::expr::{Expr, ExprContext, Scope};
use crate::layers::world_text::LayerAuthor;
use crate::population::Population;
use crate::runtime::treatments::Treatments;

/// The model that answers if the world and the flags name none.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const DEFAULT_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The budget of a run that 0.1.0 began with none in its world.
const FIRST_FORMAT_BUDGET: u64 = 20_000;
const MAX_GROUPS: usize = 16;

/// The keys of `[mind]`, or of one group in `[minds]`, with the defaults filled in.
#[derive(Clone, Debug)]
pub struct MindSettings {
    pub kind: MindKind,
    pub model: String,
    /// Whether the user gave the model in a flag, rather than in a file that may be anyone's.
    pub is_model_from_flag: bool,
    /// The budget, if the world sets one.
    pub budget: Option<u64>,
    /// The agents whose questions the model answers first, in order of id.
    pub focal: Vec<AgentId>,
    /// The only agents that this mind answers for, in order of id.
    pub only: Option<Vec<AgentId>>,
    /// The agents that another program answers for, in order of id.
    pub external: Vec<AgentId>,
    pub form: PromptForm,
    pub calibrate: bool,
    /// The model that `model` is calibrated on, or none. It is unset if the model's files decide.
    pub base: Option<Option<String>>,
    /// Whether SFT trained `model` on a world's choices, if the world says.
    pub sft: Option<bool>,
    /// Whether calibration only centres the scores. A run that 0.1.0 began goes on so, since its
    /// levels would otherwise jump.
    pub only_centres: bool,
    pub panel: Option<usize>,
    pub speech: f64,
    pub frozen: bool,
    pub encoder: Option<String>,
    pub readings: bool,
}

impl MindSettings {
    pub fn is_chat(&self) -> bool {
        self.form == PromptForm::Chat
    }

    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &WorldConfig,
        population: &Population,
    ) -> Self {
        let mind = &config.mind;
        // A world may come from anyone, and a server would receive prompts about the user's people.
        let group_models = config.minds.values().flat_map(|group| &group.model);
        for model in mind.model.iter().chain(group_models).chain(&config.memory.embedding) {
            let is_allowed = !model.get_ref().contains("://")
                || compiler.diagnostics.author(&model.span()) != LayerAuthor::Anyone;
            compiler.diagnostics.require(
                is_allowed,
                model.span(),
                "a file cannot name a server; give it with --model or --set",
            );
        }
        let is_model_from_flag =
            mind.model.as_ref().is_some_and(|model| is_model_from_flag(compiler, model));
        let is_first_format = compiler.is_first_format();
        let budget = mind.budget.as_ref().map(|budget| *budget.get_ref());
        let encoder =
            local_model(compiler, mind.encoder.as_ref()).unwrap_or(Some(DEFAULT_ENCODER.into()));
        let base = local_model(compiler, mind.base.as_ref());
        let mut agents = |codes: &[Code]| population.resolve_agents(compiler, codes);
        Self {
            focal: agents(&mind.focal),
            only: mind.only.as_deref().map(&mut agents),
            external: agents(&mind.external),
            kind: mind.kind,
            is_model_from_flag,
            model: mind.model.as_ref().map_or(DEFAULT_MODEL.into(), Text::to_string),
            budget: budget.or(is_first_format.then_some(FIRST_FORMAT_BUDGET)),
            form: mind.form,
            calibrate: mind.calibrate.as_ref().is_none_or(|calibrate| *calibrate.get_ref()),
            base,
            sft: mind.sft,
            only_centres: is_first_format,
            panel: mind.panel.as_ref().map(|size| compiler.count(size, 2..=256) as usize),
            speech: compiler.bounded_or(&mind.speech, 0.4, 0.0..=0.9),
            frozen: mind.frozen,
            // The tables of a run that 0.1.0 began have no column for vectors.
            encoder: encoder.filter(|_| !is_first_format),
            readings: mind.readings.unwrap_or(true),
        }
    }

    /// Returns each group's settings, which default to these, and the rule that assigns questions
    /// to groups. Call it after every question and game is compiled.
    pub(crate) fn compile_groups(
        &self,
        compiler: &mut Compiler<'_>,
        config: &WorldConfig,
    ) -> (Vec<Self>, Option<Arc<dyn MindAssignment>>) {
        let mut settings = Vec::new();
        let mut groups = Vec::new();
        for (name, group) in compiler.entries(&config.minds) {
            let message = format!("a world may have at most {MAX_GROUPS} groups with a mind");
            if !compiler.diagnostics.require(groups.len() < MAX_GROUPS, name.span(), message) {
                break;
            }
            compiler.catalog.groups.push(name.to_string());
            groups.push(MindGroup::compile(compiler, name, group, config));
            settings.push(Self {
                kind: group.kind.unwrap_or(self.kind),
                model: group.model.as_ref().map_or(self.model.clone(), Text::to_string),
                is_model_from_flag: group
                    .model
                    .as_ref()
                    .map_or(self.is_model_from_flag, |model| is_model_from_flag(compiler, model)),
                form: group.form.unwrap_or(self.form),
                calibrate: group.calibrate.unwrap_or(self.calibrate),
                base: local_model(compiler, group.base.as_ref())
                    .or_else(|| self.base.clone().filter(|_| group.model.is_none())),
                sft: group.sft.or(self.sft.filter(|_| group.model.is_none())),
                speech: compiler.bounded_or(&group.speech, self.speech, 0.0..=0.9),
                ..self.clone()
            });
        }
        (settings, (!groups.is_empty()).then(|| Arc::new(MindGroups(groups)) as _))
    }
}

/// Reads a key that names a model for this process to run, or is false for none. Returns `None` if
/// the key leaves that to its default.
fn local_model(compiler: &mut Compiler<'_>, key: Option<&Code>) -> Option<Option<String>> {
    let key = key?;
    match (key.get_ref().text.as_str(), key.get_ref().is_quoted) {
        ("false", _) => Some(None),
        ("true", _) => None,
        (name, is_quoted) => {
            let message =
                "this must be false, or name a file, a folder or a Hugging Face repository";
            compiler.diagnostics.require(is_quoted && !name.contains("://"), key.span(), message);
            Some(Some(name.into()))
        }
    }
}

fn is_model_from_flag(compiler: &Compiler<'_>, model: &Text) -> bool {
    compiler.diagnostics.author(&model.span()) == LayerAuthor::User
}

/// The conditions under which a question goes to one group's mind.
#[derive(Debug)]
struct MindGroup {
    /// If there are any, the group is limited to the agents that one of these interventions
    /// treated.
    interventions: Vec<String>,
    when: Option<Expr>,
    /// Each role, as the `role` note of a game and the value that the note has for that role.
    roles: Vec<(StatId, f64)>,
    questions: Vec<QuestionId>,
}

impl MindGroup {
    fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &GroupMindConfig,
        world: &WorldConfig,
    ) -> Self {
        let names_group = |(_, intervention): &(_, &InterventionConfig)| {
            intervention.mind.as_ref().map(Text::get_ref) == Some(name.get_ref())
        };
        let interventions: Vec<_> = world
            .interventions
            .iter()
            .filter(names_group)
            .map(|(name, _)| name.to_string())
            .collect();
        let limits = config.when.iter().len()
            + config.roles.len()
            + config.questions.len()
            + interventions.len();
        let message =
            "a group needs `when`, `roles`, `questions`, or an intervention that names it";
        compiler.diagnostics.require(limits > 0, name.span(), message);
        let mut roles = Vec::new();
        for role in &config.roles {
            if let Err(problem) =
                find("role", role.get_ref(), compiler.catalog.roles.iter().map(String::as_str))
            {
                compiler.diagnostics.error(role.span(), problem);
            }
            for (game, game_config) in &world.games {
                let index = distinct_names(game_config.roles.get_ref())
                    .iter()
                    .position(|known| known == role.get_ref());
                roles.extend(
                    index.map(|index| {
                        (compiler.stat_id(&format!("{game}.role")), index as f64 + 1.0)
                    }),
                );
            }
        }
        let question = |compiler: &mut Compiler<'_>, name| {
            compiler.find("question", name, |catalog| {
                catalog.questions.iter().map(|kind| &*kind.name).collect()
            })
        };
        Self {
            when: config.when.as_ref().map(|code| compiler.condition(code, ExprContext::STATE)),
            interventions,
            roles,
            questions: config
                .questions
                .iter()
                .filter_map(|name| Some(question(compiler, name)?.into()))
                .collect(),
        }
    }
}

/// Assigns each question to the first group that it fits, or else to the world's own mind.
#[derive(Debug)]
struct MindGroups(Vec<MindGroup>);

impl MindAssignment for MindGroups {
    fn mind(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        kind: QuestionId,
        agent: Option<AgentId>,
    ) -> Result<MindId, TickError> {
        for (MindGroup { interventions, when, roles, questions }, mind) in self.0.iter().zip(1..) {
            if !(questions.is_empty() || questions.contains(&kind)) {
                continue;
            }
            let fits = match agent {
                None => when.is_none() && roles.is_empty() && interventions.is_empty(),
                Some(agent) => {
                    let has_role =
                        |&(note, code): &(StatId, f64)| society.stat(agent, note) == code;
                    // The key is arbitrary, since the condition makes no random draws.
                    let scope = &mut Scope::new(
                        society,
                        tick,
                        RngKey::new(0, RngDomain::new(""), 0),
                        agent,
                    );
                    let is_treated_by = |name: &String| {
                        society.resource::<Treatments>().treated(name).binary_search(&agent).is_ok()
                    };
                    (roles.is_empty() || roles.iter().any(has_role))
                        && (interventions.is_empty() || interventions.iter().any(is_treated_by))
                        && when.as_ref().map_or(Ok(true), |when| when.holds(scope))?
                }
            };
            if fits {
                return Ok(MindId(mind));
            }
        }
        Ok(MindId(0))
    }
}
