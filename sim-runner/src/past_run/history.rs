//! Runs a stored run's ticks again, to get back the state at any of them. It needs no model.
//!
//! The answers come from the run's own `decisions`, so a later version's minds cannot change its
//! past. Only a replay has the minds work the answers out again. Each tick is compared with the
//! tables, so nothing is ever built on a past that did not happen.

use std::collections::BTreeMap;
use std::sync::Arc;

use sim_agents::{FollowedMind, PromptRecorder, RecordedAnswers, RecordedPrompts};
use sim_core::{Call, MindId, Source, TickLog};
use sim_data::stored::minds::MindsSection;
use sim_data::stored::progress::RunSection;
use sim_data::{Comparison, Difference, FileRecord, Leg, RecordedTicks, StoredRun, TickRows};
use sim_worlds::{PromptForm, World};

use super::open::{leg_students, leg_world};
use crate::error::Error;
use crate::memory_guard::check_fits;
use crate::minds::external_driver::ExternalAnswers;
use crate::minds::setup::prompt_style;
use crate::simulation::Simulation;
use crate::watcher::{Stage, Watcher};

/// What the minds do while a stored run's ticks are run again.
#[derive(Clone, Copy, PartialEq)]
pub enum MindUse {
    /// There are no minds. This is enough to see the society, and is the fastest.
    Skip,
    /// The minds follow along on the recorded calls, so that they can take over afterwards.
    Follow,
    /// The minds answer from the recorded calls, so that the comparison tests them too.
    Verify,
}

/// A function that says whether to rebuild a decision's prompts, given its id and its agent.
type PromptFilter<'a> = &'a (dyn Fn(u64, u32) -> bool + Sync);

/// A tick that has been run again.
pub struct RepeatedTick {
    pub log: TickLog,
    /// The prompts of the decisions that were wanted.
    pub prompts: RecordedPrompts,
    pub answers: RecordedAnswers,
}

/// A simulation that steps through a stored run.
pub struct History<'a> {
    run: &'a StoredRun,
    /// The last leg's world, if the caller has it from a file that messages should point to.
    last_world: Option<&'a Arc<World>>,
    mind_use: MindUse,
    record: RecordedTicks,
    /// There is no comparison if the caller does its own, or if the run has no rows.
    comparison: Option<Comparison>,
    pub simulation: Simulation,
}

impl<'a> History<'a> {
    /// Starts from the latest snapshot that is not after `tick`, or else from the seed.
    pub fn before(run: &'a StoredRun, tick: u32, mind_use: MindUse) -> Result<Self, Error> {
        let (history, _) =
            Self::from_last_readable(run, None, mind_use, &mut snapshots_until(run, tick))?;
        Ok(history)
    }

    /// Starts from the latest of `snapshots` that can be read, and names and drops any later ones.
    /// If none can be read, it starts from the seed, and returns the rows of tick 0 too. A
    /// snapshot of a later version is an error, since a dropped one is deleted.
    pub(crate) fn from_last_readable(
        run: &'a StoredRun,
        last_world: Option<&'a Arc<World>>,
        mind_use: MindUse,
        snapshots: &mut Vec<FileRecord>,
    ) -> Result<(Self, Option<TickRows>), Error> {
        while let Some(snapshot) = snapshots.last() {
            match Self::from_snapshot(run, last_world, mind_use, snapshot) {
                Err(Error::Data(error)) if !matches!(error, sim_data::Error::Later { .. }) => {
                    snapshots.pop();
                    let tick = snapshots.last().map_or(0, |earlier| earlier.tick);
                    tracing::warn!("{error}; trying from tick {tick}");
                }
                history => return Ok((history?, None)),
            }
        }
        let (mut history, rows) = Self::from_start(run, last_world, mind_use)?;
        if run.manifest().has_begun() {
            history.comparison = Some(Comparison::partial(run, None));
        }
        history.check(&rows)?;
        Ok((history, Some(rows)))
    }

    /// Starts from the seed, and returns the rows of tick 0. The caller must compare all rows
    /// itself.
    pub(crate) fn from_start(
        run: &'a StoredRun,
        last_world: Option<&'a Arc<World>>,
        mind_use: MindUse,
    ) -> Result<(Self, TickRows), Error> {
        let leg = &run.manifest().legs[0];
        let world = load_leg_world(run, last_world, leg)?;
        check_fits(&world, run.manifest().ticks > 0)?;
        let mut simulation = Simulation::new(world.clone(), run.manifest().seed)?;
        if mind_use == MindUse::Skip {
            simulation = simulation.without_minds();
        }
        let mut history = Self::from_parts(simulation, run, last_world, mind_use);
        history.begin_leg(world, leg)?;
        let rows = history.simulation.open()?;
        Ok((history, rows))
    }

