//! Builds what an agent sees when it is asked: the cues that hold, the memories that it recalls,
//! its latest events, and the numbers in its sentences.

use sim_core::{
    CueId, HistoryWindow, NumberId, NumberValues, QuestionId, QuestionKind, RecallQuery, Situation,
    Template, Voice,
};
use smallvec::SmallVec;

use super::cues::CueTest;
use super::number_slots;
use crate::compile::Compiler;
use crate::compile::memory_use::RecallUse;
use crate::config::{Count, HistoryConfig, Spanned, Text};
use crate::expr::{EvalError, Expr, ExprContext, Lanes, Scope};

/// The most memories that a question recalls, and the most events in its history.
const MAX_MEMORIES: u32 = 16;

/// The keys that a question and a story share.
pub(crate) struct PromptKeys<'a> {
    pub(crate) name: &'a Text,
    pub(crate) persona: &'a Option<Text>,
    pub(crate) ask: &'a Text,
    pub(crate) lead: &'a Text,
    pub(crate) cues: &'a [Text],
    pub(crate) recall: &'a Option<Count>,
    pub(crate) history: &'a Option<Spanned<HistoryConfig>>,
    /// Whether an agent answers, rather than a judge or a narrator. Only an agent gets implicit
    /// cues.
    pub(crate) is_own: bool,
}

/// Builds an agent's situation for one kind of question.
pub(crate) struct ObservationBuilder {
    pub(crate) id: QuestionId,
    cues: Vec<(CueId, CueTest)>,
    history: Option<HistoryWindow>,
    /// Whether each situation is about a place.
    has_place: bool,
    /// The numbers of all the question's sentences, including its voice's.
    numbers: Vec<(NumberId, Expr)>,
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
        let implicit_cues: Vec<_> =
            compiler.implicit_cues_for(name.get_ref()).filter(|_| keys.is_own).collect();
        for &cue in &implicit_cues {
            if let Some(reason) = context.lacks(compiler.cue_needs(cue)) {
                let message = format!(
                    "the condition of `{}` {reason}",
                    compiler.catalog.cues[cue.index()].name
                );
                compiler.diagnostics.error(name.span(), message);
            }
        }
        let cues = [implicit_cues, resolve_cues(compiler, keys.cues, context)].concat();
        let history = keys.history.as_ref().and_then(|config| compile_history(compiler, config));
        let kind = QuestionKind {
            name: name.get_ref().clone(),
            persona: match keys.persona {
                Some(text) => compiler.sentence(text, context),
                None => compiler.persona.clone(),
            },
            ask: compiler.needed_sentence(keys.ask, context),
            lead: compiler.needed_sentence(keys.lead, context),
            cues: cues.clone(),
            recall: compiler.count_or(keys.recall, 0, 0..=MAX_MEMORIES) as usize,
            history: history.as_ref().map_or(0, |window| window.last),
            linked: 0.0,
            options: Vec::new(),
            has_shortlist: false,
            temperature: 1.0,
            voice: None,
            open_options: Vec::new(),
            is_about_words: false,
            fit: None,
        };
        let id = compiler.catalog.questions.len().into();
        if let Some(recall) = keys.recall.as_ref().filter(|_| kind.recall > 0) {
            let is_about_person = context.has(ExprContext::OTHER);
            let recall = RecallUse { question: id, span: recall.span(), is_about_person };
            compiler.memory_use.recalls.push(recall);
        }
        let cues = cues.into_iter().map(|cue| (cue, CueTest::new(compiler, cue))).collect();
        let mut builder = Self {
            id,
            cues,
            history,
            has_place: context.has(ExprContext::PLACE),
            numbers: Vec::new(),
        };
        builder.add_numbers(compiler, kind.templates(&compiler.catalog));
        compiler.catalog.questions.push(kind);
        builder
    }

    /// Says how the model puts the question's answers into words.
    pub(crate) fn set_voice(&mut self, compiler: &mut Compiler<'_>, voice: Voice) {
        self.add_numbers(compiler, voice.directions.iter().chain([&voice.scene]));
        compiler.catalog.questions[self.id.index()].voice = Some(voice);
    }

    fn add_numbers<'a>(
        &mut self,
        compiler: &Compiler<'_>,
        templates: impl Iterator<Item = &'a Template>,
    ) {
        for id in templates.flat_map(Template::numbers) {
            if self.numbers.iter().all(|(known, _)| *known != id) {
                self.numbers.push((id, compiler.number_expressions[id.index()].clone()));
            }
        }
    }

    /// Returns the situation of a scope's one agent.
    pub(crate) fn situation(&self, scope: &mut Scope<'_>) -> Result<Situation, EvalError> {
        let mut situation = Situation::default();
        self.fill(scope, [&mut situation].into_iter()).map(|()| situation)
    }

    /// Fills an empty situation for each lane with the cues that hold for the agent, the memories
    /// that those and the question recall, the agent's history, and the values of the numbers.
    pub(crate) fn fill<'s, const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        situations: impl Iterator<Item = &'s mut Situation>,
    ) -> Result<(), EvalError> {
        let society = scope.society;
        let catalog = &**society.catalog;
        let mut situations: SmallVec<[_; 64]> = situations.collect();
        let mut groups = SmallVec::<[(usize, Lanes); 16]>::new();
        for (cue, test) in &self.cues {
            let mut holding = test.passing(scope)?;
            if let Some(group) = catalog.cues[cue.index()].group {
                let rivals = groups.iter().filter(|(other, _)| *other == group);
                holding = rivals.fold(holding, |lanes, &(_, taken)| lanes - taken);
                groups.push((group, holding));
            }
            holding.iter().for_each(|lane| situations[lane].cues.push(*cue));
        }
        let QuestionKind { linked, recall, .. } = *catalog.question(self.id);
        if recall > 0 {
            let agents = scope.agents[..situations.len()].chunk_by(PartialEq::eq);
            agents.for_each(|same| society.memories(same[0]).prefetch());
        }
        for (lane, situation) in situations.into_iter().enumerate() {
            let agent = scope.agents[lane];
            situation.other = scope.other_in(lane);
            situation.place = self.has_place.then_some(scope.places[lane]);
            if recall > 0 {
                let topics = situation.cues.iter().map(|cue| cue.index());
                let topics = topics.filter(|&cue| catalog.cues[cue].effect.is_none());
                let topics = topics.chain([catalog.cues.len() + self.id.index()]);
                let topics: SmallVec<[&[f32]; 12]> = topics
                    .filter_map(|topic| Some(catalog.relevance.get(topic)?.as_slice()))
                    .collect();
                let query = RecallQuery {
                    now: scope.tick,
                    about: situation.other,
                    linked,
                    topics: &topics,
                };
                situation.memories = society.recall(agent, &query, recall);
            }
            if let Some(window) = &self.history {
                situation.add_history(society.memories(agent).latest(window));
            }
            if !self.numbers.is_empty() {
                situation.number_values = self.number_values(situation, &mut scope.lane(lane))?;
            }
        }
        Ok(())
    }

    /// Evaluates the numbers. Those of a cue that does not hold, or of an option's direction, may
    /// fail: the cue's condition or the option's may be what rules out a division by zero.
    #[inline(never)]
    fn number_values(
        &self,
        situation: &Situation,
        scope: &mut Scope<'_>,
    ) -> Result<NumberValues, EvalError> {
        let catalog = scope.society.catalog;
        let kind = catalog.question(self.id);
        let is_in_prompt = |number: NumberId| {
            let cues = situation.cues.iter().map(|cue| &catalog.cues[cue.index()].text);
            let scene = kind.voice.as_ref().map(|voice| &voice.scene);
            let templates = cues.chain([&kind.persona, &kind.ask, &kind.lead]).chain(scene);
            templates.flat_map(Template::numbers).any(|shown| shown == number)
        };
        let mut failure = None;
        let numbers = self.numbers.iter().map(|(id, expr)| (*id, expr));
        let values = number_slots::evaluate(numbers, kind, situation, scope, |number, error| {
            if is_in_prompt(number) {
                failure.get_or_insert(error);
            }
        });
        failure.map_or(Ok(values), Err)
    }
}

