//! Rounds of running the world and changing it, of which the best is kept.

use std::ops::Range;

use sim_core::{RngDomain, RngKey};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage};
use sim_worlds::WorldText;

use super::candidates::{CandidateRunner, revisions};
use super::personas::SentenceByAgent;
use super::report::PersonaRevision;
use super::shares::{ObservedShares, divergence};
use super::{base_rates, personas};

/// A divergence at which no more rounds are needed.
pub(super) const CLOSE: f64 = 1e-4;
/// The most sentences that are tried.
const MOST_SENTENCES: usize = 200;

/// A world before and after, as it is observed and as it is written.
pub(super) struct FitResult {
    pub(super) observed: [WorldText; 2],
    pub(super) written: WorldText,
    pub(super) rounds: Vec<f64>,
    pub(super) revisions: Vec<PersonaRevision>,
}

impl CandidateRunner<'_> {
    /// Takes a `state` through up to so many `rounds`, and returns the best, with each one's divergence.
    fn search<S: Clone + PartialEq>(
        &self,
        mut state: S,
        (rounds, seeds): (usize, Range<u64>),
        world: impl Fn(&S) -> Result<WorldText, Error>,
        mut improve: impl FnMut(&ObservedShares, &mut S),
    ) -> Result<(S, Vec<f64>), Error> {
        let (mut best, mut divergences) = (state.clone(), Vec::new());
        loop {
            let observed = self.observe(world(&state)?, seeds.clone(), "fitting")?;
            let (now, last) = (observed.mean(self.targets, divergence), state.clone());
            if divergences.iter().all(|&it| now < it) {
                best = state.clone();
            }
            divergences.push(now);
            self.watcher.note(&format!(
                "round {} of at most {rounds}: divergence {now:.4}",
                divergences.len() - 1
            ));
            improve(&observed, &mut state);
            if now < CLOSE || divergences.len() > rounds || state == last {
                return Ok((best, divergences));
            }
        }
    }

    pub(super) fn fit_rates(&self, rounds: usize, seeds: Range<u64>) -> Result<FitResult, Error> {
        let world = |factors: &Vec<Vec<f64>>| self.with_rates(&self.spec.source, factors);
        let even: Vec<_> = self.targets.iter().map(|it| vec![1.0; it.classes.len()]).collect();
        let (best, rounds) =
            self.search(even.clone(), (rounds, seeds), world, |observed, it| {
                base_rates::refit(self.targets, observed, it)
            })?;
        Ok(FitResult {
            observed: [world(&even)?, world(&best)?],
            written: world(&best)?,
            rounds,
            revisions: Vec::new(),
        })
    }

    pub(super) fn fit_personas(
        &self,
        rounds: usize,
        seeds: Range<u64>,
        writer: Option<Box<dyn LanguageModel>>,
    ) -> Result<FitResult, Error> {
        let (spec, catalog) = (self.spec, &self.spec.world.catalog);
        // A revision is of a person, so every run must have the same people.
        let mut source = spec.source.clone();
        if !spec.world.has_own_people() {
            source.set("population.seed", &(spec.seed & i64::MAX as u64).to_string())?;
        }
        self.watcher.started(Stage::new("drafting personas", 0, 0));
        let own = || Some(Box::new(self.models.first()?.clone()?) as _);
        let mut writer = writer
            .or_else(own)
            .ok_or_else(|| Error::Usage("revising personas needs a model".into()))?;
        let mut sentences: Vec<String> =
            self.targets.iter().flat_map(|it| it.sentences.clone()).collect();
        for target in self.targets {
            sentences.extend(personas::draft(
                &mut *writer,
                (&catalog.setting, catalog.question(target.question)),
                target,
                spec.seed,
            )?);
        }
        drop(writer);
        let sentences: Vec<String> = indexmap::IndexSet::<String>::from_iter(sentences)
            .into_iter()
            .take(MOST_SENTENCES)
            .collect();
        if sentences.is_empty() {
            return Err(Error::Usage("the model drafted no sentence that could be used; name another with --writer, or give a target `sentences`".into()));
        }
        self.watcher.started(Stage::new("trying the drafts", 0, 0));
        let shifts = self.shifts(&source, &sentences)?;
        let written = |revised: &SentenceByAgent| {
            self.with_revisions(&source, &revisions(&sentences, revised))
        };
        let world = |revised: &SentenceByAgent| self.with_rates(&written(revised)?, &[]);
        let mut stream = RngKey::new(spec.seed, RngDomain::new("revisions"), 0).stream();
        let (best, rounds) =
            self.search(SentenceByAgent::new(), (rounds, seeds), world, |observed, revised| {
                personas::revise(
                    self.targets,
                    (observed, &shifts),
                    (revised, spec.world.agents()),
                    &mut stream,
                );
            })?;
        let revision =
            |(text, agents): (&String, _)| PersonaRevision { text: text.clone(), agents };
        let revisions = revisions(&sentences, &best).into_iter().map(revision).collect();
        Ok(FitResult {
            observed: [world(&SentenceByAgent::new())?, world(&best)?],
            written: written(&best)?,
            rounds,
            revisions,
        })
    }
}
