//! A judge's ratings of a conversation. They are scored like any options, so there is nothing to
//! parse.

use sim_core::{CallId, CallPurpose, Line, LineRequest, Readership, Round};

use super::speech::Speaker;
use crate::Error;
use crate::budget::token_buckets::{TokenBucket, TokenBuckets};
use crate::client::{CallContext, LlmClient};
use crate::prompt::order::OptionOrder;

/// Rates every request that has words, or with `buckets` as many as they pay for.
pub(crate) fn rate(
    Speaker { prompt_builder, voice, order_seed, .. }: &Speaker<'_>,
    client: &mut LlmClient,
    mut buckets: Option<&mut TokenBuckets>,
    mut round: Round<'_>,
    requests: &[LineRequest],
) -> Result<Vec<Option<Line>>, Error> {
    let mut lines = vec![None; requests.len()];
    let calls_per_request = voice.directions.len();
    let cases: Vec<_> = requests
        .iter()
        .enumerate()
        .filter(|(_, request)| request.situation.words.is_some())
        .collect();
    if cases.is_empty() {
        return Ok(lines);
    }
    let mut batch = Vec::new();
    let mut subjects = Vec::new();
    for (_, request) in &cases {
        let order = OptionOrder::in_round(*order_seed, &round, request.agent);
        batch.extend(voice.directions.iter().map(|ask| prompt_builder.rating(request, ask, order)));
        subjects.resize(batch.len(), (Some(request.agent), None));
    }
    let bucket = TokenBucket::Speech(round.kind.index());
    let limit = buckets.as_deref_mut().map(|buckets| match voice.readership {
        Readership::Rules => buckets.credit(),
        _ => buckets.balance(bucket),
    });
    let call_context = CallContext::of(&mut round, CallPurpose::Judgement, &subjects, limit);
    let stops: Vec<usize> = (0..=batch.len()).step_by(calls_per_request).collect();
    let reply = client.score(&batch, &stops, call_context)?;
    buckets.into_iter().for_each(|buckets| match voice.readership {
        Readership::Rules => buckets.spend_on_credit(None, reply.cost),
        _ => buckets.spend(bucket, reply.cost),
    });
    let calls = (reply.first.0..).step_by(calls_per_request);
    for ((&(at, _), scores), call) in
        cases.iter().zip(reply.results.chunks(calls_per_request)).zip(calls)
    {
        lines[at] = Some(line(scores.iter().flatten(), CallId(call)));
    }
    Ok(lines)
}

/// Turns a judge's log-probabilities, for one question after another, into a line with no words.
pub(super) fn line<'a>(scores: impl Iterator<Item = &'a f32>, first_call: CallId) -> Line {
    let numbers = scores.map(|&score| libm::exp(score.into())).collect();
    Line { numbers, call: Some(first_call), ..Line::default() }
}
