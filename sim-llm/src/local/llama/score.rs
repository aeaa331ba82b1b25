//! Scores every option of every request in as few prefix trees as possible.

use rayon::prelude::*;

use super::evaluator::Evaluator;
use super::tokenizer::Tokenizer;
use crate::local::prefix_tree::{Path, Queue, Room, Token, common_tokens};
use crate::local::sampler;
use crate::{Error, ScoreRequest, Scored};

pub(super) struct Plan<'a> {
    requests: &'a [ScoreRequest],
    /// One for each option: the prompt and all but the last of the option's tokens, since that
    /// one's probability is read from the token before it.
    paths: Vec<Path>,
    /// For each path, its option's index and tokens.
    options: Vec<(usize, Vec<Token>)>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(tokenizer: &Tokenizer, requests: &'a [ScoreRequest]) -> Result<Self, Error> {
        let (mut paths, mut options) = (Vec::new(), Vec::new());
        let groups = super::groups(requests.iter().map(|request| &request.prompt));
        let encode = |ScoreRequest { prompt, options }: &ScoreRequest| {
            let endings: Vec<&str> = [""].into_iter().chain(options.iter().map(|t| &**t)).collect();
            tokenizer.encode(prompt, &endings)
        };
        let encoded: Vec<_> = requests.par_iter().map(encode).collect();
        for (request, mut wholes) in encoded.into_iter().enumerate() {
            let alone = wholes.remove(0);
            // An option may fuse with the prompt's last token. All are then scored from before it.
            let start = wholes.iter().map(|whole| common_tokens(whole, &alone)).min().unwrap_or(0);
            for (option, mut tokens) in wholes.into_iter().enumerate() {
                if start == 0 || start == tokens.len() {
                    return Err(Error::Backend("a prompt or an option has no tokens".into()));
                }
                options.push((option, tokens[start..].to_vec()));
                tokens.pop();
                let group = groups[request];
                paths.push(Path { request, group, tokens, wanted_from: start - 1, growth: 0 });
            }
        }
        tokenizer.check_lengths(&paths)?;
        Ok(Self { requests, paths, options })
    }

    pub(super) fn cost(&self) -> usize {
        Queue::new(&self.paths).cost()
    }

    pub(super) fn run(self, evaluator: &mut Evaluator) -> Result<Vec<Scored>, Error> {
        let blank = |request: &ScoreRequest| Scored {
            logprobs: vec![0.0; request.options.len()],
            tokens: 0,
        };
        let mut results: Vec<Scored> = self.requests.iter().map(blank).collect();
        let (mut queue, kernels) = (Queue::new(&self.paths), evaluator.kernels);
        while let Some(first) = queue.peek() {
            evaluator.begin(&self.requests[first.request].prompt.steering)?;
            let tree = evaluator.next_tree(&mut queue, evaluator.limits, Room::default());
            // For each node, the tokens that follow it, each with its request and option.
            let mut followers = vec![Vec::new(); tree.nodes.len()];
            for placed in &tree.placed {
                let (request, (option, tokens)) =
                    (self.paths[placed.path].request, &self.options[placed.path]);
                results[request].tokens += placed.cost;
                for (&node, &token) in placed.wanted.iter().zip(tokens) {
                    followers[node].push((token, request, *option));
                }
            }
            evaluator.evaluate_tree(&tree, &self.paths, |logits| {
                let totals = logits.par_iter().map(|(_, row)| sampler::log_total(kernels, row));
                for ((node, row), total) in
                    logits.iter().zip(totals.collect::<Result<Vec<_>, _>>()?)
                {
                    for &(token, request, option) in &followers[*node] {
                        results[request].logprobs[option] += row[token as usize] - total;
                    }
                }
                Ok(())
            })?;
        }
        Ok(results)
    }
}
