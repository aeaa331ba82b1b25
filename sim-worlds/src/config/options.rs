//! The keys that the options of questions share, whatever the question's role.

use schemars::Schema;
use serde_json::json;

use super::misplaced::BELONGS;
use super::values::{Code, Number, Spanned, Text};

/// The keys that every role's option is compiled from. A key that a role lacks is `None` or empty.
pub(crate) struct OptionKeys<'a> {
    pub(crate) text: &'a Text,
    pub(crate) weight: &'a Option<Code>,
    pub(crate) effects: &'a [Text],
    pub(crate) base: &'a Option<Number>,
    pub(crate) when: &'a Option<Code>,
    pub(crate) amount: &'a Option<Code>,
    pub(crate) audience: &'a [Text],
    pub(crate) ends: &'a Option<Spanned<bool>>,
    pub(crate) direction: &'a Option<Text>,
}

/// Declares the config type of one role's options.
///
/// The type has the keys of every option, the optional keys listed after `with` (any of `base`,
/// `when`, `amount`, `audience`, `ends` and `direction`), and the fields in its braces.
macro_rules! option_config {
    ($(#[$meta:meta])* struct $config:ident with [$($key:ident),*] { $($field:tt)* }) => {
        option_config!(($(#[$meta])* $config $($key)*) [$($field)*] $($key)*);
    };
    // Each of these rules adds one optional key.
    ($head:tt [$($field:tt)*] base $($rest:ident)*) => {
        option_config!($head [
            /// The option's base rate, relative to those of the other options [1].
            pub(crate) base: Option<Number>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] when $($rest:ident)*) => {
        option_config!($head [
            /// The option can be picked only if this holds [always].
            pub(crate) when: Option<Code>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] amount $($rest:ident)*) => {
        option_config!($head [
            /// This value is logged with the option's event, and its effects can use it.
            pub(crate) amount: Option<Code>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] audience $($rest:ident)*) => {
        option_config!($head [
            /// These effects apply once for each bystander or person reached, who is `other`.
            #[serde(default)]
            pub(crate) audience: Vec<Text>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] ends $($rest:ident)*) => {
        option_config!($head [
            /// Whether picking the option skips all later steps or turns [false].
            pub(crate) ends: Option<Spanned<bool>>,
            $($field)*
        ] $($rest)*);
    };
    ($head:tt [$($field:tt)*] direction $($rest:ident)*) => {
        option_config!($head [
            /// The stage direction that introduces the option's spoken line, such as "joking".
            pub(crate) direction: Option<Text>,
            $($field)*
        ] $($rest)*);
    };
    // No optional key is left, so this rule writes the type.
    (($(#[$meta:meta])* $config:ident $($key:ident)*) [$($field:tt)*]) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[schemars(transform = super::options::explain_misplaced_keys)]
        $(#[$meta])*
        pub(crate) struct $config {
            /// The text that the model scores. One common word works best.
            pub(crate) text: Text,
            /// This multiplies `base` when the rules answer [1].
            pub(crate) weight: Option<Code>,
            /// The changes that the option makes, such as "energy -= 10".
            #[serde(default)]
            pub(crate) effects: Vec<Text>,
            $($field)*
        }

        impl $config {
            fn keys(&self) -> super::options::OptionKeys<'_> {
                let mut keys = super::options::OptionKeys {
                    text: &self.text,
                    weight: &self.weight,
                    effects: &self.effects,
                    base: &None,
                    when: &None,
                    amount: &None,
                    audience: &[],
                    ends: &None,
                    direction: &None,
                };
                $(keys.$key = &self.$key;)*
                keys
            }
        }
    };
}
pub(super) use option_config;

/// Records where each key belongs, for the message about a key that this role does not have.
pub(super) fn explain_misplaced_keys(schema: &mut Schema) {
    let places = json!({
        "base": "in a question that picks an option, and this one picks a person",
        "when": "in a question that picks an option, and this one picks a person",
        "amount": "outside a feed and the questions about an open action, whose amount is the post or the invention",
        "audience": "in a choice, a conversation or a game",
        "does": "in a feed",
        "story": "in an option of a choice",
        "ends": "in a question that a later step or turn follows",
        "direction": "in a question that has a `scene`, which an encounter's steps cannot have",
    });
    schema.insert(BELONGS.into(), places);
}
