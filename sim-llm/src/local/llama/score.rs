//! Scores every option of every request in as few prefix trees as possible.

use rayon::prelude::*;

use super::evaluator::TreeEvaluator;
use super::steering;
use super::tokenizer::LocalTokenizer;
use crate::local::prefix_tree::{ContextSpace, PathQueue, TokenPath};
use crate::local::sampler;
use crate::token::{TokenId, common_prefix_len};
use crate::{Error, ScoreRequest, Scored};

/// A call's requests, tokenized and ready to be costed or run.
pub(super) struct ScorePlan<'a> {
    requests: &'a [ScoreRequest],
    /// The path of each option. It holds the prompt and all the option's tokens but the last, whose
    /// probability is read from the token before it.
    paths: Vec<TokenPath>,
    /// The index and the tokens of each path's option.
    options: Vec<(usize, Vec<TokenId>)>,
}

impl<'a> ScorePlan<'a> {
    pub(super) fn new(
        tokenizer: &LocalTokenizer,
        requests: &'a [ScoreRequest],
    ) -> Result<Self, Error> {
        let mut paths = Vec::new();
        let mut options = Vec::new();
        let groups = steering::groups(requests.iter().map(|request| &request.prompt));
        let encode = |ScoreRequest { prompt, options, .. }: &ScoreRequest| {
            let endings: Vec<&str> =
                [""].into_iter().chain(options.iter().map(String::as_str)).collect();
            tokenizer.encode(prompt, &endings)
        };
        let encoded: Vec<_> = requests.par_iter().map(encode).collect();
        for (request, mut with_options) in encoded.into_iter().enumerate() {
            let prompt_tokens = with_options.remove(0);
            // An option may merge with the prompt's last token. All the options are then scored
            // from before that token.
            let start = with_options
                .iter()
                .map(|tokens| common_prefix_len(tokens, &prompt_tokens))
                .min()
                .unwrap_or(0);
            for (option, mut tokens) in with_options.into_iter().enumerate() {
                if start == 0 || start == tokens.len() {
                    return Err(Error::Backend("a prompt or an option has no tokens".into()));
                }
                options.push((option, tokens[start..].to_vec()));
                tokens.pop();
                let group = groups[request];
                paths.push(TokenPath { request, group, tokens, wanted_from: start - 1, growth: 0 });
            }
        }
        tokenizer.check_lengths(&paths)?;
        Ok(Self { requests, paths, options })
    }

    pub(super) fn cost(&self) -> usize {
        PathQueue::new(&self.paths).cost()
    }

    pub(super) fn run(self, evaluator: &mut TreeEvaluator) -> Result<Vec<Scored>, Error> {
        let blank = |request: &ScoreRequest| Scored {
            logprobs: vec![0.0; request.options.len()],
            tokens: 0,
        };
        let mut results: Vec<Scored> = self.requests.iter().map(blank).collect();
        let mut queue = PathQueue::new(&self.paths);
        let kernels = evaluator.kernels;
        while let Some(first) = queue.peek() {
            evaluator.begin(&self.requests[first.request].prompt.steering)?;
            let tree = evaluator.next_tree(&mut queue, evaluator.limits, ContextSpace::default());
            // This lists the tokens that follow each node, each with its request and option.
            let mut followers = vec![Vec::new(); tree.nodes.len()];
            for placed in &tree.placed {
                let request = self.paths[placed.path].request;
                let (option, tokens) = &self.options[placed.path];
                results[request].tokens += placed.cost;
                for (&node, &token) in placed.wanted.iter().zip(tokens) {
                    followers[node].push((token, request, *option));
                }
            }
            evaluator.evaluate_tree(&tree, &self.paths, |logits| {
                let normalizers =
                    logits.par_iter().map(|(_, row)| sampler::log_normalizer(kernels, row));
                for ((node, row), normalizer) in
                    logits.iter().zip(normalizers.collect::<Result<Vec<_>, _>>()?)
                {
                    for &(token, request, option) in &followers[*node] {
                        results[request].logprobs[option] += row[token as usize] - normalizer;
                    }
                }
                Ok(())
            })?;
        }
        Ok(results)
    }
}
