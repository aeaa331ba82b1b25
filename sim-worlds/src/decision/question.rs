//! Compiles what every kind of choice has: its prompt, its options and their effects. `round.rs`
//! builds the questions from them, and turns their outcomes into changes.

use std::sync::Arc;

use sim_core::{
    Cause, Changes, OptionKind, OptionSet, Outcome, Readership, RngDomain, SpeechForm, Template,
    Voice,
};

use super::fit::FitRule;
use super::observation::{ObservationBuilder, PromptKeys};
use crate::compile::{ChoiceOutline, Compiler};
use crate::config::{Named, OptionKeys, QuestionKeys, Spanned, Text};
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::audience::Audience;
use crate::runtime::{Consequence, Effects};

/// The place of a question in its block, which decides the context of its expressions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum QuestionRole {
    /// A choice that an agent makes by itself.
    Solo { has_companion: bool },
    /// A choice among places.
    Places,
    /// The first step of an encounter.
    Seek,
    /// Any later step of an encounter.
    Step,
    /// A turn of a conversation.
    Talk,
    /// A step of a game. `extra` is any further context that the game supplies.
    Play { extra: ExprContext, has_shortlist: bool },
    /// The telling or the hearing of a claim. `extra` has the place of any gathering.
    Claim { extra: ExprContext },
    /// A question about an open action: whether to repeat it or, with another person, to accept it.
    Action { extra: ExprContext },
    /// The reaction to a post in a feed.
    Read,
    /// The choice of whether to write a post.
    Write,
}

impl QuestionRole {
    pub(crate) fn context(self) -> ExprContext {
        let pair = ExprContext::STATE | ExprContext::OTHER;
        match self {
            Self::Solo { has_companion: false } | Self::Write => ExprContext::STATE,
            Self::Solo { has_companion: true } | Self::Seek | Self::Step => pair,
            Self::Claim { extra } => pair | extra,
            Self::Action { extra } => ExprContext::STATE | ExprContext::ACTION | extra,
            Self::Places => ExprContext::STATE | ExprContext::PLACE,
            Self::Talk => pair | ExprContext::CONVERSATION,
            Self::Play { extra, .. } => pair | ExprContext::CONVERSATION | extra,
            Self::Read => pair | ExprContext::POST,
        }
    }

    /// Returns whether every option is spoken, so that a `scene` needs a direction for each one.
    fn is_always_spoken(self) -> bool {
        matches!(self, Self::Solo { .. } | Self::Talk)
    }

    /// Returns whether the agent picks a person or a place, rather than one of the options.
    fn has_shortlist(self) -> bool {
        matches!(self, Self::Seek | Self::Places | Self::Play { has_shortlist: true, .. })
    }
}

/// The compiled rules of one option.
pub(super) struct OptionRule {
    pub(super) base: f64,
    pub(super) when: Expr,
    pub(super) weight: Expr,
    pub(super) consequence: Consequence,
    /// The effects that apply for each bystander in a group.
    pub(super) audience: Effects,
    ends: bool,
    is_spoken: bool,
}

/// Builds the questions of one kind, and turns their outcomes into changes.
pub(crate) struct QuestionBuilder {
    pub(crate) name: String,
    pub(crate) observation: ObservationBuilder,
    pub(crate) domain: RngDomain,
    /// The agents for whom this holds are asked.
    pub(crate) when: Expr,
    pub(super) options: Vec<OptionRule>,
    /// The fit to people's choices, which takes the place of the options' weights where it applies.
    pub(super) fit: Option<FitRule>,
    /// The people whom the options' `audience` applies to, outside any group.
    pub(crate) reach: Option<Audience>,
    /// The place where the question is written, for errors during a run.
    pub(super) place: Arc<str>,
}

