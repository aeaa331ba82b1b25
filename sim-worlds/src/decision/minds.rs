//! `[mind]` and `[minds]`: who answers, and how.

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
use crate::population::Population;
use crate::text::world_text::LayerAuthor;

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const DEFAULT_BUDGET: u64 = 20_000;
const MAX_GROUPS: usize = 16;

/// The file's `[mind]`, with its defaults filled in.
#[derive(Clone, Debug)]
pub struct MindSettings {
    pub kind: MindKind,
    pub model: String,
    /// Whether the user gave the model in a flag, rather than in a file that may be anyone's.
    pub is_named: bool,
    pub budget: u64,
    pub focal: Vec<AgentId>,
    /// These two are sorted.
    pub only: Option<Vec<AgentId>>,
    pub external: Vec<AgentId>,
    pub form: PromptForm,
    pub calibrate: bool,
    pub panel: usize,
    pub speech: f64,
    pub frozen: bool,
}

impl MindSettings {
    pub fn is_chat(&self) -> bool {
        self.form == PromptForm::Chat
    }

    pub(crate) fn compile(
        c: &mut Compiler<'_>,
        file: &WorldConfig,
        population: &Population,
    ) -> Self {
        let mind = &file.mind;
        // A world may come from anyone, and its prompts hold the user's people.
        let of_groups = file.minds.values().flat_map(|group| &group.model);
        for model in mind.model.iter().chain(of_groups).chain(&file.memory.embedding) {
            let is_allowed = !model.get_ref().contains("://")
                || c.diagnostics.author(&model.span()) != LayerAuthor::Anyone;
            c.diagnostics.require(
                is_allowed,
                model.span(),
                "a file cannot name a server; give it with --model or --set",
            );
        }
        let is_named = mind.model.as_ref().is_some_and(|it| is_named(c, it));
        let mut agents = |codes: &[Code]| population.named(c, codes);
        Self {
            focal: agents(&mind.focal),
            only: mind.only.as_deref().map(&mut agents),
            external: agents(&mind.external),
            kind: mind.kind,
            is_named,
            model: mind.model.as_ref().map_or(DEFAULT_MODEL.into(), Text::to_string),
            budget: mind.budget.as_ref().map_or(DEFAULT_BUDGET, |it| *it.get_ref()),
            form: mind.form,
            calibrate: mind.calibrate.as_ref().is_none_or(|it| *it.get_ref()),
            panel: c.count_or(&mind.panel, 16, 2..=256) as usize,
            speech: c.bounded_or(&mind.speech, 0.4, 0.0..=0.9),
            frozen: mind.frozen,
        }
    }

    /// Those of each group, which start as these. It comes after every question and game.
    pub(crate) fn of_groups(
        &self,
        c: &mut Compiler<'_>,
        file: &WorldConfig,
    ) -> (Vec<Self>, Option<Arc<dyn MindAssignment>>) {
        let (mut settings, mut groups) = (Vec::new(), Vec::new());
        for (name, group) in c.entries(&file.minds) {
            let message = format!("a world may have at most {MAX_GROUPS} groups with a mind");
            if !c.diagnostics.require(groups.len() < MAX_GROUPS, name.span(), message) {
                break;
            }
            c.catalog.groups.push(name.to_string());
            groups.push(MindGroup::compile(c, name, group, file));
            settings.push(Self {
                kind: group.kind.unwrap_or(self.kind),
                model: group.model.as_ref().map_or(self.model.clone(), Text::to_string),
                is_named: group.model.as_ref().map_or(self.is_named, |it| is_named(c, it)),
                form: group.form.unwrap_or(self.form),
                calibrate: group.calibrate.unwrap_or(self.calibrate),
                speech: c.bounded_or(&group.speech, self.speech, 0.0..=0.9),
                ..self.clone()
            });
        }
        (settings, (!groups.is_empty()).then(|| Arc::new(MindGroups(groups)) as _))
    }
}

fn is_named(c: &Compiler<'_>, model: &Text) -> bool {
    c.diagnostics.author(&model.span()) == LayerAuthor::User
}

#[derive(Debug)]
struct MindGroup {
    /// If there are any, it is limited to those whom one of them befell.
    interventions: Vec<String>,
    when: Option<Expr>,
    /// Each a game's note of the role, and the role's code.
    roles: Vec<(StatId, f64)>,
    questions: Vec<QuestionId>,
}

impl MindGroup {
    fn compile(
        c: &mut Compiler<'_>,
        name: &Text,
        file: &GroupMindConfig,
        world: &WorldConfig,
    ) -> Self {
        let is_given = |it: &(_, &InterventionConfig)| {
            it.1.mind.as_ref().map(Text::get_ref) == Some(name.get_ref())
        };
        let interventions: Vec<_> =
            world.interventions.iter().filter(is_given).map(|it| it.0.to_string()).collect();
        let limits =
            file.when.iter().len() + file.roles.len() + file.questions.len() + interventions.len();
        let message =
            "a group needs `when`, `roles`, `questions`, or an intervention that names it";
        c.diagnostics.require(limits > 0, name.span(), message);
        let mut roles = Vec::new();
        for role in &file.roles {
            if let Err(problem) =
                find("role", role.get_ref(), c.catalog.roles.iter().map(String::as_str))
            {
                c.diagnostics.error(role.span(), problem);
            }
            for (game, its) in &world.games {
                let at =
                    distinct_names(its.roles.get_ref()).iter().position(|it| it == role.get_ref());
                roles.extend(at.map(|at| (c.stat(&format!("{game}.role")), at as f64 + 1.0)));
            }
        }
        let question = |c: &mut Compiler<'_>, name| {
            c.find("question", name, |its| its.questions.iter().map(|it| &*it.name).collect())
        };
        Self {
            when: file.when.as_ref().map(|code| c.condition(code, ExprContext::STATE)),
            interventions,
            roles,
            questions: file
                .questions
                .iter()
                .filter_map(|it| Some(question(c, it)?.into()))
                .collect(),
        }
    }
}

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
                    let has =
                        |&(note, code): &(StatId, f64)| society.stats(agent)[note.index()] == code;
                    // The condition rolls no dice.
                    let scope = &mut Scope::new(
                        society,
                        tick,
                        RngKey::new(0, RngDomain::new(""), 0),
                        agent,
                    );
                    let befell = |name: &String| society.registry.is_treated(name, agent);
                    (roles.is_empty() || roles.iter().any(has))
                        && (interventions.is_empty() || interventions.iter().any(befell))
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
