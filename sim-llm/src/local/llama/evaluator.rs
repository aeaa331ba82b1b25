//! Evaluates prefix trees in a context, a pass at a time, with the help of the prefix cache.

use std::sync::Arc;
use std::time::Instant;

use llama_cpp_2::model::LlamaModel;

use super::context::{InferenceContext, model_shape};
use super::{backend, cpu, steering};
use crate::local::kernels::Kernels;
use crate::local::prefix_cache::{PrefixCache, PrefixKey};
use crate::local::prefix_tree::{
    self, BLOCK_TOKENS, ContextSpace, PathQueue, PrefixTree, SequenceStart, TokenNode, TokenPath,
    TreeLimits,
};
use crate::{Error, Progress, Steer};

pub(super) const MAX_PROMPT_TOKENS: usize = 4096;

/// The sizes that suit a kind of device.
struct DeviceSizes {
    /// The most tokens in one pass through the model.
    pass_tokens: usize,
    limits: TreeLimits,
}

/// llama.cpp allows 256 sequences, and one is kept for moving blocks to and from the cache.
const MAX_SEQUENCES: usize = 255;
/// A recurrent model allocates a whole state for each sequence.
const MAX_RECURRENT_SEQUENCES: usize = 16;

const CPU_SIZES: DeviceSizes = DeviceSizes {
    pass_tokens: 384,
    limits: TreeLimits {
        preferred_tokens: 1024,
        tokens: MAX_PROMPT_TOKENS,
        sequences: MAX_SEQUENCES,
    },
};
const GPU_SIZES: DeviceSizes = DeviceSizes {
    pass_tokens: 2048,
    limits: TreeLimits {
        preferred_tokens: 4096,
        tokens: 2 * MAX_PROMPT_TOKENS,
        sequences: MAX_SEQUENCES,
    },
};

/// The logits of a pass's wanted nodes, each with its node's index among all the nodes being
/// evaluated.
pub(super) type PassLogits<'a> = [(usize, &'a [f32])];

pub(super) struct TreeEvaluator {
    pub(super) context: InferenceContext,
    pub(super) kernels: Kernels,
    pub(super) limits: TreeLimits,
    pub(super) progress: Arc<dyn Progress>,
    /// The number of tokens that the model has really evaluated.
    pub(super) evaluated: usize,
    pass_tokens: usize,
    pub(super) is_recurrent: bool,
    /// The cache, which exists only while a cached prefix gives the same bits as an evaluated one.
    pub(super) cache: Option<PrefixCache>,
    /// The cache's root key for the current steering.
    root: PrefixKey,
}

impl TreeEvaluator {
    pub(super) fn new(
        model: Arc<LlamaModel>,
        cache_bytes: usize,
        captured_layer: Option<usize>,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        let backend = backend::start()?;
        let DeviceSizes { pass_tokens, mut limits } =
            if backend.gpus.is_empty() { CPU_SIZES } else { GPU_SIZES };
        let is_recurrent = model.is_recurrent() || model.is_hybrid();
        if is_recurrent {
            limits.sequences = MAX_RECURRENT_SEQUENCES;
        }
        let can_cache = cache_bytes > 0 && backend.gpus.is_empty() && !is_recurrent;
        let space = ContextSpace {
            tokens: limits.tokens,
            sequences: limits.sequences + usize::from(can_cache),
        };
        Ok(Self {
            context: InferenceContext::new(model, space, pass_tokens, captured_layer)?,
            kernels: backend.kernels,
            limits,
            progress,
            evaluated: 0,
            pass_tokens,
            is_recurrent,
            cache: can_cache.then(|| PrefixCache::new(cache_bytes)),
            root: PrefixKey::root(&[]),
        })
    }

    /// Empties the context, and applies `steering` to everything that follows.
    pub(super) fn begin(&mut self, steering: &[Steer]) -> Result<(), Error> {
        let added = steering::sum(steering, model_shape(&self.context.model))?;
        self.root = PrefixKey::root(&added);
        self.context.clear();
        self.context.steer(added)
    }

    pub(super) fn next_tree(
        &self,
        queue: &mut PathQueue,
        limits: TreeLimits,
        taken: ContextSpace,
    ) -> PrefixTree {
        let cached = |path: &TokenPath| {
            self.cache.as_ref().map_or(0, |cache| cache.cached_len(self.root, path.cacheable()))
        };
        queue.next_tree(limits, taken, cached)
    }

