//! The hidden states of texts that follow prompts.

use std::sync::Arc;

use super::evaluator::Evaluator;
use super::tokenizer::Tokenizer;
use crate::local::prefix_tree::{Limits, Path, Queue, Room, common_tokens};
use crate::{Error, Progress, Prompt};

pub(super) fn means(
    tokenizer: &Tokenizer,
    passages: &[(Prompt, String)],
    layer: usize,
    progress: Arc<dyn Progress>,
) -> Result<Vec<Vec<f32>>, Error> {
    let (width, mut paths) = (tokenizer.model.n_embd() as usize, Vec::new());
    let groups = super::groups(passages.iter().map(|it| &it.0));
    for (request, ((prompt, text), group)) in passages.iter().zip(groups).enumerate() {
        let mut both = tokenizer.encode(prompt, &["", text]);
        let tokens = both.swap_remove(1);
        let wanted_from = common_tokens(&tokens, &both[0]);
        if wanted_from == tokens.len() {
            return Err(Error::Backend("a text has no tokens".into()));
        }
        paths.push(Path { request, group, tokens, wanted_from, growth: 0 });
    }
    tokenizer.check_lengths(&paths)?;
    let mut evaluator = Evaluator::new(tokenizer.model.clone(), 0, Some(layer), progress)?;
    // With one sequence, even a recurrent model shows the nodes in their order.
    let limits = match evaluator.is_recurrent {
        true => Limits { sequences: 1, ..evaluator.limits },
        false => evaluator.limits,
    };
    let mut queue = Queue::new(&paths);
    let mut means = vec![vec![0.0; width]; passages.len()];
    while let Some(first) = queue.peek() {
        evaluator.begin(&passages[first.request].0.steering)?;
        let mut tree = evaluator.next_tree(&mut queue, limits, Room::default());
        tree.nodes.iter_mut().for_each(|node| node.wanted = false);
        evaluator.evaluate_tree(&tree, &paths, |_| Ok(()))?;
        let states = evaluator.context.take_tapped();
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
