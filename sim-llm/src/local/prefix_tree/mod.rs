//! Plans token sequences as prefix trees, so that shared text is evaluated once. It knows nothing
//! of the context that runs the plan.

use std::ops::Range;

pub(crate) type Token = i32;

/// The tokens whose states are cached together. A cached prefix is whole blocks.
pub(crate) const BLOCK: usize = 4;

/// Tokens to evaluate on behalf of one request.
pub(crate) struct Path {
    pub(crate) request: usize,
    /// No tree has paths of two groups.
    pub(crate) group: usize,
    pub(crate) tokens: Vec<Token>,
    /// The logits of the tokens from this position on are wanted.
    pub(crate) wanted_from: usize,
    /// Room for tokens generated after it. A path that will grow has a sequence to itself.
    pub(crate) growth: usize,
}

impl Path {
    /// Gives the tokens whose logits are not wanted, for which a cached state will do.
    pub(crate) fn cacheable(&self) -> &[Token] {
        &self.tokens[..self.wanted_from]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// A tree ends between requests once it has this many nodes beyond its first path.
    pub(crate) preferred_tokens: usize,
    /// The most tokens that a tree can hold, cached or not. Every path must fit in this by itself.
    pub(crate) tokens: usize,
    pub(crate) sequences: usize,
}

/// A token to evaluate.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) token: Token,
    pub(crate) position: usize,
    /// The sequences that pass through it. Paths are sorted, so they are a range.
    pub(crate) sequences: Range<usize>,
    pub(crate) wanted: bool,
}

/// Where a path lies in its tree.
#[derive(Debug)]
pub(crate) struct Placed {
    pub(crate) path: usize,
    pub(crate) sequence: usize,
    /// The nodes of its wanted logits.
    pub(crate) wanted: Vec<usize>,
    /// The tokens that it is charged for.
    pub(crate) cost: usize,
}

/// The cached prefix that a sequence starts with.
#[derive(Debug)]
pub(crate) struct Start {
    pub(crate) sequence: usize,
    pub(crate) path: usize,
    pub(crate) cached: usize,
    /// The first tokens of that prefix which the sequence before it has too.
    pub(crate) inherited: usize,
}

/// Parents come before their children.
#[derive(Debug, Default)]
pub(crate) struct Tree {
    pub(crate) starts: Vec<Start>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) placed: Vec<Placed>,
    /// The room that is taken, with what was taken before the tree began.
    taken: Room,
    /// The nodes of the last path, which follow its cached prefix.
    last_path_nodes: Vec<usize>,
    /// The number of nodes of the first path.
    first_path_nodes: usize,
}

/// Room in a context.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    pub(crate) tokens: usize,
    pub(crate) sequences: usize,
}

impl Tree {
    fn is_large_enough(&self, limits: Limits) -> bool {
        // Without a cache, a long shared opening is evaluated for each tree, so it earns a larger one.
        self.nodes.len() - self.first_path_nodes
            >= limits.preferred_tokens.max(4 * self.first_path_nodes)
            || self.taken.sequences > (limits.sequences * 3).div_ceil(4)
    }

    /// Adds a path unless there is no room.
    fn push(&mut self, step: Step, path: &Path, cached: usize, limits: Limits) -> bool {
        let common = step.common;
        let last_cached = self.starts.last().map(|start| start.cached);
        let inherited = common.min(cached).min(last_cached.unwrap_or(0)) / BLOCK * BLOCK;
        let has_same_start = last_cached == Some(cached) && inherited == cached;
        let shared = if has_same_start { common - cached } else { 0 };
        let branches = !has_same_start || shared < self.last_path_nodes.len() || path.growth > 0;
        let taken = Room {
            tokens: self.taken.tokens + path.tokens.len() - inherited - shared + path.growth,
            sequences: self.taken.sequences + usize::from(branches),
        };
        if taken.tokens > limits.tokens || taken.sequences > limits.sequences {
            return false;
        }
        self.taken = taken;
        let sequence = taken.sequences - 1;
        if branches {
            self.starts.push(Start { sequence, path: step.path, cached, inherited });
        }
        self.last_path_nodes.truncate(shared);
        for &node in &self.last_path_nodes {
            self.nodes[node].sequences.end = sequence + 1;
        }
        for (position, &token) in path.tokens.iter().enumerate().skip(cached + shared) {
            self.last_path_nodes.push(self.nodes.len());
            let sequences = sequence..sequence + 1;
            self.nodes.push(Node { token, position, sequences, wanted: false });
        }
        let wanted = self.last_path_nodes[path.wanted_from - cached..].to_vec();
        for &node in &wanted {
            self.nodes[node].wanted = true;
        }
        if self.placed.is_empty() {
            self.first_path_nodes = self.nodes.len();
        }
        let cost = path.tokens.len() - step.common;
        self.placed.push(Placed { path: step.path, sequence, wanted, cost });
        true
    }
}

