//! The keys of `[conversations]`.

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

question_config! {
    /// A question that people answer in turn.
    struct ConversationConfig of ConversationOptionConfig with [linked, scene] {
        /// The largest number of turns in one conversation [4].
        pub(crate) turns: Option<Count>,
    }
}

option_config! {
    struct ConversationOptionConfig with [base, when, amount, audience, ends, direction] {}
}
