//! Generates text for many prompts at once.
//!
//! The prompts are evaluated as a prefix tree, and then each pass adds one token to every active
//! text. Once half of the texts are finished, waiting prompts take their places.

use std::sync::OnceLock;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use rayon::prelude::*;

use super::evaluator::{PassLogits, TreeEvaluator};
use super::steering;
use super::tokenizer::LocalTokenizer;
use crate::decoding::ends_sentence;
use crate::local::grammar::Grammar;
use crate::local::prefix_tree::{ContextSpace, PathQueue, TokenNode, TokenPath, TreeLimits};
use crate::local::sampler::TokenSampler;
use crate::token::TokenId;
use crate::{Error, GenerateRequest, Generated};

/// A call's requests, tokenized and ready to be costed or run.
pub(super) struct GeneratePlan<'a> {
    tokenizer: &'a LocalTokenizer,
    requests: &'a [GenerateRequest],
    /// The path of each request, in order.
    paths: Vec<TokenPath>,
    /// Every token's bytes, once a grammar needs them.
    pieces: OnceLock<Vec<Vec<u8>>>,
}

/// A text that is being generated.
struct ActiveText {
    request: usize,
    sequence: usize,
    /// The node whose logits give the next token.
    node: usize,
    /// The number of tokens sampled so far.
    sampled: usize,
    sampler: TokenSampler,
    grammar: Option<Grammar>,
    bytes: Vec<u8>,
    /// The last sampled token, which the model has yet to evaluate. A finished text has none.
    pending_token: Option<TokenId>,
    result: Generated,
}

impl<'a> GeneratePlan<'a> {
    pub(super) fn new(
        tokenizer: &'a LocalTokenizer,
        requests: &'a [GenerateRequest],
    ) -> Result<Self, Error> {
        let groups = steering::groups(requests.iter().map(|request| &request.prompt));
        let path =
            |(request, GenerateRequest { prompt, max_tokens, .. }): (usize, &GenerateRequest)| {
                let tokens = tokenizer.encode(prompt, &[""]).concat();
                let wanted_from = (tokens.len().checked_sub(1))
                    .ok_or_else(|| Error::Backend("a prompt has no tokens".into()))?;
                let group = groups[request];
                let growth = (*max_tokens).max(1);
                Ok(TokenPath { request, group, tokens, wanted_from, growth })
            };
        let paths = requests.par_iter().enumerate().map(path).collect::<Result<Vec<_>, Error>>()?;
        tokenizer.check_lengths(&paths)?;
        Ok(Self { tokenizer, requests, paths, pieces: OnceLock::new() })
    }

    pub(super) fn cost(&self) -> usize {
        // The last token sampled is never evaluated.
        let sampled: usize = self.paths.iter().map(|path| path.growth - 1).sum();
        sampled + PathQueue::new(&self.paths).cost()
    }

    pub(super) fn run(self, evaluator: &mut TreeEvaluator) -> Result<Vec<Generated>, Error> {
        let mut queue = PathQueue::new(&self.paths);
        let mut active = Vec::new();
        let mut finished = Vec::new();
        let mut refill_at = 0;
        while !active.is_empty() || queue.peek().is_some() {
            if active.len() <= refill_at && self.can_refill(&active, &queue, evaluator.limits) {
                self.refill(evaluator, &mut active, &mut queue)?;
                refill_at = active.len() / 2;
            } else {
                self.step(evaluator, &mut active)?;
            }
            finished
                .extend(active.extract_if(.., |active_text| active_text.pending_token.is_none()));
        }
        finished.sort_by_key(|active_text| active_text.request);
        Ok(finished.into_iter().map(|active_text| active_text.result).collect())
    }

    /// Returns the space that the active texts need once they share no prefix.
    fn space_for(&self, active: &[ActiveText]) -> ContextSpace {
        let paths = active.iter().map(|active_text| &self.paths[active_text.request]);
        ContextSpace {
            tokens: paths.map(|path| path.tokens.len() + path.growth).sum(),
            sequences: active.len(),
        }
    }

    /// Tells whether the next prompt can join the active texts, and whether enough space is free to
    /// make moving them worthwhile.
    fn can_refill(&self, active: &[ActiveText], queue: &PathQueue, limits: TreeLimits) -> bool {
        let taken = self.space_for(active).tokens;
        queue.peek().is_some_and(|next| {
            active.iter().all(|active_text| self.paths[active_text.request].group == next.group)
                && taken + (next.tokens.len() + next.growth).max(taken / 2) <= limits.tokens
        })
    }