    fn from_snapshot(
        run: &'a StoredRun,
        last_world: Option<&'a Arc<World>>,
        mind_use: MindUse,
        snapshot: &FileRecord,
    ) -> Result<Self, Error> {
        let manifest = run.manifest();
        let mut sections = run.read_snapshot(snapshot)?;
        let progress: RunSection = sections.take()?;
        let leg = manifest.legs.get(progress.legs.wrapping_sub(1));
        let leg = leg.filter(|_| progress.seed == manifest.seed).ok_or_else(|| {
            Error::Diverged(format!(
                "{} is of another seed or leg than the manifest says",
                snapshot.file
            ))
        })?;
        let world = load_leg_world(run, last_world, leg)?;
        check_fits(&world, false)?;
        let mut simulation =
            Simulation::restore(progress, sections, world, leg, mind_use != MindUse::Skip)?;
        simulation.counters.find_metric_ticks(run, snapshot.tick)?;
        let comparison = Some(Comparison::partial(run, Some(simulation.engine.tick())));
        Ok(Self { comparison, ..Self::from_parts(simulation, run, last_world, mind_use) })
    }

    fn from_parts(
        simulation: Simulation,
        run: &'a StoredRun,
        last_world: Option<&'a Arc<World>>,
        mind_use: MindUse,
    ) -> Self {
        // A replay reads an altered part too, to name the first tick that it gets wrong.
        let record =
            RecordedTicks::after(run, simulation.engine.tick(), mind_use != MindUse::Verify);
        Self { run, last_world, mind_use, record, comparison: None, simulation }
    }

    pub fn tick(&self) -> u32 {
        self.simulation.engine.tick()
    }

    /// Steps to the end of `tick`.
    pub fn step_to(&mut self, tick: u32, watcher: &dyn Watcher) -> Result<(), Error> {
        self.step_to_with(tick, watcher, |_| Ok(()))
    }

    /// Steps to the end of `tick`, and hands each tick's rows to `take`.
    pub(crate) fn step_to_with(
        &mut self,
        tick: u32,
        watcher: &dyn Watcher,
        mut take: impl FnMut(TickRows) -> Result<(), Error>,
    ) -> Result<(), Error> {
        watcher.started(Stage::new("catching up", self.tick(), tick));
        while self.tick() < tick {
            if watcher.stopping() {
                return Err(Error::Interrupted);
            }
            take(self.step()?)?;
            watcher.ticked(self.tick());
        }
        let manifest = self.run.manifest();
        let is_last = manifest.has_begun() && self.tick() == manifest.tick;
        match is_last && self.simulation.digest != manifest.digest {
            true => Err(self.diverged(tick, "the rows' digest is not the manifest's")),
            false => Ok(()),
        }
    }

    pub(crate) fn step(&mut self) -> Result<TickRows, Error> {
        match self.mind_use {
            MindUse::Verify => self.step_with_minds(),
            _ => self.step_from_tables(&|_, _| false, None).map(|(rows, _)| rows),
        }
    }

    /// Runs the next tick, and rebuilds the prompts of the decisions that are `wanted`. Without a
    /// `form`, each prompt has that of its mind.
    pub fn step_with_prompts(
        &mut self,
        wanted: PromptFilter<'_>,
        form: Option<PromptForm>,
    ) -> Result<RepeatedTick, Error> {
        self.step_from_tables(wanted, form).map(|(_, tick)| tick)
    }

    fn step_from_tables(
        &mut self,
        wants: PromptFilter<'_>,
        form: Option<PromptForm>,
    ) -> Result<(TickRows, RepeatedTick), Error> {
        let calls = self.prepare_next_tick()?;
        let tick = self.tick() + 1;
        let answers =
            RecordedAnswers::new(self.record.answers(tick)?, self.record.lines(tick)?, calls);
        let world = self.simulation.world.clone();
        let catalog = &*world.catalog;
        let seed = self.run.manifest().seed;
        let style = |mind| prompt_style(mind, form.unwrap_or(mind.form) == PromptForm::Chat, seed);
        let styles: Vec<_> = world.minds().map(style).collect();
        // The external agents' answers come from the tables too. An empty record is enough to keep
        // their questions from the minds that follow along.
        self.simulation.external =
            Some(ExternalAnswers::Recorded(BTreeMap::new(), BTreeMap::new()));
        let has_minds = self.simulation.minds.iter().any(Option::is_some);
        let is_following = has_minds && self.simulation.minds_lost_at.is_none();
        let mut has_followed = false;
        let mut prompts = RecordedPrompts::new();
        let stepped = self.simulation.advance(|engine, minds| {
            let follower = is_following.then_some(minds as _);
            let mut mind = FollowedMind { recorded: answers.mind(catalog), follower };
            let mut log = engine.step(&mut PromptRecorder {
                mind: &mut mind,
                catalog,
                styles: &styles,
                wants,
                prompts: &mut prompts,
            })?;
            has_followed = mind.follower.is_some() && log.calls.len() == answers.calls().len();
            log.calls = answers.calls().to_vec();
            Ok(log)
        });
        let (rows, log) = stepped.map_err(|error| self.failed_again(error))?;
        self.check(&rows)?;
        if is_following && !has_followed {
            self.lose_minds();
        }
        Ok((rows, RepeatedTick { log, prompts, answers }))
    }

