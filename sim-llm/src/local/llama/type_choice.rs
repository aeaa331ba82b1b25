//! Picks the type that a Hugging Face model is converted to when the user names none. It is the
//! fastest type that fits in memory and whose scores are close enough to the original's.
//!
//! Closeness depends on the model, so it is measured at first use and cached. The order of speed
//! depends only on the processor's instructions, and comes from `scripts/benchmark loaded`. Timing
//! the types here would let a busy moment change the results.

use std::fs;
use std::sync::Arc;

use super::backend;
use super::evaluator::TreeEvaluator;
use super::loaded_model::LoadedModel;
use super::score::ScorePlan;
use crate::convert::{HfModel, WeightType};
use crate::{EarlierModel, Error, Progress, Prompt, Quiet, ScoreRequest};

/// The largest mean total variation distance from the reference's scores that a type may have.
const TOLERANCE: f64 = 0.03;
/// The type that others are compared with. Its distance from 32-bit weights is under 0.001.
const REFERENCE: WeightType = WeightType::F16;
/// The largest share of the memory that the weights may take.
const MAX_MEMORY_SHARE: f64 = 0.75;

// The sample that types are compared on has a request for each person with each cue.
const OPTIONS: [&str; 6] = [" work", " rest", " socialize", " exercise", " read", " shop"];
const PEOPLE: [&str; 12] = [
    "You are Maya, a nurse aged 34 who wants to see the world. You were ill.",
    "You are Omar, a farmer aged 20 who wants to enjoy life. Kim shouted at you.",
    "You are Zoë, a retired teacher aged 71. You lent Ben money, and he never paid.",
    "You are Li, a cook aged 45 who wants to be rich. Ana made you laugh.",
    "You are Tom, a student aged 19. You failed an exam last week.",
    "You are Priya, a bookkeeper aged 52 who wants a quiet life. You got a raise.",
    "You are Ivan, a driver aged 38. You lost your job, and your rent is due.",
    "You are Rosa, a painter aged 27 who wants to be famous. You fell in love.",
    "You are Sam, a builder aged 60. Your wife died a year ago.",
    "You are Amina, a doctor aged 41 who wants to help others. Your son was born.",
    "You are Felix, a clerk aged 33. You moved here, and know nobody yet.",
    "You are Grace, a shopkeeper aged 56 who wants respect. Joe confided in you.",
];
const CUES: [&str; 8] = [
    "",
    "I am too tired to move. ",
    "I am outgoing. ",
    "I need to earn money. ",
    "I take it easy. It is the weekend. ",
    "I worry a lot. I crave company. ",
    "I am curious. ",
    "I feel restless, and I have money to spare. ",
];

/// Each request's log-probability for each option.
type SampleScores = Vec<Vec<f32>>;

/// Picks the type of weights, and prefers one that reproduces an `earlier` model.
pub(super) fn choose(
    hf_model: &HfModel,
    earlier: &[EarlierModel],
    progress: &dyn Progress,
) -> Result<WeightType, Error> {
    if let Some(matching) = hf_model.type_matching(earlier)? {
        return Ok(matching);
    }
    // An embedding model has no scores to measure, and is only used for ranking.
    if hf_model.is_embedding_model()? {
        return Ok(WeightType::Q8_0);
    }
    let backend = backend::start()?;
    let gpu_memory = backend.gpus.iter().map(|gpu| gpu.memory).reduce(|a, b| a + b);
    if let Some(small) = type_for_little_memory(
        hf_model.parameters()?,
        gpu_memory.unwrap_or_else(backend::total_memory),
    ) {
        progress.note(&format!(
            "warning: the model's 16-bit weights do not fit in memory, so it runs as {small:?}, whose \
             scores have not been checked against them"
        ));
        return Ok(small);
    }
    // A base model's weights are already BF16, so rounding to that type would erase an adapter's
    // small update.
    let suits_bf16 = backend.kernels.has_bf16() && !hf_model.has_adapter();
    let faster: &[WeightType] = match (gpu_memory, suits_bf16) {
        (Some(_), _) => &[],
        (None, true) => &[WeightType::Q8_0, WeightType::BF16],
        (None, false) => &[WeightType::Q8_0],
    };
    let mut reference = None;
    for &candidate in faster {
        if cached_distance(hf_model, candidate, &mut reference, progress)? <= TOLERANCE {
            return Ok(candidate);
        }
    }
    Ok(REFERENCE)
}

