//! The keys that questions share, whatever their role.
//!
//! Each block declares its own question type with [`question_config`], so the type and its schema
//! have only the keys of that role. It is a macro because `#[serde(flatten)]` loses spans and
//! cannot deny unknown keys.

use schemars::Schema;
use serde_json::json;

use super::history::HistoryConfig;
use super::misplaced::BELONGS;
use super::options::OptionKeys;
use super::values::{Code, Count, Named, Number, Span, Spanned, Text};

/// The keys that every role's question is compiled from. A key that a role lacks is `None`.
pub(crate) struct QuestionKeys<'a> {
    pub(crate) ask: &'a Text,
    pub(crate) lead: &'a Text,
    pub(crate) options: Named<OptionKeys<'a>>,
    pub(crate) options_span: Span,
    pub(crate) cues: &'a [Text],
    pub(crate) recall: &'a Option<Count>,
    pub(crate) history: &'a Option<Spanned<HistoryConfig>>,
    pub(crate) persona: &'a Option<Text>,
    pub(crate) temperature: &'a Option<Number>,
    pub(crate) name: &'a Option<Text>,
    pub(crate) when: &'a Option<Code>,
    pub(crate) linked: &'a Option<Number>,
    pub(crate) scene: &'a Option<Text>,
}

impl QuestionKeys<'_> {
    pub(crate) fn option_names(&self) -> Vec<String> {
        self.options.keys().map(|name| name.get_ref().clone()).collect()
    }
}

/// Declares the config type of one role's question.
///
/// The type has the keys of every question, the optional keys listed after `with` (any of `name`,
/// `when`, `linked` and `scene`), and the fields in its braces.
macro_rules! question_config {
    (
        $(#[$meta:meta])*
        struct $config:ident of $option:ident with [$($key:ident),*] { $($field:tt)* }
    ) => {
        question_config!(($(#[$meta])* $config $option $($key)*) [$($field)*] $($key)*);
    };
    // Each of these rules adds one optional key.
    ($head:tt [$($field:tt)*] name $($rest:ident)*) => {
        question_config!($head [
            /// The name that the tables use for this step.
            pub(crate) name: Option<Text>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] when $($rest:ident)*) => {
        question_config!($head [
            /// The agents for whom this holds are asked [everyone].
            pub(crate) when: Option<Code>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] linked $($rest:ident)*) => {
        question_config!($head [
            /// The weight in recall of memories about people who are linked to the other person
            /// [0].
            pub(crate) linked: Option<Number>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] scene $($rest:ident)*) => {
        question_config!($head [
            /// This prompt asks for a script, in which the model may put the picks into words.
            pub(crate) scene: Option<Text>,
            $($field)*
        ] $($rest)*);
    };
    // No optional key is left, so this rule writes the type.
    (($(#[$meta:meta])* $config:ident $option:ident $($key:ident)*) [$($field:tt)*]) => {
        $(#[$meta])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[schemars(transform = super::questions::explain_misplaced_keys)]
        pub(crate) struct $config {
            /// The question that the agent is asked, such as "What will you do today?"
            pub(crate) ask: Text,
            /// The start of the answer, which each option continues, such as "So today I will".
            pub(crate) lead: Text,
            /// The options that the agent picks from. There must be at least two.
            pub(crate) options: Spanned<Named<$option>>,
            /// The cues that the prompt may show, in order.
            #[serde(default)]
            pub(crate) cues: Vec<Text>,
            /// The number of memories that the prompt shows [0].
            pub(crate) recall: Option<Count>,
            /// The number of the agent's latest events that the prompt shows in order, or
            /// { last = N, of = [KINDS] } for some kinds of memory only [0].
            pub(crate) history: Option<Spanned<super::history::HistoryConfig>>,
            /// This replaces `population.persona` for this question.
            pub(crate) persona: Option<Text>,
            /// A value above 1 softens the model's differences between agents [1].
            pub(crate) temperature: Option<Number>,
            $($field)*
        }

        impl $config {
            pub(crate) fn keys(&self) -> super::questions::QuestionKeys<'_> {
                let options = self.options.get_ref().iter();
                let mut keys = super::questions::QuestionKeys {
                    ask: &self.ask,
                    lead: &self.lead,
                    options: options.map(|(name, option)| (name.clone(), option.keys())).collect(),
                    options_span: self.options.span(),
                    cues: &self.cues,
                    recall: &self.recall,
                    history: &self.history,
                    persona: &self.persona,
                    temperature: &self.temperature,
                    name: &None,
                    when: &None,
                    linked: &None,
                    scene: &None,
                };
                $(keys.$key = &self.$key;)*
                keys
            }
        }
    };
}
pub(super) use question_config;

/// Records where each key belongs, for the message about a key that this role does not have.
pub(super) fn explain_misplaced_keys(schema: &mut Schema) {
    let places = json!({
        "name": "in a step of an encounter, a game, a claim or a feed",
        "when": "in a choice, in `seek`, or in a step of a game, a claim or a feed",
        "every": "in a choice or in `seek`",
        "on": "in a choice or in `seek`",
        "with": "in a choice",
        "linked": "in a question about another person",
        "known": "in `seek`",
        "strangers": "in `seek`",
        "salience": "in `seek`, or in a choice among places",
        "pool": "beside `salience`",
        "among": "in a choice or a game's step",
        "reaches": "in a choice or an event",
        "strangers_from": "in `seek`",
        "turns": "in a conversation or a game's step",
        "in_turn": "in a game's step",
        "then": "in a game's step",
        "each": "in a game's step that has neither `among` nor `in_turn`",
        "elects": "in a game's step that has `among`",
        "scene": "in a choice, a conversation, or a step of a game, a claim or a feed",
    });
    schema.insert(BELONGS.into(), places);
}