    fn step_with_minds(&mut self) -> Result<TickRows, Error> {
        self.prepare_next_tick()?;
        if !self.simulation.world.mind.external.is_empty() {
            let answers = self.record.answers(self.tick() + 1)?.into_iter();
            let external = answers.filter(|(_, answer)| answer.source == Source::External);
            let by_decision = external.map(|(decision, answer)| (decision.0, answer.probs));
            let lines = self.record.lines(self.tick() + 1)?;
            self.simulation.external =
                Some(ExternalAnswers::Recorded(by_decision.collect(), lines));
        }
        self.simulation.step()
    }

    /// Begins any leg that is due, gives each mind its calls of the next tick, and returns them
    /// all.
    fn prepare_next_tick(&mut self) -> Result<Vec<Call>, Error> {
        self.begin_due_legs()?;
        let calls = self.record.calls(self.tick() + 1, &self.simulation.world.catalog)?;
        for (index, mind) in self.simulation.minds.iter_mut().enumerate() {
            if let Some(mind) = mind {
                let own = calls.iter().filter(|call| call.mind == MindId::from(index));
                mind.use_record(own.map(|call| call.exchange.clone()).collect());
            }
        }
        Ok(calls)
    }

    /// Records that the minds have not made this tick's calls, and so can learn no more from the
    /// run. They take the students of the leg's next snapshot, if there is one that can be read.
    fn lose_minds(&mut self) {
        self.simulation.minds_lost_at = Some(self.tick());
        if let Some(minds) = self.minds_of_next_snapshot() {
            self.simulation.restore_minds(minds);
        }
    }

    fn minds_of_next_snapshot(&self) -> Option<MindsSection> {
        let snapshots = self.run.manifest().snapshots.iter();
        let mut later = snapshots.filter(|snapshot| snapshot.tick >= self.tick());
        let mut sections = later.find_map(|snapshot| self.run.read_snapshot(snapshot).ok())?;
        let progress: RunSection = sections.take().ok()?;
        sections.take().ok().filter(|_| progress.legs == self.simulation.legs)
    }

    /// Begins each leg that runs the ticks after this one.
    pub fn begin_due_legs(&mut self) -> Result<(), Error> {
        let tick = self.tick();
        let later = &self.run.manifest().legs[self.simulation.legs..];
        for leg in later.iter().take_while(|leg| leg.after <= tick) {
            self.begin_leg(load_leg_world(self.run, self.last_world, leg)?, leg)?;
        }
        Ok(())
    }

    fn begin_leg(&mut self, world: Arc<World>, leg: &Leg) -> Result<(), Error> {
        let given =
            if self.mind_use == MindUse::Skip { None } else { leg_students(self.run, leg)? };
        self.simulation.begin_leg(world, leg, given.as_ref()).map(drop)
    }

    fn check(&mut self, rows: &TickRows) -> Result<(), Error> {
        let Some(comparison) = &mut self.comparison else { return Ok(()) };
        match comparison.check(rows, &self.simulation.engine.society())? {
            Some(Difference { tick, problem }) => Err(self.diverged(tick, &problem)),
            None => Ok(()),
        }
    }

    /// Reports the failure of a tick that once ran as a difference from the tables.
    fn failed_again(&self, error: Error) -> Error {
        match self.comparison {
            Some(_) if !error.is_interruption() => self.diverged(self.tick(), &error.to_string()),
            _ => error,
        }
    }

    /// Makes the error for a tick whose recomputed rows differ from the stored ones.
    pub fn diverged(&self, tick: u32, problem: &str) -> Error {
        let advice = other_version_advice(self.run, tick).map(|advice| format!("; {advice}"));
        Error::Diverged(format!(
            "the run's world and answers do not lead to its tables at tick {tick}: {problem}{}",
            advice.unwrap_or_default()
        ))
    }
}

/// Returns advice about a tick that differs, if another version of populace ran it.
pub(crate) fn other_version_advice(run: &StoredRun, tick: u32) -> Option<String> {
    let version = run.manifest().other_version_at(tick)?;
    let is_extended = run.manifest().populace != version;
    let copy = if is_extended { ", from a copy that no later version has written to" } else { "" };
    Some(format!(
        "populace {version} ran that tick, and a rule or a mind may have changed since; use that \
         version to recompute it{copy}"
    ))
}

/// Returns the run's snapshots up to and including `tick`.
pub(crate) fn snapshots_until(run: &StoredRun, tick: u32) -> Vec<FileRecord> {
    run.manifest().snapshots.iter().filter(|snapshot| snapshot.tick <= tick).cloned().collect()
}

/// Compiles a leg's world. For the last leg it returns `last_world` instead, if the caller gave
/// that.
fn load_leg_world(
    run: &StoredRun,
    last_world: Option<&Arc<World>>,
    leg: &Leg,
) -> Result<Arc<World>, Error> {
    if let Some(world) = last_world.filter(|_| std::ptr::eq(leg, run.manifest().last_leg())) {
        return Ok(world.clone());
    }
    let world = World::load(&leg_world(run, leg)?)?;
    world.check_mechanisms()?;
    Ok(Arc::new(world))
}
