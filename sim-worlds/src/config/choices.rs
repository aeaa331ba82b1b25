//! The keys of `[choices]`.

use super::events::CompanionKind;
use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

question_config! {
    /// A question that each agent answers by itself.
    struct ChoiceConfig of ChoiceOptionConfig with [when, linked, scene] {
        /// It is asked once in this many ticks [1].
        pub(crate) every: Option<Count>,
        /// On which of those ticks [the last].
        pub(crate) on: Option<Count>,
        /// Who `other` is drawn from.
        pub(crate) with: Option<Spanned<CompanionKind>>,
    }
}

option_config! {
    struct ChoiceOptionConfig with [base, when, amount, direction] {}
}