    /// Moves the active texts to the start of the context, and begins as many more as fit.
    fn refill(
        &self,
        evaluator: &mut TreeEvaluator,
        active: &mut Vec<ActiveText>,
        queue: &mut PathQueue,
    ) -> Result<(), Error> {
        let Some(next) = queue.peek() else { return Ok(()) };
        let states = active.iter().map(|active_text| evaluator.context.save(active_text.sequence));
        let states: Vec<_> = states.collect::<Result<_, _>>()?;
        evaluator.begin(&self.requests[next.request].prompt.steering)?;
        for (sequence, (active_text, state)) in active.iter_mut().zip(states).enumerate() {
            evaluator.context.restore(sequence, &state)?;
            active_text.sequence = sequence;
        }
        // Each pass reads all the weights, so the more texts at once, the better.
        let limits = TreeLimits { preferred_tokens: evaluator.limits.tokens, ..evaluator.limits };
        let tree = evaluator.next_tree(queue, limits, self.space_for(active));
        let carried = active.len();
        for placed in &tree.placed {
            let request = &self.requests[placed.path];
            active.push(ActiveText {
                request: placed.path,
                sequence: placed.sequence,
                node: placed.wanted[0],
                sampled: 0,
                sampler: TokenSampler::new(request.seed, request.temperature),
                grammar: Grammar::for_format(&request.format)?,
                bytes: Vec::new(),
                pending_token: None,
                result: Generated { text: String::new(), finished: false, tokens: placed.cost },
            });
        }
        evaluator.evaluate_tree(&tree, &self.paths, |logits| {
            self.extend_all(&mut active[carried..], logits)
        })
    }

    /// Evaluates each active text's pending token, and samples the next.
    fn step(&self, evaluator: &mut TreeEvaluator, active: &mut [ActiveText]) -> Result<(), Error> {
        let mut nodes = Vec::new();
        for active_text in &mut *active {
            active_text.node = nodes.len();
            active_text.result.tokens += 1;
            nodes.extend(active_text.pending_token.map(|token| TokenNode {
                token,
                position: self.paths[active_text.request].tokens.len() + active_text.sampled - 1,
                sequences: active_text.sequence..active_text.sequence + 1,
                wanted: true,
            }));
        }
        let start_time = Instant::now();
        evaluator.evaluate(&nodes, |logits| self.extend_all(active, logits))?;
        tracing::debug!(
            tokens = nodes.len(),
            seconds = start_time.elapsed().as_secs_f64(),
            "generated"
        );
        evaluator.progress.evaluated(nodes.len());
        Ok(())
    }

    /// Extends each text that has a row in `logits`.
    fn extend_all(&self, texts: &mut [ActiveText], logits: &PassLogits) -> Result<(), Error> {
        texts.par_iter_mut().try_for_each(|active_text| {
            let row = logits.iter().find(|(node, _)| *node == active_text.node);
            row.map_or(Ok(()), |(_, logits)| self.extend(active_text, logits))
        })
    }

    /// Samples a text's next token, and decides whether the text is finished.
    fn extend(&self, active_text: &mut ActiveText, logits: &[f32]) -> Result<(), Error> {
        let request = &self.requests[active_text.request];
        let path = &self.paths[active_text.request];
        let vocab = self.tokenizer.model.vocab();
        let mut banned = self.tokenizer.banned_tokens.clone();
        if let Some(grammar) = &active_text.grammar {
            let piece = |token| {
                if vocab.is_eog(token) {
                    Vec::new()
                } else {
                    vocab.token_to_piece(token, false, None)
                }
            };
            let pieces = self.pieces.get_or_init(|| vocab.tokens().map(piece).collect());
            let ruled_out = pieces.iter().enumerate().filter(|(_, piece)| !grammar.allows(piece));
            banned.extend(ruled_out.map(|(token, _)| token as TokenId));
        }
        let token = active_text.sampler.sample(logits, &banned)?;
        let mut ended = vocab.is_eog(LlamaToken(token));
        if !ended {
            let piece = vocab.token_to_piece(LlamaToken(token), false, None);
            if let Some(grammar) = &mut active_text.grammar {
                grammar.advance(&piece);
                ended = grammar.is_complete();
            }
            active_text.bytes.extend(piece);
        }
        active_text.sampled += 1;
        let text = String::from_utf8_lossy(&active_text.bytes);
        let stop = text.find(request.stop);
        let is_enough = active_text.sampled >= request.enough_tokens && ends_sentence(&text);
        active_text.result.finished = ended || stop.is_some() || is_enough;
        active_text.result.text = text[..stop.unwrap_or(text.len())].to_owned();
        active_text.pending_token =
            (!active_text.result.finished && active_text.sampled < path.growth).then_some(token);
        Ok(())
    }
}
