//! Runs prefix trees through a context, a pass at a time, with the help of the prefix cache.

use std::sync::Arc;
use std::time::Instant;

use llama_cpp_2::model::LlamaModel;

use super::context::Context;
use super::{backend, cpu, steering};
use crate::local::kernels::Kernels;
use crate::local::prefix_cache::{Key, PrefixCache};
use crate::local::prefix_tree::{self, BLOCK, Limits, Node, Path, Queue, Room, Start, Tree};
use crate::{Error, Progress, Steer};

pub(super) const LONGEST_PROMPT: usize = 4096;

/// The sizes that suit a kind of device.
struct Sizes {
    /// The tokens of one pass through the model.
    pass: usize,
    limits: Limits,
}

/// llama.cpp allows 256 sequences, and one is kept for moving blocks to and from the cache.
const SEQUENCES: usize = 255;
/// A recurrent model allocates a whole state for each sequence.
const RECURRENT_SEQUENCES: usize = 16;

const CPU: Sizes = Sizes {
    pass: 384,
    limits: Limits { preferred_tokens: 1024, tokens: LONGEST_PROMPT, sequences: SEQUENCES },
};
const GPU: Sizes = Sizes {
    pass: 2048,
    limits: Limits { preferred_tokens: 4096, tokens: 2 * LONGEST_PROMPT, sequences: SEQUENCES },
};

/// The logits of a pass's wanted nodes, each with its node's place among all those being evaluated.
pub(super) type Logits<'a> = [(usize, &'a [f32])];

pub(super) struct Evaluator {
    pub(super) context: Context,
    pub(super) kernels: Kernels,
    pub(super) limits: Limits,
    pub(super) progress: Arc<dyn Progress>,
    /// The tokens that have really been through the model.
    pub(super) evaluated: usize,
    pass: usize,
    pub(super) is_recurrent: bool,
    /// There is one only while a cached prefix gives the same bits as an evaluated one.
    pub(super) cache: Option<PrefixCache>,
    /// The cache's key for the present steering.
    root: Key,
}

impl Evaluator {
    pub(super) fn new(
        model: Arc<LlamaModel>,
        cache_bytes: usize,
        tapped_layer: Option<usize>,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        let backend = backend::start()?;
        let Sizes { pass, mut limits } = if backend.gpus.is_empty() { CPU } else { GPU };
        let is_recurrent = model.is_recurrent() || model.is_hybrid();
        if is_recurrent {
            limits.sequences = RECURRENT_SEQUENCES;
        }
        let can_cache = cache_bytes > 0 && backend.gpus.is_empty() && !is_recurrent;
        let room =
            Room { tokens: limits.tokens, sequences: limits.sequences + usize::from(can_cache) };
        Ok(Self {
            context: Context::new(model, room, pass, tapped_layer)?,
            kernels: backend.kernels,
            limits,
            progress,
            evaluated: 0,
            pass,
            is_recurrent,
            cache: can_cache.then(|| PrefixCache::new(cache_bytes)),
            root: Key::root(&[]),
        })
    }

    /// Empties the context, and steers all that follows.
    pub(super) fn begin(&mut self, steering: &[Steer]) -> Result<(), Error> {
        let added = steering::sum(steering, super::shape(&self.context.model))?;
        self.root = Key::root(&added);
        self.context.clear();
        self.context.steer(added)
    }

    pub(super) fn next_tree(&self, queue: &mut Queue, limits: Limits, taken: Room) -> Tree {
        let cached = |path: &Path| {
            self.cache.as_ref().map_or(0, |cache| cache.known(self.root, path.cacheable()))
        };
        queue.next_tree(limits, taken, cached)
    }

