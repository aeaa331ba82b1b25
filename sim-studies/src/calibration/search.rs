//! Searches for the best candidate world, in rounds of running the world and changing it.

use std::ops::Range;

use indexmap::IndexSet;
use sim_core::{RngDomain, RngKey};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage};
use sim_worlds::WorldText;

use super::base_rates;
use super::candidates::CandidateRunner;
use super::personas::{self, PersonaRevision, SentenceByAgent};
use super::shares::{CLOSE_ENOUGH, ObservedShares, divergence};

/// At most this many sentences are tried.
const MAX_SENTENCES_TRIED: usize = 200;

/// The worlds before and after a fit.
pub(super) struct FitResult {
    /// `before` and `after` mark each target's group, so that they can be observed.
    pub(super) before: WorldText,
    pub(super) after: WorldText,
    /// The fitted world as the user gets it.
    pub(super) to_write: WorldText,
    pub(super) round_divergences: Vec<f64>,
    pub(super) revisions: Vec<PersonaRevision>,
}

/// Fits a factor on the base rate of each class of options.
pub(super) fn fit_base_rates(
    runner: &CandidateRunner<'_>,
    rounds: usize,
    seeds: Range<u64>,
) -> Result<FitResult, Error> {
    let targets = runner.targets;
    let world = |factors: &Vec<Vec<f64>>| runner.with_rates(&runner.spec.source, factors);
    let ones: Vec<_> = targets.iter().map(|target| vec![1.0; target.classes.len()]).collect();
    let (best, round_divergences) =
        search(runner, ones.clone(), rounds, seeds, world, |observed, factors| {
            base_rates::refit(targets, observed, factors)
        })?;
    Ok(FitResult {
        before: world(&ones)?,
        after: world(&best)?,
        to_write: world(&best)?,
        round_divergences,
        revisions: Vec::new(),
    })
}

/// Fits the world by giving some agents a new sentence about themselves.
pub(super) fn fit_personas(
    runner: &CandidateRunner<'_>,
    rounds: usize,
    seeds: Range<u64>,
    writer: Option<Box<dyn LanguageModel>>,
) -> Result<FitResult, Error> {
    let spec = runner.spec;
    // A revision belongs to one agent, so every run must have the same population.
    let mut source = spec.source.clone();
    if !spec.world.has_fixed_population() {
        source.set("population.seed", &(spec.seed & i64::MAX as u64).to_string())?;
    }
    let sentences = candidate_sentences(runner, writer)?;
    runner.watcher.started(Stage::new("trying the drafts", 0, 0));
    let shifts = runner.shifts(&source, &sentences)?;
    let revised_world = |revised: &SentenceByAgent| {
        runner.with_revisions(&source, &PersonaRevision::list(&sentences, revised))
    };
    let world = |revised: &SentenceByAgent| runner.with_rates(&revised_world(revised)?, &[]);
    let mut stream = RngKey::new(spec.seed, RngDomain::new("revisions"), 0).stream();
    let founders = spec.world.agents();
    let (best, round_divergences) =
        search(runner, SentenceByAgent::new(), rounds, seeds, world, |observed, revised| {
            personas::revise(runner.targets, observed, &shifts, revised, founders, &mut stream);
        })?;
    Ok(FitResult {
        before: world(&SentenceByAgent::new())?,
        after: world(&best)?,
        to_write: revised_world(&best)?,
        round_divergences,
        revisions: PersonaRevision::list(&sentences, &best),
    })
}

/// Returns the targets' own sentences, and then those that the `writer` or the world's model
/// drafts, with no repeats.
fn candidate_sentences(
    runner: &CandidateRunner<'_>,
    writer: Option<Box<dyn LanguageModel>>,
) -> Result<Vec<String>, Error> {
    let catalog = &runner.spec.world.catalog;
    runner.watcher.started(Stage::new("drafting personas", 0, 0));
    let own_model = || Some(Box::new(runner.models.first()?.clone()?) as _);
    let mut writer = writer
        .or_else(own_model)
        .ok_or_else(|| Error::Usage("revising personas needs a model".into()))?;
    let mut sentences: IndexSet<String> =
        runner.targets.iter().flat_map(|target| target.sentences.clone()).collect();
    for target in runner.targets {
        let kind = catalog.question(target.question);
        let seed = runner.spec.seed;
        sentences.extend(personas::draft(&mut *writer, &catalog.setting, kind, target, seed)?);
    }
    if sentences.is_empty() {
        let message = "the model drafted no sentence that could be used; name another with \
                       --writer, or give a target `sentences`";
        return Err(Error::Usage(message.into()));
    }
    Ok(sentences.into_iter().take(MAX_SENTENCES_TRIED).collect())
}

/// Runs the `world` of a `state` and improves the state, for up to this many `rounds`. Returns the
/// best state, and the divergence of every state that was tried.
fn search<S: Clone + PartialEq>(
    runner: &CandidateRunner<'_>,
    mut state: S,
    rounds: usize,
    seeds: Range<u64>,
    world: impl Fn(&S) -> Result<WorldText, Error>,
    mut improve: impl FnMut(&ObservedShares, &mut S),
) -> Result<(S, Vec<f64>), Error> {
    let mut best = state.clone();
    let mut divergences = Vec::new();
    loop {
        let observed = runner.observe(world(&state)?, seeds.clone(), "fitting")?;
        let current = observed.mean(runner.targets, divergence);
        if divergences.iter().all(|&earlier| current < earlier) {
            best = state.clone();
        }
        divergences.push(current);
        runner.watcher.note(&format!(
            "round {} of at most {rounds}: divergence {current:.4}",
            divergences.len() - 1
        ));
        let previous = state.clone();
        improve(&observed, &mut state);
        if current < CLOSE_ENOUGH || divergences.len() > rounds || state == previous {
            return Ok((best, divergences));
        }
    }
}