/// Compiles a `history` key, and has agents keep the events for it. Returns `None` if it shows none.
fn compile_history(
    compiler: &mut Compiler<'_>,
    config: &Spanned<HistoryConfig>,
) -> Option<HistoryWindow> {
    let (last, names) = match config.get_ref() {
        HistoryConfig::Last(last) => (Count::new(config.span(), *last), None),
        HistoryConfig::Table(table) => (table.last.clone(), table.of.as_ref()),
    };
    let of = names.map(|names| {
        let message = "this needs a kind of memory; leave it out to show all kinds";
        compiler.diagnostics.require(!names.get_ref().is_empty(), names.span(), message);
        names.get_ref().iter().filter_map(|name| compiler.memory_kind(name)).collect()
    });
    let span = names.map_or(last.span(), Spanned::span);
    let window = HistoryWindow { last: compiler.count(&last, 0..=MAX_MEMORIES) as usize, of };
    if window.last == 0 {
        return None;
    }
    if !compiler.catalog.histories.contains(&window) {
        compiler.catalog.histories.push(window.clone());
    }
    compiler.memory_use.histories.push((span, window.clone()));
    Some(window)
}

/// Resolves the names of cues to their ids, and checks that `context` has what each needs.
pub(crate) fn resolve_cues(
    compiler: &mut Compiler<'_>,
    names: &[Text],
    context: ExprContext,
) -> Vec<CueId> {
    let mut cues = Vec::new();
    for name in names {
        let found = compiler
            .find("cue", name, |catalog| catalog.cues.iter().map(|cue| &*cue.name).collect());
        let Some(index) = found else { continue };
        let is_listable = compiler.implicit_cues.iter().all(|(id, _)| id.index() != index);
        let message = format!("`{name}` holds without being listed; remove it here");
        compiler.diagnostics.require(is_listable, name.span(), message);
        if let Some(reason) = context.lacks(compiler.cue_needs(index.into())) {
            compiler.diagnostics.error(name.span(), format!("`{name}` {reason}"));
        }
        let is_new = !cues.contains(&index.into());
        if compiler.diagnostics.require(is_new, name.span(), "this is in the list twice") {
            cues.push(index.into());
        }
    }
    cues
}