    /// Evaluates the tree that [`next_tree`](Self::next_tree) last gave, and has `read` see its logits.
    pub(super) fn evaluate_tree(
        &mut self,
        tree: &Tree,
        paths: &[Path],
        mut read: impl FnMut(&Logits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.is_recurrent {
            self.evaluate_waves(&tree.nodes, &mut read)?;
        } else {
            tree.starts.iter().try_for_each(|start| self.restore(start, &paths[start.path]))?;
            self.evaluate(&tree.nodes, &mut read)?;
            self.fill_cache(tree, paths)?;
        }
        self.progress.evaluated(tree.placed.iter().map(|placed| placed.cost).sum());
        Ok(())
    }

    /// Evaluates nodes that go on from what the context holds, in passes of about equal size.
    pub(super) fn evaluate(
        &mut self,
        nodes: &[Node],
        mut read: impl FnMut(&Logits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let passes = nodes.len().div_ceil(self.pass).max(1);
        // The kernels take tokens in tiles of up to 32.
        let size = nodes.len().div_ceil(passes).max(1).next_multiple_of(32).min(self.pass);
        for (index, pass) in nodes.chunks(size).enumerate() {
            if self.progress.cancelled() {
                return Err(Error::Cancelled);
            }
            let began = Instant::now();
            let (decoded, is_invariant) = cpu::check_batch_invariance(|| self.context.decode(pass));
            decoded?;
            if !is_invariant && self.cache.take().is_some() {
                tracing::debug!(
                    "this model's results depend on the batch, so it has no prefix cache"
                );
            }
            let wanted = (0..pass.len()).filter(|&at| pass[at].wanted);
            let logits: Vec<_> =
                wanted.map(|at| (index * size + at, self.context.logits(at))).collect();
            read(&logits)?;
            self.evaluated += pass.len();
            tracing::debug!(
                tokens = pass.len(),
                seconds = began.elapsed().as_secs_f64(),
                "evaluated"
            );
        }
        Ok(())
    }

    /// A recurrent layer has one state for a sequence, so a shared token is read in one sequence, whose
    /// state the others then take.
    fn evaluate_waves(
        &mut self,
        nodes: &[Node],
        mut read: impl FnMut(&Logits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for wave in prefix_tree::waves(nodes) {
            let alone = |&node: &usize| {
                let first = nodes[node].sequences.start;
                Node { sequences: first..first + 1, ..nodes[node].clone() }
            };
            self.evaluate(&wave.nodes.iter().map(alone).collect::<Vec<_>>(), |logits| {
                read(&logits.iter().map(|&(at, row)| (wave.nodes[at], row)).collect::<Vec<_>>())
            })?;
            for pair in wave.forks {
                self.context.forget(pair[1]);
                self.context.share(pair, 0..self.limits.tokens);
            }
        }
        Ok(())
    }

    fn restore(&mut self, start: &Start, path: &Path) -> Result<(), Error> {
        let (Some(cache), spare) = (&self.cache, self.limits.sequences) else { return Ok(()) };
        let Start { sequence, cached, inherited, .. } = *start;
        if inherited > 0 {
            self.context.share([sequence - 1, sequence], 0..inherited);
        }
        for key in self.root.blocks(&path.tokens[..cached]).skip(inherited / BLOCK) {
            let state = cache.state(key).expect("the tree was planned with this cache");
            self.context.restore(spare, state)?;
            self.context.share([spare, sequence], 0..cached);
            self.context.forget(spare);
        }
        Ok(())
    }

    fn fill_cache(&mut self, tree: &Tree, paths: &[Path]) -> Result<(), Error> {
        let (Some(cache), spare) = (&mut self.cache, self.limits.sequences) else { return Ok(()) };
        let mut last: &[_] = &[];
        for placed in &tree.placed {
            let tokens = paths[placed.path].cacheable();
            // A prompt has a path for each option, but that is only one use of it.
            if std::mem::replace(&mut last, tokens) == tokens {
                continue;
            }
            cache.record(self.root, tokens, |position| {
                self.context.share([placed.sequence, spare], position..position + BLOCK);
                let state = self.context.save(spare);
                self.context.forget(spare);
                state
            })?;
        }
        cache.trim();
        Ok(())
    }
}
