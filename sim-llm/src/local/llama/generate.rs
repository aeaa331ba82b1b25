//! Generates for many prompts at once: a prefix tree, then one token for each open text a pass.
//! Once half of the texts are finished, waiting prompts take their places.

use std::sync::OnceLock;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use rayon::prelude::*;

use super::evaluator::{Evaluator, Logits};
use super::tokenizer::Tokenizer;
use crate::local::grammar::Grammar;
use crate::local::prefix_tree::{Limits, Node, Path, Queue, Room, Token};
use crate::local::sampler::{Sampler, ends_sentence};
use crate::{Error, GenerateRequest, Generated};

pub(super) struct Plan<'a> {
    tokenizer: &'a Tokenizer,
    requests: &'a [GenerateRequest],
    /// One for each request, in order.
    paths: Vec<Path>,
    /// Every token's bytes, once a grammar needs them.
    pieces: OnceLock<Vec<Vec<u8>>>,
}

/// A text being written.
struct Draft {
    request: usize,
    sequence: usize,
    /// The node whose logits give its next token.
    node: usize,
    drawn: usize,
    sampler: Sampler,
    grammar: Option<Grammar>,
    bytes: Vec<u8>,
    /// The token that it drew last and that the model has yet to read. A finished text has none.
    unread: Option<Token>,
    result: Generated,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        tokenizer: &'a Tokenizer,
        requests: &'a [GenerateRequest],
    ) -> Result<Self, Error> {
        let groups = super::groups(requests.iter().map(|request| &request.prompt));
        let path =
            |(request, GenerateRequest { prompt, max_tokens, .. }): (usize, &GenerateRequest)| {
                let tokens = tokenizer.encode(prompt, &[""]).concat();
                let wanted_from = (tokens.len().checked_sub(1))
                    .ok_or_else(|| Error::Backend("a prompt has no tokens".into()))?;
                let (group, growth) = (groups[request], (*max_tokens).max(1));
                Ok(Path { request, group, tokens, wanted_from, growth })
            };
        let paths = requests.par_iter().enumerate().map(path).collect::<Result<Vec<_>, Error>>()?;
        tokenizer.check_lengths(&paths)?;
        Ok(Self { tokenizer, requests, paths, pieces: OnceLock::new() })
    }

    pub(super) fn cost(&self) -> usize {
        // The last token drawn is never evaluated.
        let drawn: usize = self.paths.iter().map(|path| path.growth - 1).sum();
        drawn + Queue::new(&self.paths).cost()
    }

    pub(super) fn run(self, evaluator: &mut Evaluator) -> Result<Vec<Generated>, Error> {
        let mut queue = Queue::new(&self.paths);
        let (mut open, mut finished, mut refill_at) = (Vec::new(), Vec::new(), 0);
        while !open.is_empty() || queue.peek().is_some() {
            if open.len() <= refill_at && self.can_refill(&open, &queue, evaluator.limits) {
                self.refill(evaluator, &mut open, &mut queue)?;
                refill_at = open.len() / 2;
            } else {
                self.step(evaluator, &mut open)?;
            }
            finished.extend(open.extract_if(.., |draft| draft.unread.is_none()));
        }
        finished.sort_by_key(|draft| draft.request);
        Ok(finished.into_iter().map(|draft| draft.result).collect())
    }

    /// Gives the room that the open texts need once they share no prefix.
    fn room_for(&self, open: &[Draft]) -> Room {
        let paths = open.iter().map(|draft| &self.paths[draft.request]);
        Room {
            tokens: paths.map(|path| path.tokens.len() + path.growth).sum(),
            sequences: open.len(),
        }
    }

    /// Tells whether the next prompt can join the open texts, and they leave room enough to be worth moving.
    fn can_refill(&self, open: &[Draft], queue: &Queue, limits: Limits) -> bool {
        let taken = self.room_for(open).tokens;
        queue.peek().is_some_and(|next| {
            open.iter().all(|draft| self.paths[draft.request].group == next.group)
                && taken + (next.tokens.len() + next.growth).max(taken / 2) <= limits.tokens
        })
    }

    /// Moves the open texts to the start of the context, and begins as many more as fit after them.
    fn refill(
        &self,
        evaluator: &mut Evaluator,
        open: &mut Vec<Draft>,
        queue: &mut Queue,
    ) -> Result<(), Error> {
        let Some(next) = queue.peek() else { return Ok(()) };
        let states = open.iter().map(|draft| evaluator.context.save(draft.sequence));
        let states: Vec<_> = states.collect::<Result<_, _>>()?;
        evaluator.begin(&self.requests[next.request].prompt.steering)?;
        for (sequence, (draft, state)) in open.iter_mut().zip(states).enumerate() {
            evaluator.context.restore(sequence, &state)?;
            draft.sequence = sequence;
        }
        // Each pass reads all the weights, so the more texts at once, the better.
        let limits = Limits { preferred_tokens: evaluator.limits.tokens, ..evaluator.limits };
        let tree = evaluator.next_tree(queue, limits, self.room_for(open));
        let carried = open.len();
        for placed in &tree.placed {
            let request = &self.requests[placed.path];
            open.push(Draft {
                request: placed.path,
                sequence: placed.sequence,
                node: placed.wanted[0],
                drawn: 0,
                sampler: Sampler::new(request.seed, request.temperature),
                grammar: Grammar::for_format(&request.format)?,
                bytes: Vec::new(),
                unread: None,
                result: Generated { text: String::new(), finished: false, tokens: placed.cost },
            });
        }
        evaluator.evaluate_tree(&tree, &self.paths, |logits| {
            self.extend_all(&mut open[carried..], logits)
        })
    }

    /// Has the model read each open text's last token, and draws the next.
    fn step(&self, evaluator: &mut Evaluator, open: &mut [Draft]) -> Result<(), Error> {
        let mut nodes = Vec::new();
        for draft in &mut *open {
            draft.node = nodes.len();
            draft.result.tokens += 1;
            nodes.extend(draft.unread.map(|token| Node {
                token,
                position: self.paths[draft.request].tokens.len() + draft.drawn - 1,
                sequences: draft.sequence..draft.sequence + 1,
                wanted: true,
            }));
        }
        let began = Instant::now();
        evaluator.evaluate(&nodes, |logits| self.extend_all(open, logits))?;
        tracing::debug!(tokens = nodes.len(), seconds = began.elapsed().as_secs_f64(), "generated");
        evaluator.progress.evaluated(nodes.len());
        Ok(())
    }

    /// Extends those of the drafts that the `logits` are for.
    fn extend_all(&self, drafts: &mut [Draft], logits: &Logits) -> Result<(), Error> {
        drafts.par_iter_mut().try_for_each(|draft| {
            let own = logits.iter().find(|(node, _)| *node == draft.node);
            own.map_or(Ok(()), |(_, logits)| self.extend(draft, logits))
        })
    }

    /// Draws a draft's next token.
    fn extend(&self, draft: &mut Draft, logits: &[f32]) -> Result<(), Error> {
        let (request, path) = (&self.requests[draft.request], &self.paths[draft.request]);
        let vocab = self.tokenizer.model.vocab();
        let mut banned = self.tokenizer.unspeakable.clone();
        if let Some(grammar) = &draft.grammar {
            let piece = |token| {
                if vocab.is_eog(token) {
                    Vec::new()
                } else {
                    vocab.token_to_piece(token, false, None)
                }
            };
            let pieces = self.pieces.get_or_init(|| vocab.tokens().map(piece).collect());
            let ruled_out = pieces.iter().enumerate().filter(|(_, piece)| !grammar.allows(piece));
            banned.extend(ruled_out.map(|(token, _)| token as Token));
        }
        let token = draft.sampler.draw(logits, &banned)?;
        let mut ended = vocab.is_eog(LlamaToken(token));
        if !ended {
            let piece = vocab.token_to_piece(LlamaToken(token), false, None);
            if let Some(grammar) = &mut draft.grammar {
                grammar.take(&piece);
                ended = grammar.is_complete();
            }
            draft.bytes.extend(piece);
        }
        draft.drawn += 1;
        let text = String::from_utf8_lossy(&draft.bytes);
        let stop = text.find(request.stop);
        let is_enough = draft.drawn >= request.enough_tokens && ends_sentence(&text);
        draft.result.finished = ended || stop.is_some() || is_enough;
        draft.result.text = text[..stop.unwrap_or(text.len())].to_owned();
        draft.unread = (!draft.result.finished && draft.drawn < path.growth).then_some(token);
        Ok(())
    }
}
