//! The keys of `[choices]`.

use super::events::CompanionKind;
use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

question_config! {
    /// A question that each agent answers by itself.
    struct ChoiceConfig of ChoiceOptionConfig with [when, linked, scene] {
        /// The question is asked once in this many ticks [1].
        pub(crate) every: Option<Count>,
        /// The tick, within each period of `every` ticks, on which it is asked [the last].
        pub(crate) on: Option<Count>,
        /// The relation from which `other` is drawn at random.
        pub(crate) with: Option<Spanned<CompanionKind>>,
    }
}

option_config! {
    struct ChoiceOptionConfig with [base, when, amount, direction] {}
}
