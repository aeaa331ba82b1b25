//! What an agent sees when it is asked: the cues that hold, and the memories that they bring up.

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
    /// Whether an agent answers it, and no judge or narrator.
    pub(crate) is_own: bool,
}

pub(crate) struct ObservationBuilder {
    pub(crate) id: QuestionId,
    cues: Vec<(CueId, Expr)>,
}

impl ObservationBuilder {
    /// Adds a kind of question to the catalog, which the caller must give its options.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        wording: &PromptKeys<'_>,
        context: ExprContext,
    ) -> Self {
        let name = wording.name;
        let is_new = compiler.catalog.questions.iter().all(|other| other.name != *name.get_ref());
        let message =
            format!("there is already a question `{name}`; rename one, or give a step a `name`");
        compiler.diagnostics.require(is_new, name.span(), message);
        let unlisted = compiler.unlisted_cues(name.get_ref()).filter(|_| wording.is_own).collect();
        let cues = [unlisted, cues(compiler, wording.cues, context)].concat();
        let kind = QuestionKind {
            name: name.get_ref().clone(),
            persona: match wording.persona {
                Some(text) => compiler.sentence(text, context),
                None => compiler.persona.clone(),
            },
            ask: compiler.sentence(wording.ask, context),
            lead: compiler.sentence(wording.lead, context),
            cues: cues.iter().map(|&(id, _)| id).collect(),
            recall: compiler.count_or(wording.recall, 0, 0..=16) as usize,
            linked: 0.0,
            options: Vec::new(),
            among_people: false,
            temperature: 1.0,
            voice: None,
        };
        compiler.catalog.questions.push(kind);
        Self { id: (compiler.catalog.questions.len() - 1).into(), cues }
    }

    pub(crate) fn situation(&self, scope: &mut Scope<'_>) -> Result<Situation, EvalError> {
        let (society, catalog) = (scope.society, scope.society.catalog);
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
        let reminder = RecallQuery { now: scope.tick, about: scope.other, linked, topics: &topics };
        situation.memories = society.recall(scope.me, &reminder, recall);
        Ok(situation)
    }
}

pub(crate) fn cues(
    compiler: &mut Compiler<'_>,
    names: &[Text],
    context: ExprContext,
) -> Vec<(CueId, Expr)> {
    let mut cues: Vec<(CueId, Expr)> = Vec::new();
    for name in names {
        let found =
            compiler.find("cue", name, |its| its.cues.iter().map(|cue| &*cue.name).collect());
        let Some(index) = found else { continue };
        let is_listable = compiler.unlisted.iter().all(|it| it.0.index() != index);
        let message = format!("`{name}` holds without being listed; remove it here");
        compiler.diagnostics.require(is_listable, name.span(), message);
        let condition = compiler.cues[index].clone();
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