impl QuestionBuilder {
    /// Compiles a step of a block. It is called `default_name` unless it has a `name` key.
    pub(crate) fn compile_step(
        compiler: &mut Compiler<'_>,
        keys: &QuestionKeys<'_>,
        default_name: &str,
        role: QuestionRole,
    ) -> Self {
        let name = keys.name.clone().unwrap_or(Spanned::new(keys.ask.span(), default_name.into()));
        compiler.check_name(&name);
        Self::compile(compiler, &name, keys, role)
    }

    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        keys: &QuestionKeys<'_>,
        role: QuestionRole,
    ) -> Self {
        let context = role.context();
        let has_shortlist = role.has_shortlist();
        if has_shortlist {
            check_shortlist_options(compiler, &keys.options);
        }
        if keys.scene.is_none() {
            for option in keys.options.values() {
                let belongs = "in a question that has a `scene`";
                compiler.refuse_misplaced(option.direction.as_ref(), belongs);
            }
        }
        let picks_person = has_shortlist && role != QuestionRole::Places;
        let audience_context =
            context | if picks_person { ExprContext::PICKED } else { ExprContext::OTHER };

        let entries = compiler.entries(&keys.options);
        let (allowed, message) = match has_shortlist {
            true => (
                2..=2,
                "a choice among people or places needs two options: for one, then against".into(),
            ),
            false => (
                2..=OptionSet::CAPACITY,
                format!("a question needs from 2 to {} options", OptionSet::CAPACITY),
            ),
        };
        compiler.diagnostics.require(
            allowed.contains(&entries.len()),
            keys.options_span.clone(),
            message,
        );
        // A seeker's `when` is tested before there is any other person or any place.
        let when_context = if matches!(role, QuestionRole::Seek | QuestionRole::Places) {
            ExprContext::STATE
        } else {
            context
        };
        let when = compiler.condition_or_true(keys.when, when_context | ExprContext::RANDOM);
        // Other roles may test `when` with another pair of people than the options have.
        let guard = if matches!(role, QuestionRole::Solo { .. } | QuestionRole::Places) {
            when.clone()
        } else {
            Expr::constant(1.0)
        };
        let mut kinds = Vec::<OptionKind>::new();
        let mut options = Vec::new();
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
            let when = compiler
                .guarded(&guard, |compiler| compiler.condition_or_true(option.when, context));
            let (weight, consequence) = compiler.guarded(&guard, |compiler| {
                compiler.guarded(&when, |compiler| {
                    let weight = compiler.number_or(option.weight, 1.0, context);
                    (
                        weight,
                        Consequence::compile(
                            compiler,
                            name,
                            option.amount,
                            option.effects,
                            context,
                        ),
                    )
                })
            });
            options.push(OptionRule {
                base,
                when,
                weight,
                consequence,
                audience: Effects::compile(compiler, option.audience, audience_context),
                is_spoken: option.direction.is_some(),
                ends: option.ends.as_ref().is_some_and(|ends| *ends.get_ref()),
            });
        }

        let QuestionKeys { persona, ask, lead, cues, recall, history, .. } = *keys;
        let prompt_keys =
            PromptKeys { name, persona, ask, lead, cues, recall, history, is_own: true };
        let mut observation = compiler.guarded(&guard, |compiler| {
            ObservationBuilder::compile(compiler, &prompt_keys, context)
        });
        let linked = compiler.bounded_or(keys.linked, 0.0, 0.0..=1.0) as f32;
        let temperature = compiler.bounded_or(keys.temperature, 1.0, 0.05..=100.0);
        if let Some(scene) = keys.scene {
            let voice = compile_voice(compiler, scene, &entries, role, context);
            observation.set_voice(compiler, voice);
        }
        let fit = compiler.fits.get(name.get_ref().as_str()).cloned().map(|config| {
            let names: Vec<_> = kinds.iter().map(|option| option.name.as_str()).collect();
            compiler
                .guarded(&guard, |compiler| FitRule::compile(compiler, &config, &names, context))
        });
        let fit = fit.filter(|fit| !fit.is_off());
        let kind = &mut compiler.catalog.questions[observation.id.index()];
        kind.fit = fit.as_ref().map(|fit| fit.prior.clone());
        kind.options = kinds;
        kind.has_shortlist = has_shortlist;
        kind.linked = linked;
        kind.temperature = temperature;
        if !has_shortlist {
            let spans = entries
                .iter()
                .map(|(name, option)| option.when.as_ref().map_or(name.span(), Spanned::span));
            compiler.choices.push(ChoiceOutline {
                name: name.to_string(),
                span: name.span(),
                context,
                asked_when: when.clone(),
                options: spans.zip(options.iter().map(|option| option.when.clone())).collect(),
                amounts: options
                    .iter()
                    .map(|option| option.consequence.constant_amount())
                    .collect(),
            });
        }
        Self {
            name: name.to_string(),
            observation,
            domain: RngDomain::new("question").and(name.get_ref()),
            when,
            options,
            fit,
            reach: None,
            place: compiler.diagnostics.place(&name.span()),
        }
    }

    /// Has the model read the words of this question before a student answers it.
    pub(crate) fn mark_about_words(&self, compiler: &mut Compiler<'_>) {
        compiler.catalog.questions[self.observation.id.index()].is_about_words = true;
    }

    /// Gives this question's words the first claim on the budget for speech, since many read them.
    /// A run that 0.1.0 began goes on with the shares that it had.
    pub(crate) fn mark_public(&self, compiler: &mut Compiler<'_>) {
        if !compiler.is_first_format()
            && let Some(voice) = &mut compiler.catalog.questions[self.observation.id.index()].voice
        {
            voice.readership = Readership::Many;
        }
    }

    /// Returns whether any option has `ends = true`.
    pub(crate) fn can_end(&self) -> bool {
        self.options.iter().any(|option| option.ends)
    }

    /// Pushes the picked option's effects for a bystander, who is the other person in `scope`.
    pub(crate) fn bystander_changes(
        &self,
        scope: &mut Scope<'_>,
        outcome: &Outcome,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let OptionRule { consequence, audience, .. } = &self.options[outcome.option];
        let cause = Cause { event: consequence.event, decision: Some(outcome.decision) };
        audience.changes(scope, cause, quote, out)
    }

    /// Returns whether the result can depend on which agent's outcome is applied first.
    pub(crate) fn is_contested(&self) -> bool {
        self.options
            .iter()
            .any(|option| option.consequence.is_contested() || option.audience.are_contested())
    }

    pub(crate) fn has_audience(&self) -> bool {
        self.options.iter().any(|option| !option.audience.0.is_empty())
    }

    /// Returns whether the model may put the outcome into words.
    pub(crate) fn is_spoken(&self, outcome: &Outcome) -> bool {
        self.options[outcome.option].is_spoken
    }

    /// Returns whether the outcome ends the encounter, conversation or other sequence that it is a
    /// step of.
    pub(crate) fn ends(&self, outcome: &Outcome) -> bool {
        self.options[outcome.option].ends
    }
}

