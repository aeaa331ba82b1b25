//! The keys of `[conversations]`.

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

question_config! {
    /// A question that people answer in turn.
    struct ConversationConfig of ConversationOptionConfig with [linked, scene] {
        /// The largest number of turns in one conversation [4].
        pub(crate) turns: Option<Count>,
        /// The listener is asked this about each line that has words.
        pub(crate) hear: Option<ReceptionConfig>,
    }
}

option_config! {
    struct ConversationOptionConfig with [base, when, amount, audience, ends, direction] {}
}

question_config! {
    /// The question of how a line is received.
    struct ReceptionConfig of ReceptionOptionConfig with [name, when, linked] {
        /// The lines that the question is calibrated on [twelve kind, plain and cruel ones].
        #[serde(default)]
        pub(crate) examples: Vec<Text>,
    }
}

option_config! {
    struct ReceptionOptionConfig with [base, when, amount] {}
}
