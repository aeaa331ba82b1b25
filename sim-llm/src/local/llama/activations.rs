//! Reads a layer's hidden states for texts that follow prompts.

use std::sync::Arc;

use super::evaluator::TreeEvaluator;
use super::steering;
use super::tokenizer::LocalTokenizer;
use crate::local::prefix_tree::{ContextSpace, PathQueue, TokenPath, TreeLimits};
use crate::token::common_prefix_len;
use crate::{Error, Progress, Prompt};

/// Computes the mean output of `layer` over the tokens of each passage's text.
pub(super) fn means(
    tokenizer: &LocalTokenizer,
    passages: &[(Prompt, String)],
    layer: usize,
    progress: Arc<dyn Progress>,
) -> Result<Vec<Vec<f32>>, Error> {
    let width = tokenizer.model.n_embd() as usize;
    let mut paths = Vec::new();
    let groups = steering::groups(passages.iter().map(|(prompt, _)| prompt));
    for (request, ((prompt, text), group)) in passages.iter().zip(groups).enumerate() {
        let mut encoded = tokenizer.encode(prompt, &["", text]);
        let tokens = encoded.swap_remove(1);
        let wanted_from = common_prefix_len(&tokens, &encoded[0]);
        if wanted_from == tokens.len() {
            return Err(Error::Backend("a text has no tokens".into()));
        }
        paths.push(TokenPath { request, group, tokens, wanted_from, growth: 0 });
    }
    tokenizer.check_lengths(&paths)?;
    let mut evaluator = TreeEvaluator::new(tokenizer.model.clone(), 0, Some(layer), progress)?;
    // With one sequence, even a recurrent model evaluates the nodes in their order.
    let limits = match evaluator.is_recurrent {
        true => TreeLimits { sequences: 1, ..evaluator.limits },
        false => evaluator.limits,
    };
    let mut queue = PathQueue::new(&paths);
    let mut means = vec![vec![0.0; width]; passages.len()];
    while let Some(first) = queue.peek() {
        let (prompt, _) = &passages[first.request];
        evaluator.begin(&prompt.steering)?;
        let mut tree = evaluator.next_tree(&mut queue, limits, ContextSpace::default());
        tree.nodes.iter_mut().for_each(|node| node.wanted = false);
        evaluator.evaluate_tree(&tree, &paths, |_| Ok(()))?;
        let states = evaluator.context.take_captured();
        if states.len() != tree.nodes.len() * width {
            return Err(Error::Setting(format!("this model does not show layer {layer}'s output")));
        }
        for placed in &tree.placed {
            for node in &placed.wanted {
                let row = means[placed.path].iter_mut().zip(&states[node * width..]);
                row.for_each(|(mean, value)| *mean += value / placed.wanted.len() as f32);
            }
        }
    }
    Ok(means)
}