/// Compiles a question's `scene`, and the `direction` of each of its options.
fn compile_voice(
    compiler: &mut Compiler<'_>,
    scene: &Text,
    options: &[(&Text, &OptionKeys<'_>)],
    role: QuestionRole,
    context: ExprContext,
) -> Voice {
    let is_used = options.iter().any(|(_, option)| option.direction.is_some());
    let message = "with a `scene`, an option needs a `direction`";
    compiler.diagnostics.require(is_used || role.is_always_spoken(), scene.span(), message);
    let scene = compiler.request_sentence(scene, context);
    let directions = options.iter().map(|(name, option)| match option.direction {
        Some(text) => compiler.request_sentence(text, context),
        None => {
            let message = "with a `scene`, every option needs a `direction`";
            compiler.diagnostics.require(!role.is_always_spoken(), name.span(), message);
            Template::default()
        }
    });
    Voice {
        scene,
        directions: directions.collect(),
        form: SpeechForm::Line,
        readership: Readership::Few,
    }
}

/// Reports the keys that have no effect in a choice among people. Such a choice scores the people,
/// so its options have no `when` or `base`, and only the first option has an outcome.
fn check_shortlist_options(compiler: &mut Compiler<'_>, options: &Named<OptionKeys<'_>>) {
    for (index, option) in options.values().enumerate() {
        let belongs = "in a question that picks an option, and this one picks a person or a place";
        compiler.refuse_misplaced(option.when.as_ref(), belongs);
        compiler.refuse_misplaced(option.base.as_ref(), belongs);
        if index > 0 {
            let belongs = "in the first option of a choice among people or places";
            compiler.refuse_misplaced(option.weight.as_ref(), belongs);
            compiler.refuse_misplaced(option.amount.as_ref(), belongs);
            compiler.refuse_misplaced(option.audience.first(), belongs);
            compiler.refuse_misplaced(option.effects.first(), belongs);
            compiler.refuse_misplaced(option.ends.as_ref(), belongs);
            compiler.refuse_misplaced(option.direction.as_ref(), belongs);
        }
    }
}
