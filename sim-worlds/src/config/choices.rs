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
        /// The people whom an option's `audience` applies to, such as "at(here)" or "everyone".
        pub(crate) reaches: Option<Text>,
        /// The agent picks one of a shortlist of places of this kind. The first option is for a
        /// place, and the second is against.
        pub(crate) among: Option<Text>,
        /// Only the places for which this holds can be shortlisted [all].
        pub(crate) open: Option<Code>,
        /// The shortlist has the places that are nearest to this anchor ["here"].
        pub(crate) from: Option<Text>,
        /// The number of places that are shortlisted [3].
        pub(crate) shortlist: Option<Count>,
        /// This weight says how likely a place is to be shortlisted. A weight of 0 rules it out.
        pub(crate) salience: Option<Code>,
        /// With `salience`, this many of the nearest places are weighed [four times `shortlist`].
        pub(crate) pool: Option<Count>,
    }
}

option_config! {
    struct ChoiceOptionConfig with [base, when, amount, audience, direction] {
        /// The option is open: an agent who picks it then tells this story, which says what it does.
        pub(crate) story: Option<Text>,
    }
}
