//! What the model writes or rates for a kind of question, besides scoring its options.

use super::template::Template;

/// How an answer is put into words.
#[derive(Clone, Debug)]
pub struct Voice {
    /// The request for the script.
    pub scene: Template,
    /// For each option, what the script says before the spoken words.
    pub directions: Vec<Template>,
    pub form: SpeechForm,
    pub readership: Readership,
}

/// Who reads a voice's output, which sets its claim on the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readership {
    /// A listener, a table or nobody, as with a conversation or a diary.
    Few,
    /// Many agents, as with a post or a speech.
    Many,
    /// The rules, which cannot go on without it, as with a referee's verdict.
    Rules,
}

/// The form that a voice's output takes.
#[derive(Clone, Debug, PartialEq)]
pub enum SpeechForm {
    /// A line of a script.
    Line,
    /// A sentence, and then the numbers with these names, each on a line of its own.
    Story(Vec<String>),
    /// A sentence that says what the agent does. The world keeps a `repertoire` of this many.
    Action { repertoire: usize },
    /// The kind of an action, with no words. There is one kind for each of the question's options,
    /// and the last is that of impossible actions.
    Verdict(Vec<ActionKind>),
    /// Ratings, with no words. Each of the directions is a question about the conversation, and the
    /// options are the ratings that it may get.
    Ratings,
}

/// One of the kinds that a referee sorts actions into.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionKind {
    /// The index of the kind's verb. An action of a kind that has none is refused.
    pub verb: Option<usize>,
    pub meaning: String,
    pub examples: Vec<String>,
}