    /// Evaluates the tree that [`next_tree`](Self::next_tree) last returned, and gives each pass's
    /// logits to `read`.
    pub(super) fn evaluate_tree(
        &mut self,
        tree: &PrefixTree,
        paths: &[TokenPath],
        mut read: impl FnMut(&PassLogits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.is_recurrent {
            self.evaluate_stages(&tree.nodes, &mut read)?;
        } else {
            tree.starts.iter().try_for_each(|start| self.restore(start, &paths[start.path]))?;
            self.evaluate(&tree.nodes, &mut read)?;
            self.fill_cache(tree, paths)?;
        }
        self.progress.evaluated(tree.placed.iter().map(|placed| placed.cost).sum());
        Ok(())
    }

    /// Evaluates nodes that continue what the context holds, in passes of about equal size.
    pub(super) fn evaluate(
        &mut self,
        nodes: &[TokenNode],
        mut read: impl FnMut(&PassLogits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let passes = nodes.len().div_ceil(self.pass_tokens).max(1);
        // The kernels take tokens in tiles of up to 32.
        let size = nodes.len().div_ceil(passes).max(1).next_multiple_of(32).min(self.pass_tokens);
        for (index, batch) in nodes.chunks(size).enumerate() {
            if self.progress.cancelled() {
                return Err(Error::Cancelled);
            }
            let start_time = Instant::now();
            let (decoded, is_invariant) =
                cpu::check_batch_invariance(|| self.context.decode(batch));
            decoded?;
            if !is_invariant && self.cache.take().is_some() {
                tracing::debug!(
                    "this model's results depend on the batch, so it has no prefix cache"
                );
            }
            let wanted = (0..batch.len()).filter(|&offset| batch[offset].wanted);
            let logits: Vec<_> =
                wanted.map(|offset| (index * size + offset, self.context.logits(offset))).collect();
            read(&logits)?;
            self.evaluated += batch.len();
            tracing::debug!(
                tokens = batch.len(),
                seconds = start_time.elapsed().as_secs_f64(),
                "evaluated"
            );
        }
        Ok(())
    }

    /// Evaluates a tree with a recurrent model, which has one state for each sequence. A shared
    /// token is evaluated in one sequence, whose state the others then copy.
    fn evaluate_stages(
        &mut self,
        nodes: &[TokenNode],
        mut read: impl FnMut(&PassLogits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for stage in prefix_tree::recurrent_stages(nodes) {
            let in_first_sequence = |&node: &usize| {
                let first = nodes[node].sequences.start;
                TokenNode { sequences: first..first + 1, ..nodes[node].clone() }
            };
            self.evaluate(
                &stage.nodes.iter().map(in_first_sequence).collect::<Vec<_>>(),
                |logits| {
                    read(
                        &logits
                            .iter()
                            .map(|&(offset, row)| (stage.nodes[offset], row))
                            .collect::<Vec<_>>(),
                    )
                },
            )?;
            for [from, to] in stage.forks {
                self.context.forget(to);
                self.context.share([from, to], 0..self.limits.tokens);
            }
        }
        Ok(())
    }

    /// Loads a sequence's cached prefix into the context.
    fn restore(&mut self, start: &SequenceStart, path: &TokenPath) -> Result<(), Error> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let spare_sequence = self.limits.sequences;
        let SequenceStart { sequence, cached, inherited, .. } = *start;
        if inherited > 0 {
            self.context.share([sequence - 1, sequence], 0..inherited);
        }
        for key in self.root.blocks(&path.tokens[..cached]).skip(inherited / BLOCK_TOKENS) {
            let state = cache.state(key).expect("the tree was planned with this cache");
            self.context.restore(spare_sequence, state)?;
            self.context.share([spare_sequence, sequence], 0..cached);
            self.context.forget(spare_sequence);
        }
        Ok(())
    }

    /// Records the tree's prefixes in the cache, and saves the states of those that are new.
    fn fill_cache(&mut self, tree: &PrefixTree, paths: &[TokenPath]) -> Result<(), Error> {
        let Some(cache) = &mut self.cache else { return Ok(()) };
        let spare_sequence = self.limits.sequences;
        let mut last: &[_] = &[];
        for placed in &tree.placed {
            let tokens = paths[placed.path].cacheable();
            // A prompt has a path for each option, but counts as only one use.
            if std::mem::replace(&mut last, tokens) == tokens {
                continue;
            }
            cache.record(self.root, tokens, |position| {
                self.context
                    .share([placed.sequence, spare_sequence], position..position + BLOCK_TOKENS);
                let state = self.context.save(spare_sequence);
                self.context.forget(spare_sequence);
                state
            })?;
        }
        cache.evict();
        Ok(())
    }
}
