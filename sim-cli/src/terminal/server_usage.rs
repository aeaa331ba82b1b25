//! Puts the tokens that servers counted into words.

use indicatif::HumanCount;
use sim_data::ServerRecord;

use super::layout::counted;

/// Describes what servers counted, in words that follow "the servers".
pub(super) fn server_usage(record: &ServerRecord) -> String {
    let cached = (record.cached_tokens > 0)
        .then(|| format!(" ({} from a cache)", HumanCount(record.cached_tokens)));
    let mut text = format!(
        "read {} tokens{} and wrote {}, in {}.",
        HumanCount(record.input_tokens),
        cached.unwrap_or_default(),
        HumanCount(record.output_tokens),
        counted(record.requests as usize, "request"),
    );
    for (what, count) in [
        ("Replies with no answer, which were asked for again", record.asked_again),
        ("Texts that were left out for that", record.unanswered),
        ("Replies with no count of tokens, which is estimated", record.estimated),
    ] {
        if count > 0 {
            text += &format!("\n    {what}: {}", HumanCount(count));
        }
    }
    text
}
