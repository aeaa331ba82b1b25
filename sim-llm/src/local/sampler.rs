//! Turns logits into log-probabilities and sampled tokens. Sampling here, rather than in llama.cpp,
//! keeps it seeded and safe from that library's aborts.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::kernels::Kernels;
use crate::Error;
use crate::decoding::MIN_P;
use crate::token::TokenId;

/// This is subtracted from a token's logit for each time that the text already has the token, since
/// small models tend to loop.
const REPEAT_PENALTY: f32 = 0.7;

fn nan_error() -> Error {
    Error::Backend("its output is not a number, so its weights are probably damaged".into())
}

/// Computes the logarithm of the softmax's denominator.
pub(crate) fn log_normalizer(kernels: Kernels, logits: &[f32]) -> Result<f32, Error> {
    Some(kernels.log_sum_exp(logits)).filter(|total| total.is_finite()).ok_or_else(nan_error)
}

/// Samples the tokens of one text, with min-p filtering and a repetition penalty.
pub(crate) struct TokenSampler {
    rng: ChaCha8Rng,
    temperature: f32,
    sampled: Vec<TokenId>,
}

impl TokenSampler {
    pub(crate) fn new(seed: u64, temperature: f32) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), temperature, sampled: Vec::new() }
    }

    pub(crate) fn sample(&mut self, logits: &[f32], banned: &[TokenId]) -> Result<TokenId, Error> {
        // A fold, unlike `any`, compiles to vector instructions.
        if logits.iter().fold(false, |found, logit| found | logit.is_nan()) {
            return Err(nan_error());
        }
        let mut logits = logits.to_vec();
        for &token in &self.sampled {
            logits[token as usize] -= REPEAT_PENALTY;
        }
        for &token in banned {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let floor = top + libm::logf(MIN_P);
        let mut total = 0.0;
        let cumulative: Vec<(TokenId, f32)> = (0..)
            .zip(logits)
            .filter(|&(_, logit)| logit >= floor)
            .map(|(token, logit)| {
                total += libm::expf((logit - top) / self.temperature.max(1e-3));
                (token, total)
            })
            .collect();
        let threshold = self.rng.random::<f32>() * total;
        let &(token, _) =
            cumulative.iter().find(|&&(_, sum)| sum >= threshold).ok_or_else(nan_error)?;
        self.sampled.push(token);
        Ok(token)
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
            counts[TokenSampler::new(seed, 1.0).sample(&logits, &[3]).unwrap() as usize] += 1;
        }
        assert!((1420..1580).contains(&counts[0]) && counts[2..] == [0, 0], "{counts:?}");
    }

    #[test]
    fn logits_that_are_not_numbers_are_an_error() {
        let kernels = Kernels::available()[0];
        assert!((log_normalizer(kernels, &[0.0, 3f32.ln()]).unwrap() - 4f32.ln()).abs() < 1e-6);
        for logits in [[0.0, f32::NAN], [0.0, f32::INFINITY]] {
            assert!(log_normalizer(kernels, &logits).is_err());
            assert!(TokenSampler::new(0, 1.0).sample(&logits, &[]).is_err());
        }
    }
}
