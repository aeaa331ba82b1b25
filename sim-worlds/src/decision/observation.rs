//! Builds what an agent sees when it is asked: the cues that hold, and the memories that it
//! recalls.

use sim_core::{CueId, QuestionId, QuestionKind, RecallQuery, Situation};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::{Count, Text};
use crate::expr::{EvalError, Expr, ExprContext, Scope};

/// The keys that a question and a story share.
pub(crate) struct PromptKeys<'a> {
    pub(crate) name: &'a Text,
    pub(crate) persona: &'a Option<Text>,
    pub(crate) ask: &'a Text,
    pub(crate) lead: &'a Text,
    pub(crate) cues: &'a [Text],
    pub(crate) recall: &'a Option<Count>,
    /// Whether an agent answers, rather than a judge or a narrator. Only an agent gets implicit
    /// cues.
    pub(crate) is_own: bool,
}

/// Builds an agent's situation for one kind of question.
pub(crate) struct ObservationBuilder {
    pub(crate) id: QuestionId,
    cues: Vec<(CueId, Expr)>,
}

impl ObservationBuilder {
    /// Adds a kind of question to the catalog. The caller must then give it its options.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        keys: &PromptKeys<'_>,
        context: ExprContext,
    ) -> Self {
        let name = keys.name;
        let is_new = compiler.catalog.questions.iter().all(|other| other.name != *name.get_ref());
        let message =
            format!("there is already a question `{name}`; rename one, or give a step a `name`");
        compiler.diagnostics.require(is_new, name.span(), message);
        let implicit_cues =
            compiler.implicit_cues_for(name.get_ref()).filter(|_| keys.is_own).collect();
        let cues = [implicit_cues, resolve_cues(compiler, keys.cues, context)].concat();
        let kind = QuestionKind {
            name: name.get_ref().clone(),
            persona: match keys.persona {
                Some(text) => compiler.sentence(text, context),
                None => compiler.persona.clone(),
            },
            ask: compiler.needed_sentence(keys.ask, context),
            lead: compiler.needed_sentence(keys.lead, context),
            cues: cues.iter().map(|&(id, _)| id).collect(),
            recall: compiler.count_or(keys.recall, 0, 0..=16) as usize,
            linked: 0.0,
            options: Vec::new(),
            among_people: false,
            temperature: 1.0,
            voice: None,
        };
        compiler.catalog.questions.push(kind);
        Self { id: (compiler.catalog.questions.len() - 1).into(), cues }
    }

    /// Returns the cues that hold for the agent, and the memories that those and the question
    /// recall.
    pub(crate) fn situation(&self, scope: &mut Scope<'_>) -> Result<Situation, EvalError> {
        let society = scope.society;
        let catalog = scope.society.catalog;
        let mut situation = Situation { other: scope.other, ..Situation::default() };
        let group = |cue: &CueId| catalog.cues[cue.index()].group;
        for (cue, condition) in &self.cues {
            if condition.holds(scope)?
                && (group(cue).is_none()
                    || situation.cues.iter().all(|held| group(held) != group(cue)))
            {
                situation.cues.push(*cue);
            }
        }
        let topics = situation.cues.iter().map(|cue| cue.index());
        let topics = topics.filter(|&cue| catalog.cues[cue].effect.is_none());
        let topics = topics.chain([catalog.cues.len() + self.id.index()]);
        let topics: SmallVec<[&[f32]; 12]> =
            topics.filter_map(|topic| Some(catalog.relevance.get(topic)?.as_slice())).collect();
        let QuestionKind { linked, recall, .. } = *catalog.question(self.id);
        let query = RecallQuery { now: scope.tick, about: scope.other, linked, topics: &topics };
        situation.memories = society.recall(scope.me, &query, recall);
        Ok(situation)
    }
}

/// Resolves the names of cues to their ids and conditions, and checks that `context` has what each
/// needs.
pub(crate) fn resolve_cues(
    compiler: &mut Compiler<'_>,
    names: &[Text],
    context: ExprContext,
) -> Vec<(CueId, Expr)> {
    let mut cues: Vec<(CueId, Expr)> = Vec::new();
    for name in names {
        let found = compiler
            .find("cue", name, |catalog| catalog.cues.iter().map(|cue| &*cue.name).collect());
        let Some(index) = found else { continue };
        let is_listable = compiler.implicit_cues.iter().all(|(id, _)| id.index() != index);
        let message = format!("`{name}` holds without being listed; remove it here");
        compiler.diagnostics.require(is_listable, name.span(), message);
        let condition = compiler.cue_conditions[index].clone();
        let names_other = compiler.catalog.cues[index].text.mentions_other();
        let needs =
            condition.needs() | if names_other { ExprContext::OTHER } else { ExprContext::NONE };
        if let Some(reason) = context.lacks(needs) {
            compiler.diagnostics.error(name.span(), format!("`{name}` {reason}"));
        }
        let is_new = cues.iter().all(|(id, _)| id.index() != index);
        if compiler.diagnostics.require(is_new, name.span(), "this is in the list twice") {
            cues.push((index.into(), condition));
        }
    }
    cues
}
