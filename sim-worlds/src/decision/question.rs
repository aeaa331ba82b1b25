//! The part that every kind of choice shares: from cues to a question, and from its outcome to
//! changes.

use std::sync::Arc;

use sim_core::{
    Cause, Change, OptionKind, OptionSet, Outcome, PerOption, Question, RngDomain, SpeechForm,
    Template, Voice,
};
use smallvec::smallvec;

use super::observation::{ObservationBuilder, PromptKeys};
use crate::compile::{Compiler, OptionConditions};
use crate::config::{Named, OptionKeys, QuestionKeys, Spanned, Text};
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::{Consequence, Effects};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum QuestionRole {
    Solo {
        has_companion: bool,
    },
    Seek,
    /// Any later step of an encounter.
    Step,
    Talk,
    /// A step of a game, with what else the game has at hand.
    Play {
        extra: ExprContext,
        among_people: bool,
    },
    /// Telling a claim, or hearing it.
    Word,
    /// These two are a feed's.
    Read,
    Write,
}

impl QuestionRole {
    pub(crate) fn context(self) -> ExprContext {
        let pair = ExprContext::STATE | ExprContext::OTHER;
        match self {
            Self::Solo { has_companion: false } | Self::Write => ExprContext::STATE,
            Self::Solo { has_companion: true } | Self::Seek | Self::Step | Self::Word => pair,
            Self::Talk => pair | ExprContext::TALK,
            Self::Play { extra, .. } => pair | ExprContext::TALK | extra,
            Self::Read => pair | ExprContext::POST,
        }
    }

    /// Whether it is all talk, so that a voice must have a direction for every option.
    fn only_talks(self) -> bool {
        matches!(self, Self::Solo { .. } | Self::Talk)
    }

    /// Whether the agent picks a person, and not one of the options.
    fn is_among_people(self) -> bool {
        matches!(self, Self::Seek | Self::Play { among_people: true, .. })
    }
}

struct OptionRule {
    base: f64,
    when: Expr,
    weight: Expr,
    consequence: Consequence,
    /// For each bystander in a group.
    audience: Effects,
    ends: bool,
    is_spoken: bool,
}

pub(crate) struct QuestionBuilder {
    pub(crate) view: ObservationBuilder,
    pub(crate) purpose: RngDomain,
    /// Who is asked.
    pub(crate) when: Expr,

    options: Vec<OptionRule>,
    place: Arc<str>,
}

