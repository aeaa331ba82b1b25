//! The prompt that has a model sort an action into one of a world's kinds.

use sim_core::{ActionKind, Catalog, QuestionKind};
use sim_llm::{Prompt, ScoreRequest};

use xxhash_rust::xxh3::xxh3_64;

/// Returns how many of each kind's examples the prompt shows. The referee is calibrated on the next.
pub(crate) fn shown_examples(kinds: &[ActionKind]) -> usize {
    (kinds.iter().map(|kind| kind.examples.len()).min().unwrap_or(0) / 2).clamp(2, 5)
}

/// Builds the request that scores each of the `kinds` for an action. The action is one line, which is
/// the last entry in a list of examples.
pub(crate) fn request(
    catalog: &Catalog,
    question: &QuestionKind,
    kinds: &[ActionKind],
    chat: bool,
    action: &str,
) -> ScoreRequest {
    let labelled = || question.options.iter().map(|option| &option.text).zip(kinds);
    let entry = |action: &str| format!("Action: {}\nKind:", action.replace("Kind:", "Kind,"));
    let meanings: Vec<_> =
        labelled().map(|(label, kind)| format!("{label}: {}", kind.meaning)).collect();
    let user = format!("Sort each action into one of these kinds.\n{}", meanings.join("\n"));
    let shown = shown_examples(kinds);
    let mut examples: Vec<String> = labelled()
        .flat_map(|(label, kind)| {
            kind.examples[..shown].iter().map(move |text| format!("{} {label}\n", entry(text)))
        })
        .collect();
    // In any regular order, a small model predicts the next kind from the order and not the action.
    examples.sort_by_cached_key(|example| xxh3_64(example.as_bytes()));
    let list = examples.concat() + &entry(action);
    let (user, begun, space) = match chat {
        true => (
            format!("{user}\n\n{list}\n\nAnswer with just the last action's kind."),
            String::new(),
            "",
        ),
        false => (user, list, " "),
    };
    ScoreRequest::new(
        Prompt { system: catalog.setting.clone(), user, begun, ..Prompt::default() },
        labelled().map(|(label, _)| format!("{space}{label}")).collect(),
    )
}
