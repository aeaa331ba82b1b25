//! Arranges token sequences as prefix trees, so that shared text is evaluated once. This module
//! only plans, and knows nothing of the context that runs the plan.

use std::ops::Range;

use crate::token::{TokenId, common_prefix_len};

/// The number of tokens whose states are cached together. A cached prefix is whole blocks.
pub(crate) const BLOCK_TOKENS: usize = 4;

/// A sequence of tokens to evaluate for one request.
pub(crate) struct TokenPath {
    pub(crate) request: usize,
    /// Paths in different groups never share a tree.
    pub(crate) group: usize,
    pub(crate) tokens: Vec<TokenId>,
    /// The logits of the tokens from this position on are wanted.
    pub(crate) wanted_from: usize,
    /// The room to reserve for generated tokens. A path that will grow has a sequence to itself.
    pub(crate) growth: usize,
}

impl TokenPath {
    /// Returns the tokens whose logits are not wanted, for which a cached state is enough.
    pub(crate) fn cacheable(&self) -> &[TokenId] {
        &self.tokens[..self.wanted_from]
    }
}

/// The limits on the size of one tree.
#[derive(Clone, Copy)]
pub(crate) struct TreeLimits {
    /// A tree ends between requests once it has this many nodes beyond its first path.
    pub(crate) preferred_tokens: usize,
    /// The most tokens that a tree can hold, cached or not. Every path must fit in this by itself.
    pub(crate) tokens: usize,
    pub(crate) sequences: usize,
}

/// A token to evaluate.
#[derive(Clone, Debug)]
pub(crate) struct TokenNode {
    pub(crate) token: TokenId,
    pub(crate) position: usize,
    /// The sequences that contain this token. Paths are sorted, so these form a range.
    pub(crate) sequences: Range<usize>,
    /// Whether this token's logits are wanted.
    pub(crate) wanted: bool,
}

/// The place of a path in its tree.
#[derive(Debug)]
pub(crate) struct PlacedPath {
    pub(crate) path: usize,
    pub(crate) sequence: usize,
    /// The nodes whose logits the path wants.
    pub(crate) wanted: Vec<usize>,
    /// The number of tokens that the path is charged for.
    pub(crate) cost: usize,
}

/// The cached prefix that a sequence starts with.
#[derive(Debug)]
pub(crate) struct SequenceStart {
    pub(crate) sequence: usize,
    pub(crate) path: usize,
    /// The length of the cached prefix.
    pub(crate) cached: usize,
    /// The number of that prefix's first tokens that the previous sequence has too.
    pub(crate) inherited: usize,
}

/// The tokens to evaluate together. In `nodes`, parents come before their children.
#[derive(Debug, Default)]
pub(crate) struct PrefixTree {
    pub(crate) starts: Vec<SequenceStart>,
    pub(crate) nodes: Vec<TokenNode>,
    pub(crate) placed: Vec<PlacedPath>,
    /// The space in use, including what was in use before this tree.
    taken: ContextSpace,
    /// The nodes of the last path, which follow its cached prefix.
    last_path_nodes: Vec<usize>,
    /// The number of nodes of the first path.
    first_path_nodes: usize,
}

/// An amount of space in a context.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ContextSpace {
    pub(crate) tokens: usize,
    pub(crate) sequences: usize,
}

impl PrefixTree {
    fn is_large_enough(&self, limits: TreeLimits) -> bool {
        // Without a cache, each tree evaluates a long shared prefix again. So a long first path
        // allows a larger tree.
        self.nodes.len() - self.first_path_nodes
            >= limits.preferred_tokens.max(4 * self.first_path_nodes)
            || self.taken.sequences > (limits.sequences * 3).div_ceil(4)
    }

    /// Adds a path if there is room, and returns whether there was.
    fn push(
        &mut self,
        queued: QueuedPath,
        path: &TokenPath,
        cached: usize,
        limits: TreeLimits,
    ) -> bool {
        let common = queued.common;
        let last_cached = self.starts.last().map(|start| start.cached);
        let inherited =
            common.min(cached).min(last_cached.unwrap_or(0)) / BLOCK_TOKENS * BLOCK_TOKENS;
        let has_same_start = last_cached == Some(cached) && inherited == cached;
        let shared = if has_same_start { common - cached } else { 0 };
        let branches = !has_same_start || shared < self.last_path_nodes.len() || path.growth > 0;
        let taken = ContextSpace {
            tokens: self.taken.tokens + path.tokens.len() - inherited - shared + path.growth,
            sequences: self.taken.sequences + usize::from(branches),
        };
        if taken.tokens > limits.tokens || taken.sequences > limits.sequences {
            return false;
        }
        self.taken = taken;
        let sequence = taken.sequences - 1;
        if branches {
            self.starts.push(SequenceStart { sequence, path: queued.path, cached, inherited });
        }
        self.last_path_nodes.truncate(shared);
        for &node in &self.last_path_nodes {
            self.nodes[node].sequences.end = sequence + 1;
        }
        for (position, &token) in path.tokens.iter().enumerate().skip(cached + shared) {
            self.last_path_nodes.push(self.nodes.len());
            let sequences = sequence..sequence + 1;
            self.nodes.push(TokenNode { token, position, sequences, wanted: false });
        }
        let wanted = self.last_path_nodes[path.wanted_from - cached..].to_vec();
        for &node in &wanted {
            self.nodes[node].wanted = true;
        }
        if self.placed.is_empty() {
            self.first_path_nodes = self.nodes.len();
        }
        let cost = path.tokens.len() - queued.common;
        self.placed.push(PlacedPath { path: queued.path, sequence, wanted, cost });
        true
    }
}