impl QuestionBuilder {
    /// Of a block's step, which has its `usual` name unless it is given one.
    pub(crate) fn step(
        c: &mut Compiler<'_>,
        file: &QuestionKeys<'_>,
        usual: &str,
        role: QuestionRole,
    ) -> Self {
        let name = file.name.clone().unwrap_or(Spanned::new(file.ask.span(), usual.into()));
        c.check_name(&name);
        Self::compile(c, &name, file, role)
    }

    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        file: &QuestionKeys<'_>,
        role: QuestionRole,
    ) -> Self {
        let context = role.context();
        let among_people = role.is_among_people();
        if among_people {
            check_among_people(compiler, &file.options);
        }
        if file.scene.is_none() {
            for option in file.options.values() {
                let belongs = "in a question that has a `scene`";
                compiler.refuse_misplaced(option.direction.as_ref(), belongs);
            }
        }
        let heard_in = if among_people { context | ExprContext::PICKED } else { context };

        let entries = compiler.entries(&file.options);
        let (allowed, message) = match among_people {
            true => (
                2..=2,
                "a choice among people needs two options: for a person, then against".into(),
            ),
            false => (
                2..=OptionSet::CAPACITY,
                format!("a question needs from 2 to {} options", OptionSet::CAPACITY),
            ),
        };
        compiler.diagnostics.require(
            allowed.contains(&entries.len()),
            file.options_span.clone(),
            message,
        );
        let (mut kinds, mut options) = (Vec::<OptionKind>::new(), Vec::new());
        for &(name, option) in &entries {
            let text = compiler.plain_text(option.text);
            let is_distinct = !text.is_empty() && kinds.iter().all(|other| other.text != text);
            compiler.diagnostics.require(
                is_distinct,
                option.text.span(),
                "each option needs a text of its own",
            );
            let base = compiler.bounded_or(option.base, 1.0, 0.000001..=1e6);
            let name = name.get_ref();
            kinds.push(OptionKind { name: name.clone(), text, base });
            options.push(OptionRule {
                base,
                when: compiler.when(option.when, context),
                weight: option
                    .weight
                    .as_ref()
                    .map_or(Expr::constant(1.0), |code| compiler.number(code, context)),
                consequence: Consequence::compile(
                    compiler,
                    name,
                    option.amount,
                    option.effects,
                    context,
                ),
                audience: Effects::compile(compiler, option.audience, heard_in),
                is_spoken: option.direction.is_some(),
                ends: option.ends.as_ref().is_some_and(|ends| *ends.get_ref()),
            });
        }

        let QuestionKeys { persona, ask, lead, cues, recall, .. } = *file;
        let view = ObservationBuilder::compile(
            compiler,
            &PromptKeys { name, persona, ask, lead, cues, recall, is_own: true },
            context,
        );
        let linked = compiler.bounded_or(file.linked, 0.0, 0.0..=1.0) as f32;
        let temperature = compiler.bounded_or(file.temperature, 1.0, 0.05..=100.0);
        let voice =
            file.scene.as_ref().map(|scene| voice(compiler, scene, &entries, role, context));
        let kind = &mut compiler.catalog.questions[view.id.index()];
        (kind.options, kind.among_people) = (kinds, among_people);
        (kind.linked, kind.temperature, kind.voice) = (linked, temperature, voice);
        // Who seeks is settled before there is anyone else in the scene.
        let asked_in = if role == QuestionRole::Seek { ExprContext::STATE } else { context };
        let when = compiler.when(file.when, asked_in | ExprContext::DICE);
        if !among_people {
            let spans = entries
                .iter()
                .map(|(name, option)| option.when.as_ref().map_or(name.span(), Spanned::span));
            let options = spans.zip(options.iter().map(|option| option.when.clone())).collect();
            compiler.menus.push(OptionConditions {
                name: name.to_string(),
                span: name.span(),
                asked_when: when.clone(),
                options,
            });
        }
        Self {
            view,
            purpose: RngDomain::new("question").and(name.get_ref()),
            when,
            options,
            place: compiler.diagnostics.place(&name.span()),
        }
    }

    /// The question of which option to take.
    pub(crate) fn question(&self, scope: &mut Scope<'_>) -> Result<Question, EvalError> {
        let (mut legal, mut weights) = (OptionSet::default(), PerOption::new());
        for (index, option) in self.options.iter().enumerate() {
            if option.when.holds(scope)? {
                legal.insert(index);
                weights.push(self.weight(index, scope)?);
            }
        }
        self.checked(
            Question {
                agent: scope.me,
                situations: smallvec![self.view.situation(scope)?],
                legal,
                weights,
                seat: None,
            },
            scope,
        )
    }

    /// The question of whom to pick, with one of the `candidates` as each scope's other. There is
    /// none if there is nobody.
    pub(crate) fn pick<'a>(
        &self,
        scope: &Scope<'_>,
        candidates: impl IntoIterator<Item = Scope<'a>>,
    ) -> Result<Option<Question>, EvalError> {
        let (situations, legal, weights, seat) = Default::default();
        let mut question = Question { agent: scope.me, situations, legal, weights, seat };
        for mut candidate in candidates {
            question.situations.push(self.view.situation(&mut candidate)?);
            question.weights.push(self.weight(0, &mut candidate)?);
        }
        (!question.situations.is_empty()).then(|| self.checked(question, scope)).transpose()
    }

    fn weight(&self, option: usize, scope: &mut Scope<'_>) -> Result<f32, EvalError> {
        let option = &self.options[option];
        Ok((option.base * option.weight.weight(scope)?) as f32)
    }

    /// Refuses a question that has no answer.
    fn checked(&self, question: Question, scope: &Scope<'_>) -> Result<Question, EvalError> {
        match question.weights.as_slice() {
            [] => Err(scope.fault(&self.place, "no option is open")),
            weights if weights.iter().all(|&weight| weight == 0.0) => Err(scope.fault(
                &self.place,
                "every weight is zero (add a little to one, as in `0.01 + friend`)",
            )),
            _ => Ok(question),
        }
    }

    pub(crate) fn changes(
        &self,
        scope: &mut Scope<'_>,
        outcome: &Outcome,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        self.options[outcome.option].consequence.changes(scope, Some(outcome.decision), quote, out)
    }

    /// What follows for a bystander, who is the other person in `scope`.
    pub(crate) fn overheard(
        &self,
        scope: &mut Scope<'_>,
        outcome: &Outcome,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        let OptionRule { consequence, audience, .. } = &self.options[outcome.option];
        let cause = Cause { event: consequence.event, decision: Some(outcome.decision) };
        audience.changes(scope, cause, quote, out)
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.options.iter().any(|it| it.consequence.is_contested() || it.audience.are_contested())
    }

    pub(crate) fn has_audience(&self) -> bool {
        self.options.iter().any(|option| !option.audience.0.is_empty())
    }

    /// Whether the model may put the outcome into words.
    pub(crate) fn is_spoken(&self, outcome: &Outcome) -> bool {
        self.options[outcome.option].is_spoken
    }

    /// Whether the outcome ends what it is a step of.
    pub(crate) fn ends(&self, outcome: &Outcome) -> bool {
        self.options[outcome.option].ends
    }
}

fn voice(
    compiler: &mut Compiler<'_>,
    scene: &Text,
    options: &[(&Text, &OptionKeys<'_>)],
    role: QuestionRole,
    context: ExprContext,
) -> Voice {
    let is_used = options.iter().any(|(_, option)| option.direction.is_some());
    let message = "with a `scene`, an option needs a `direction`";
    compiler.diagnostics.require(is_used || role.only_talks(), scene.span(), message);
    let scene = compiler.sentence(scene, context);
    let directions = options.iter().map(|(name, option)| match option.direction {
        Some(text) => compiler.sentence(text, context),
        None => {
            let message = "with a `scene`, every option needs a `direction`";
            compiler.diagnostics.require(!role.only_talks(), name.span(), message);
            Template::default()
        }
    });
    Voice { scene, directions: directions.collect(), form: SpeechForm::Line }
}

/// A choice among people scores the people, so its options have no terms of their own, and only
/// the first option has an outcome.
fn check_among_people(compiler: &mut Compiler<'_>, options: &Named<OptionKeys<'_>>) {
    for (index, option) in options.values().enumerate() {
        let belongs = "in an option outside a choice among people";
        compiler.refuse_misplaced(option.when.as_ref(), belongs);
        compiler.refuse_misplaced(option.base.as_ref(), belongs);
        if index > 0 {
            let belongs = "in the first option of a choice among people";
            compiler.refuse_misplaced(option.weight.as_ref(), belongs);
            compiler.refuse_misplaced(option.amount.as_ref(), belongs);
            compiler.refuse_misplaced(option.audience.first(), belongs);
            compiler.refuse_misplaced(option.effects.first(), belongs);
            compiler.refuse_misplaced(option.ends.as_ref(), belongs);
            compiler.refuse_misplaced(option.direction.as_ref(), belongs);
        }
    }
}