#[derive(Clone, Copy)]
struct Step {
    path: usize,
    /// The tokens that it has in common with the path before it.
    common: usize,
}

/// Paths in sorted order, to be cut into trees. Either all of them grow or none does.
pub(crate) struct Queue<'a> {
    pub(crate) paths: &'a [Path],
    /// The paths that are in no tree yet, last first.
    waiting: Vec<Step>,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(paths: &'a [Path]) -> Self {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|&index| (paths[index].group, &paths[index].tokens));
        let step = |place: usize| {
            let path = &paths[order[place]];
            let last = place.checked_sub(1).map(|place| &paths[order[place]]);
            let last = last.filter(|last| last.group == path.group);
            let common = last.map_or(0, |last| common_tokens(&last.tokens, &path.tokens));
            Step { path: order[place], common }
        };
        Self { paths, waiting: (0..order.len()).rev().map(step).collect() }
    }

    /// Counts the waiting paths' tokens, with shared ones counted once. That depends neither on the
    /// trees nor on any cache, so nor do a run's rows.
    pub(crate) fn cost(&self) -> usize {
        self.waiting.iter().map(|step| self.paths[step.path].tokens.len() - step.common).sum()
    }

    pub(crate) fn peek(&self) -> Option<&'a Path> {
        Some(&self.paths[self.waiting.last()?.path])
    }

    /// Takes as many paths as fit beside what is `taken`. `cached` counts the tokens of a path that
    /// need no evaluation, which are whole blocks of its [`cacheable`](Path::cacheable) ones.
    pub(crate) fn next_tree(
        &mut self,
        limits: Limits,
        taken: Room,
        cached: impl Fn(&Path) -> usize,
    ) -> Tree {
        let mut tree = Tree { taken, ..Tree::default() };
        while let Some(&step) = self.waiting.last() {
            let path = &self.paths[step.path];
            let last = tree.placed.last().map(|placed| &self.paths[placed.path]);
            let can_join = last.is_none_or(|last| {
                let has_same_prompt =
                    last.wanted_from == path.wanted_from && step.common > path.wanted_from;
                last.group == path.group && (has_same_prompt || !tree.is_large_enough(limits))
            });
            if !can_join || !tree.push(step, path, cached(path), limits) {
                break;
            }
            self.waiting.pop();
        }
        tree
    }
}

pub(crate) fn common_tokens(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// A stage of a tree for a recurrent model, which has one state for each sequence.
#[derive(Debug, Default)]
pub(crate) struct Wave {
    /// Nodes that each go to the first of their sequences alone.
    pub(crate) nodes: Vec<usize>,
    /// Pairs of sequences. After the wave, the second takes a copy of the first's state.
    pub(crate) forks: Vec<[usize; 2]>,
}

/// Cuts a tree with no cached prefixes at its branchings.
pub(crate) fn waves(nodes: &[Node]) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    // The ancestors of the node at hand, each with its wave.
    let mut ancestors: Vec<(&Node, usize)> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        ancestors.truncate(node.position);
        let wave = ancestors
            .last()
            .map_or(0, |&(parent, wave)| wave + usize::from(parent.sequences != node.sequences));
        waves.resize_with(waves.len().max(wave + 1), Wave::default);
        waves[wave].nodes.push(index);
        if nodes.get(index + 1).is_none_or(|next| next.sequences != node.sequences) {
            let others = node.sequences.clone().skip(1);
            waves[wave].forks.extend(others.map(|other| [node.sequences.start, other]));
        }
        ancestors.push((node, wave));
    }
    waves
}

#[cfg(test)]
mod tests;
