//! From logits to log-probabilities and tokens. Sampling here, not in llama.cpp, keeps it seeded
//! and out of reach of that library's aborts.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::kernels::Kernels;
use super::prefix_tree::Token;
use crate::Error;

/// Tokens under this share of the likeliest one's probability are never sampled.
pub(crate) const MIN_P: f32 = 0.08;

/// Taken off the logit of a token for each time that the text already has it. Small models loop.
const REPEAT_PENALTY: f32 = 0.7;

fn broken() -> Error {
    Error::Backend("its output is not a number, so its weights are probably damaged".into())
}

/// The logarithm of the softmax's denominator.
pub(crate) fn log_total(kernels: Kernels, logits: &[f32]) -> Result<f32, Error> {
    Some(kernels.log_sum_exp(logits)).filter(|total| total.is_finite()).ok_or_else(broken)
}

pub(crate) struct Sampler {
    rng: ChaCha8Rng,
    temperature: f32,
    drawn: Vec<Token>,
}

impl Sampler {
    pub(crate) fn new(seed: u64, temperature: f32) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), temperature, drawn: Vec::new() }
    }

    pub(crate) fn draw(&mut self, logits: &[f32], banned: &[Token]) -> Result<Token, Error> {
        // A fold, unlike `any`, compiles to vector instructions.
        if logits.iter().fold(false, |found, logit| found | logit.is_nan()) {
            return Err(broken());
        }
        let mut logits = logits.to_vec();
        for &token in &self.drawn {
            logits[token as usize] -= REPEAT_PENALTY;
        }
        for &token in banned {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let floor = top + libm::logf(MIN_P);
        let mut total = 0.0;
        let cumulative: Vec<(Token, f32)> = (0..)
            .zip(logits)
            .filter(|&(_, logit)| logit >= floor)
            .map(|(token, logit)| {
                total += libm::expf((logit - top) / self.temperature.max(1e-3));
                (token, total)
            })
            .collect();
        let roll = self.rng.random::<f32>() * total;
        let &(token, _) = cumulative.iter().find(|&&(_, sum)| sum >= roll).ok_or_else(broken)?;
        self.drawn.push(token);
        Ok(token)
    }
}

/// A full stop after a number or a title, as in "Mr.", is not an end.
pub(crate) fn ends_sentence(text: &str) -> bool {
    let last_word = text.rsplit(' ').next().unwrap_or_default();
    match last_word.strip_suffix('.') {
        Some(word) => {
            word.ends_with(char::is_lowercase) && !["Mr", "Mrs", "Ms", "Dr", "St"].contains(&word)
        }
        None => text.ends_with(['!', '?']),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_softmax_without_banned_or_unlikely_tokens() {
        let logits = [3f32.ln(), 0.0, -9.0, 5.0];
        let mut counts = [0; 4];
        for seed in 0..2000 {
            counts[Sampler::new(seed, 1.0).draw(&logits, &[3]).unwrap() as usize] += 1;
        }
        assert!((1420..1580).contains(&counts[0]) && counts[2..] == [0, 0], "{counts:?}");
    }

    #[test]
    fn logits_that_are_not_numbers_are_an_error() {
        let kernels = Kernels::available()[0];
        assert!((log_total(kernels, &[0.0, 3f32.ln()]).unwrap() - 4f32.ln()).abs() < 1e-6);
        for logits in [[0.0, f32::NAN], [0.0, f32::INFINITY]] {
            assert!(log_total(kernels, &logits).is_err());
            assert!(Sampler::new(0, 1.0).draw(&logits, &[]).is_err());
        }
    }
}