#[derive(Clone, Copy)]
struct QueuedPath {
    path: usize,
    /// The number of leading tokens that this path shares with the path before it.
    common: usize,
}

/// A sorted queue of paths, to be cut into trees. Either all of the paths grow or none does.
pub(crate) struct PathQueue<'a> {
    pub(crate) paths: &'a [TokenPath],
    /// The paths that are not yet in a tree, in reverse order.
    waiting: Vec<QueuedPath>,
}

impl<'a> PathQueue<'a> {
    pub(crate) fn new(paths: &'a [TokenPath]) -> Self {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|&index| (paths[index].group, &paths[index].tokens));
        let queued = |rank: usize| {
            let path = &paths[order[rank]];
            let last = rank.checked_sub(1).map(|rank| &paths[order[rank]]);
            let last = last.filter(|last| last.group == path.group);
            let common = last.map_or(0, |last| common_prefix_len(&last.tokens, &path.tokens));
            QueuedPath { path: order[rank], common }
        };
        Self { paths, waiting: (0..order.len()).rev().map(queued).collect() }
    }

    /// Counts the waiting paths' tokens, with shared ones counted once. The count depends neither
    /// on the trees nor on any cache, so the cost that a caller records does not either.
    pub(crate) fn cost(&self) -> usize {
        self.waiting.iter().map(|queued| self.paths[queued.path].tokens.len() - queued.common).sum()
    }

    pub(crate) fn peek(&self) -> Option<&'a TokenPath> {
        Some(&self.paths[self.waiting.last()?.path])
    }

    /// Builds a tree from as many paths as fit beside what is `taken`. `cached` counts the tokens
    /// of a path that need no evaluation, which must be whole blocks of its
    /// [`cacheable`](Path::cacheable) tokens.
    pub(crate) fn next_tree(
        &mut self,
        limits: TreeLimits,
        taken: ContextSpace,
        cached: impl Fn(&TokenPath) -> usize,
    ) -> PrefixTree {
        let mut tree = PrefixTree { taken, ..PrefixTree::default() };
        while let Some(&queued) = self.waiting.last() {
            let path = &self.paths[queued.path];
            let last = tree.placed.last().map(|placed| &self.paths[placed.path]);
            let can_join = last.is_none_or(|last| {
                let has_same_prompt =
                    last.wanted_from == path.wanted_from && queued.common > path.wanted_from;
                last.group == path.group && (has_same_prompt || !tree.is_large_enough(limits))
            });
            if !can_join || !tree.push(queued, path, cached(path), limits) {
                break;
            }
            self.waiting.pop();
        }
        tree
    }
}

/// A stage of a tree for a recurrent model, which has one state for each sequence.
#[derive(Debug, Default)]
pub(crate) struct RecurrentStage {
    /// The stage's nodes, each of which is evaluated only in the first of its sequences.
    pub(crate) nodes: Vec<usize>,
    /// Pairs of sequences. After the stage, the second gets a copy of the first's state.
    pub(crate) forks: Vec<[usize; 2]>,
}

/// Cuts a tree into stages where it branches. The tree must have no cached prefixes.
pub(crate) fn recurrent_stages(nodes: &[TokenNode]) -> Vec<RecurrentStage> {
    let mut stages: Vec<RecurrentStage> = Vec::new();
    // This holds the current node's ancestors, each with its stage.
    let mut ancestors: Vec<(&TokenNode, usize)> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        ancestors.truncate(node.position);
        let stage = ancestors
            .last()
            .map_or(0, |&(parent, stage)| stage + usize::from(parent.sequences != node.sequences));
        stages.resize_with(stages.len().max(stage + 1), RecurrentStage::default);
        stages[stage].nodes.push(index);
        if nodes.get(index + 1).is_none_or(|next| next.sequences != node.sequences) {
            let others = node.sequences.clone().skip(1);
            stages[stage].forks.extend(others.map(|other| [node.sequences.start, other]));
        }
        ancestors.push((node, stage));
    }
    stages
}

#[cfg(test)]
mod tests;
