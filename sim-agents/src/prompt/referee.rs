//! The prompt that has a model sort an action into one of a world's kinds.

use sim_core::{ActionKind, Catalog, QuestionKind};
use sim_llm::{Prompt, ScoreRequest};

/// The number of each kind's examples that the prompt shows. More made SmolLM2-360M no better.
pub(crate) const SHOWN_EXAMPLES: usize = 2;

/// Builds the request that scores each of the `kinds` for an action. The action is the last entry
/// of a list of examples, so it has only a quoted text's place, and says nothing to the model.
pub(crate) fn request(
    catalog: &Catalog,
    question: &QuestionKind,
    kinds: &[ActionKind],
    chat: bool,
    action: &str,
) -> ScoreRequest {
    let labelled = || question.options.iter().map(|option| &option.text).zip(kinds);
    let entry = |action: &str| format!("\"{}\" =", action.replace('"', "'"));
    let meanings: Vec<_> =
        labelled().map(|(label, kind)| format!("{label}: {}", kind.meaning)).collect();
    let user = format!("Sort each action into one of these kinds.\n{}", meanings.join("\n"));
    let examples = (0..SHOWN_EXAMPLES).flat_map(|index| {
        labelled().map(move |(label, kind)| format!("{} {label}\n", entry(&kind.examples[index])))
    });
    let list: String = examples.chain([entry(action)]).collect();
    let (user, begun, space) = match chat {
        true => (format!("{user}\n\n{list}\n\nAnswer with just the last action's kind."), String::new(), ""),
        false => (user, list, " "),
    };
    ScoreRequest::new(
        Prompt { system: catalog.setting.clone(), user, begun, ..Prompt::default() },
        labelled().map(|(label, _)| format!("{space}{label}")).collect(),
    )
}