/// Reads a type's distance from the cache, or measures it. `reference` keeps the reference type's
/// scores between calls.
fn cached_distance(
    hf_model: &HfModel,
    candidate: WeightType,
    reference: &mut Option<SampleScores>,
    progress: &dyn Progress,
) -> Result<f64, Error> {
    let record = hf_model.cache_path(candidate, "distance");
    let recorded = || fs::read_to_string(&record).ok()?.parse::<f64>().ok();
    if let Some(distance) = recorded() {
        return Ok(distance);
    }
    let _lock = hf_model.lock()?;
    // Another process may have measured it while this one waited for the lock.
    if let Some(distance) = recorded() {
        return Ok(distance);
    }
    progress.note("Measuring which type of weights suits this model. This is done once.");
    let expected = match reference {
        Some(scores) => scores,
        None => reference.insert(score_sample(hf_model, REFERENCE, progress)?),
    };
    let distance = distance_bound(&score_sample(hf_model, candidate, progress)?, expected);
    progress.note(&format!(
        "As {candidate:?}, its scores are up to {distance:.3} from {REFERENCE:?}'s; the limit is {TOLERANCE}."
    ));
    fs::write(&record, distance.to_string()).map_err(Error::io("write", &record))?;
    Ok(distance)
}

/// Returns `None` if 16-bit weights fit. Otherwise it returns the most exact type that fits, or
/// else the smallest.
fn type_for_little_memory(parameters: usize, memory: usize) -> Option<WeightType> {
    let fits =
        |kind: WeightType| kind.bytes_for(parameters) as f64 <= MAX_MEMORY_SHARE * memory as f64;
    (!fits(REFERENCE))
        .then(|| if fits(WeightType::Q8_0) { WeightType::Q8_0 } else { WeightType::Q4_0 })
}

/// Scores the sample with a temporary file of this type. The caller must hold the cache's lock.
fn score_sample(
    hf_model: &HfModel,
    weight_type: WeightType,
    progress: &dyn Progress,
) -> Result<SampleScores, Error> {
    let request = |person: &str, cue: &str| ScoreRequest {
        prompt: Prompt {
            system: "Life in a small town.".into(),
            user: format!("{person} What will you do today?"),
            begun: format!("{cue}So today I will"),
            steering: Vec::new(),
        },
        options: OPTIONS.map(String::from).into(),
        order: Vec::new(),
    };
    let requests: Vec<_> =
        PEOPLE.iter().flat_map(|person| CUES.map(|cue| request(person, cue))).collect();
    let (file, sha256) = hf_model.write_temporary(weight_type, "Trying")?;
    let loaded = LoadedModel::from_file(&file.path, sha256, hf_model.origin())?;
    let mut evaluator = TreeEvaluator::new(loaded.model.clone(), 0, None, Arc::new(Quiet))?;
    let tokenizer = loaded.tokenizer()?;
    let mut scores = Vec::new();
    for part in requests.chunks(3 * CUES.len()) {
        if progress.cancelled() {
            return Err(Error::Cancelled);
        }
        let scored = ScorePlan::new(&tokenizer, part)?.run(&mut evaluator)?;
        scores.extend(scored.into_iter().map(|scored| scored.logprobs));
    }
    Ok(scores)
}

/// Computes the top of the 95% interval for the mean total variation distance. Each option's mean
/// score is subtracted first, as calibration does.
fn distance_bound(found: &SampleScores, expected: &SampleScores) -> f64 {
    let count = expected.len() as f64;
    let mean =
        |option: usize| expected.iter().map(|row| f64::from(row[option])).sum::<f64>() / count;
    let offsets: Vec<f64> = (0..expected[0].len()).map(mean).collect();
    let shares = |row: &Vec<f32>| {
        let odds =
            row.iter().zip(&offsets).map(|(&score, offset)| libm::exp(f64::from(score) - offset));
        let total: f64 = odds.clone().sum();
        odds.map(|odds| odds / total).collect::<Vec<_>>()
    };
    let between = |(a, b): (&Vec<f32>, &Vec<f32>)| {
        shares(a).into_iter().zip(shares(b)).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
    };
    let distances: Vec<f64> = found.iter().zip(expected).map(between).collect();
    let mean = distances.iter().sum::<f64>() / count;
    let variance =
        distances.iter().map(|distance| (distance - mean).powi(2)).sum::<f64>() / (count - 1.0);
    mean + 2.0 * (variance / count).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_made_only_as_small_as_the_memory_needs() {
        let choices =
            [32, 16, 8, 1].map(|gigabytes| type_for_little_memory(8 << 30, gigabytes << 30));
        assert_eq!(
            choices,
            [None, Some(WeightType::Q8_0), Some(WeightType::Q4_0), Some(WeightType::Q4_0)]
        );
    }

    #[test]
    fn the_bound_is_two_standard_errors_above_the_distance_between_calibrated_shares() {
        let expected = vec![vec![-9.0, -1.0], vec![-9.0, -1.0]];
        let found = vec![vec![-9.0 + 3f32.ln(), -1.0], vec![-11.0, -3.0]];
        assert!((distance_bound(&found, &expected) - (0.125 + 2.0 * 0.125)).abs() < 1e-6);
    }
}
