//! Defines token ids, and compares sequences of them.

/// A token's index in a model's vocabulary.
pub(crate) type TokenId = i32;

/// Counts the tokens that two sequences have in common at their start.
pub(crate) fn common_prefix_len(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
