//! Estimates the options' scores with a server's chat endpoint alone: from the probabilities of the
//! options' letters, or from the counts of sampled choices.

use serde_json::{Value, json};

use super::chat::{ChatEndpoint, ChatRequest};
use super::fields::sampling;
use super::pool::PoolConnection;
use super::reply::{ChatReply, read_logprob};
use super::retry::until_answered;
use crate::error::ServerFailure;
use crate::{Error, ScoreRequest};

/// The most next tokens that servers list, and so the most options that can be scored by letters.
pub(super) const MAX_LETTERS: usize = LETTERS.len();
/// The options' letters. There is no I, since a refusal begins with that word.
const LETTERS: &str = "ABCDEFGHJKLMNOPQRSTU";
/// The least probability that the letters must have between them. With less, the model was about
/// to refuse or to think, and their ratios are no answer.
const MIN_LETTER_SHARE: f32 = 0.25;
/// The probabilities do not depend on the seed, so letters are tried only once in each direction.
const LETTER_ATTEMPTS: u32 = 2;

/// The options of a request, in the order in which one prompt lists them.
pub(super) struct OptionList<'a> {
    request: &'a ScoreRequest,
    order: Vec<usize>,
}

impl<'a> OptionList<'a> {
    /// Lists the options in the request's order, or in reverse on every odd `turn`.
    pub(super) fn new(request: &'a ScoreRequest, turn: u32) -> Self {
        let mut order = request.listed_order();
        if turn % 2 == 1 {
            order.reverse();
        }
        Self { request, order }
    }

    fn texts(&self) -> Vec<&str> {
        self.order.iter().map(|&index| self.request.options[index].trim()).collect()
    }

    /// Builds a request that quotes the start of the answer, if there is one, and then shows `menu`.
    fn with_menu(&self, menu: String) -> ChatRequest {
        let prompt = &self.request.prompt;
        match prompt.begun.as_str() {
            "" => ChatRequest::new(prompt, &menu),
            begun => ChatRequest::new(
                prompt,
                &format!("Your answer begins: \"{begun}\" How does it go on?\n{menu}"),
            ),
        }
    }

    /// Builds the request that lists the options under letters, and asks for one letter.
    pub(super) fn letters_request(&self) -> ChatRequest {
        let line = |(text, letter)| format!("{letter}. {text}\n");
        let lines: String = self.texts().into_iter().zip(LETTERS.chars()).map(line).collect();
        self.with_menu(format!("{lines}Answer with just the letter."))
    }

    /// Builds the request that asks for one of the options, in JSON.
    pub(super) fn picks_request(&self) -> ChatRequest {
        self.with_menu(format!("Reply in JSON, with \"choice\" as one of: {}", json!(self.texts())))
    }

    /// Returns the index of the option that a JSON object picks. Without a schema, a model may
    /// change its case, or write a number without quotes.
    fn pick(&self, json: &Value) -> Option<usize> {
        let choice = json.get("choice")?;
        let choice = choice.as_str().map_or(choice.to_string(), |text| text.trim().into());
        let texts = self.texts();
        let exact = texts.iter().position(|&text| text == choice);
        let in_any_case =
            || texts.iter().position(|text| text.to_lowercase() == choice.to_lowercase());
        exact.or_else(in_any_case).map(|place| self.order[place])
    }
}

/// Scores each option by the log-probability of its letter as the reply's first token. If the model
/// keeps beginning with something else, this returns `None`.
pub(super) fn by_letters(
    connection: &mut PoolConnection<'_>,
    chat: &ChatEndpoint,
    request: &ScoreRequest,
) -> Result<Option<Vec<f32>>, Error> {
    let mut turn = 0;
    until_answered(connection, |connection, attempt| {
        if turn == LETTER_ATTEMPTS {
            return Ok(None);
        }
        let list = OptionList::new(request, turn);
        let letters = list.letters_request();
        let mut settings = sampling(1, 1.0, 0.0, attempt.seed(letters.seed()));
        settings["logprobs"] = true.into();
        settings["top_logprobs"] = MAX_LETTERS.into();
        let reply = chat.send(connection, &letters, settings);
        let listed = reply.and_then(|reply| letter_scores(connection, &reply, list.order.len()));
        turn +=
            u32::from(matches!(listed, Err(Error::Server { kind: ServerFailure::Unanswered, .. })));
        let mut scores = vec![0.0; list.order.len()];
        for (&index, score) in list.order.iter().zip(listed?) {
            scores[index] = score;
        }
        Ok(Some(scores))
    })
}

/// Reads the log-probabilities of the first `count` letters.
///
/// A letter that the server does not list gets an upper bound: an equal share of the probability
/// that is left over, but no more than the least likely token that is listed.
fn letter_scores(
    connection: &PoolConnection<'_>,
    reply: &ChatReply,
    count: usize,
) -> Result<Vec<f32>, Error> {
    let entries = reply.first_tokens.iter();
    let (tokens, probabilities): (Vec<&str>, Vec<f32>) = entries
        .filter_map(|entry| {
            Some((entry["token"].as_str()?, libm::expf(read_logprob(&entry["logprob"])?)))
        })
        .unzip();
    let share = |letter: char| -> f32 {
        let listed = tokens.iter().zip(&probabilities);
        let matching = listed.filter(|(token, _)| token.trim().chars().eq([letter]));
        matching.map(|(_, &probability)| probability).sum()
    };
    let shares: Vec<f32> = LETTERS.chars().take(count).map(share).collect();
    if tokens.len() < 2 {
        return Err(connection.unanswered("gave no probabilities for its next token", &reply.text));
    } else if reply.has_thought || shares.iter().sum::<f32>() < MIN_LETTER_SHARE {
        let problem = "began prose, and not an option's letter";
        return Err(connection.unanswered(problem, &tokens.join(" | ")));
    }
    let unlisted = shares.iter().filter(|&&share| share == 0.0).count();
    let leftover = (1.0 - probabilities.iter().sum::<f32>()).max(1e-6) / unlisted.max(1) as f32;
    let bound = probabilities.iter().copied().fold(leftover, f32::min);
    Ok(shares
        .into_iter()
        .map(|share| libm::logf(if share > 0.0 { share } else { bound }))
        .collect())
}

/// Scores each option by the logarithm of its share of `count` sampled choices. One more choice is
/// spread evenly over the options, so that no share is zero.
pub(super) fn by_picks(
    connection: &mut PoolConnection<'_>,
    chat: &ChatEndpoint,
    request: &ScoreRequest,
    count: usize,
) -> Result<Vec<f32>, Error> {
    let options = &request.options;
    let max_tokens = 32 + 2 * options.iter().map(|option| option.trim().len()).max().unwrap_or(0);
    let mut counts = vec![1.0 / options.len() as f32; options.len()];
    for pick in 0..count as u32 {
        let list = OptionList::new(request, pick);
        let picks = list.picks_request();
        let index = until_answered(connection, |connection, attempt| {
            let seed = attempt.seed(picks.seed().wrapping_add(pick << 8));
            let property = ("choice".into(), json!({ "type": "string", "enum": list.texts() }));
            let read = |reply: &ChatReply| reply.answer(|json| list.pick(json));
            chat.ask(connection, &picks, sampling(max_tokens, 1.0, 0.0, seed), [property], read)
        })?;
        counts[index] += 1.0;
    }
    Ok(counts.into_iter().map(|picks| libm::logf(picks / (count + 1) as f32)).collect())
}
