//! Tests the planning of prefix trees, mostly on random paths.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

#[test]
fn shared_tokens_are_evaluated_once() {
    let paths = [&[1, 2, 4][..], &[1, 2, 3], &[1, 2], &[1, 5], &[1, 2, 3]].map(|tokens| {
        TokenPath { request: 0, group: 0, tokens: tokens.to_vec(), wanted_from: 1, growth: 0 }
    });
    let mut queue = PathQueue::new(&paths);
    assert_eq!(queue.cost(), 5);
    let limits = TreeLimits { preferred_tokens: 99, tokens: 99, sequences: 99 };
    let tree = queue.next_tree(limits, ContextSpace::default(), |_| 0);
    assert!(queue.peek().is_none());
    let nodes = tree.nodes.iter().map(|node| (node.token, node.sequences.clone()));
    assert!(nodes.eq([(1, 0..3), (2, 0..2), (3, 0..1), (4, 1..2), (5, 2..3)]));
}

fn random_case(seed: u64) -> (Vec<TokenPath>, TreeLimits) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let growth = rng.random_range(0..2) * 3;
    let paths = (0..rng.random_range(0..40)).map(|request| {
        let length = rng.random_range(1..16);
        let tokens = (0..length).map(|_| rng.random_bool(0.15).into()).collect();
        let group = rng.random_range(0..2);
        let wanted_from = rng.random_range(0..length);
        TokenPath { request, group, tokens, wanted_from, growth }
    });
    let paths = paths.collect();
    let limits = TreeLimits {
        preferred_tokens: rng.random_range(1..60),
        tokens: rng.random_range(20..120),
        sequences: rng.random_range(2..12),
    };
    (paths, limits)
}

#[test]
fn every_path_sees_exactly_its_own_tokens_within_the_limits_whatever_is_cached() {
    for seed in 0..500 {
        let (paths, limits) = random_case(seed);
        let taken = ContextSpace { tokens: 2, sequences: 1 };
        let cached = |path: &TokenPath| {
            path.wanted_from.min(path.request % 3 * 7) / BLOCK_TOKENS * BLOCK_TOKENS
        };
        let mut queue = PathQueue::new(&paths);
        let expected_cost = queue.cost();
        let mut cost = 0;
        let mut placed_paths = Vec::new();
        while let Some(first) = queue.peek() {
            let tree = queue.next_tree(limits, taken, cached);
            let mut sequences = vec![Vec::new(); limits.sequences];
            let mut cells = taken.tokens + tree.nodes.len() + first.growth * tree.placed.len();
            for &SequenceStart { sequence, path, cached, inherited } in &tree.starts {
                let own = &paths[path].tokens[inherited..cached];
                sequences[sequence] = [&sequences[sequence - 1][..inherited], own].concat();
                cells += own.len();
            }
            assert!(cells <= limits.tokens);
            for node in &tree.nodes {
                for sequence in &mut sequences[node.sequences.clone()] {
                    assert_eq!(sequence.len(), node.position, "seed {seed}");
                    sequence.push(node.token);
                }
            }
            for placed in &tree.placed {
                let path = &paths[placed.path];
                let seen = &sequences[placed.sequence];
                assert!(
                    seen.starts_with(&path.tokens) && (path.growth == 0 || *seen == path.tokens)
                );
                let wanted = || placed.wanted.iter().map(|&node| &tree.nodes[node]);
                assert!(wanted().map(|node| node.position).eq(path.wanted_from..path.tokens.len()));
                assert!(
                    wanted().all(|node| node.wanted && node.sequences.contains(&placed.sequence))
                );
                assert_eq!(path.group, first.group);
                cost += placed.cost;
                placed_paths.push(placed.path);
            }
        }
        placed_paths.sort_unstable();
        assert!(placed_paths.into_iter().eq(0..paths.len()));
        let prefixes = paths
            .iter()
            .flat_map(|path| (0..path.tokens.len()).map(|end| (path.group, &path.tokens[..=end])));
        assert_eq!([cost, expected_cost], [prefixes.collect::<BTreeSet<_>>().len(); 2]);
    }
}

#[test]
fn stages_read_each_token_once_and_leave_each_sequence_its_own_state() {
    for seed in 0..500 {
        let (paths, limits) = random_case(seed);
        let tree = PathQueue::new(&paths).next_tree(limits, ContextSpace::default(), |_| 0);
        let mut states = vec![Vec::new(); limits.sequences];
        let mut read = 0;
        for stage in recurrent_stages(&tree.nodes) {
            for node in stage.nodes.iter().map(|&node| &tree.nodes[node]) {
                assert_eq!(states[node.sequences.start].len(), node.position, "seed {seed}");
                states[node.sequences.start].push(node.token);
                read += 1;
            }
            for [from, to] in stage.forks {
                states[to] = states[from].clone();
            }
        }
        assert_eq!(read, tree.nodes.len());
        for placed in &tree.placed {
            assert!(states[placed.sequence].starts_with(&paths[placed.path].tokens), "seed {seed}");
        }
    }
}
