//! Lives a stored run again, with its recorded calls in place of the model. Each tick is compared
//! with the tables, so nothing is ever built on a past that did not happen.

use std::sync::Arc;

use sim_agents::{RecordedAnswers, RecordedPrompts, Students};
use sim_core::TickLog;
use sim_data::{
    Comparison, Difference, FileRecord, Leg, RecordedCalls, RecordedDecisions, Rows, SavedStudents,
    StoredRun,
};
use sim_worlds::{PromptForm, World, WorldText};

use crate::error::Error;
use crate::external::External;
use crate::simulation::{Checkpoint, Simulation};
use crate::watcher::{Stage, Watcher};

pub struct History<'a> {
    run: &'a StoredRun,
    /// The last leg's world, if the caller has it from a file that messages should point to.
    latest: Option<&'a Arc<World>>,
    calls: RecordedCalls,
    /// Read only once a leg has external agents.
    answers: Option<RecordedDecisions>,
    /// None if the caller compares, or the run has no rows.
    comparison: Option<Comparison>,
    pub simulation: Simulation,
}

impl<'a> History<'a> {
    /// At tick 0, with that tick's rows. It is for the caller to compare these and the later ones.
    pub(crate) fn from_start(
        run: &'a StoredRun,
        latest: Option<&'a Arc<World>>,
    ) -> Result<(Self, Rows), Error> {
        let (manifest, leg) = (run.manifest(), &run.manifest().legs[0]);
        let world = load(run, latest, leg)?;
        let mut simulation = Simulation::new(world.clone(), manifest.seed)?;
        simulation.begin_leg(world, leg, students(run, leg)?.as_ref().map(|s| &s.students))?;
        let rows = simulation.open()?;
        Ok((
            Self {
                run,
                latest,
                calls: RecordedCalls::after(run, 0)?,
                answers: None,
                comparison: None,
                simulation,
            },
            rows,
        ))
    }

    fn from_snapshot(
        run: &'a StoredRun,
        latest: Option<&'a Arc<World>>,
        record: &FileRecord,
    ) -> Result<Self, Error> {
        let (manifest, checkpoint): (_, Checkpoint) = (run.manifest(), run.snapshot(record)?);
        let leg = manifest.legs.get(checkpoint.legs.wrapping_sub(1));
        let leg = leg.filter(|_| checkpoint.seed == manifest.seed).ok_or_else(|| {
            Error::Diverged(format!(
                "{} is of another seed or leg than the manifest says",
                record.file
            ))
        })?;
        let simulation = Simulation::restore(checkpoint, load(run, latest, leg)?, leg)?;
        let calls = RecordedCalls::after(run, simulation.engine.tick())?;
        let comparison = Some(Comparison::of_part(run, Some(simulation.engine.tick())));
        Ok(Self { run, latest, calls, answers: None, comparison, simulation })
    }

    /// From the latest of `snapshots` that can be read, or else from the start, with the rows of
    /// tick 0. Those that cannot be read are named, and dropped.
    pub(crate) fn from_latest(
        run: &'a StoredRun,
        latest: Option<&'a Arc<World>>,
        snapshots: &mut Vec<FileRecord>,
    ) -> Result<(Self, Option<Rows>), Error> {
        while let Some(record) = snapshots.last() {
            match Self::from_snapshot(run, latest, record) {
                Err(Error::Data(error)) => {
                    snapshots.pop();
                    let tick = snapshots.last().map_or(0, |earlier| earlier.tick);
                    tracing::warn!("{error}; trying from tick {tick}");
                }
                history => return Ok((history?, None)),
            }
        }
        let (mut history, rows) = Self::from_start(run, latest)?;
        if run.manifest().has_begun() {
            history.comparison = Some(Comparison::of_part(run, None));
        }
        history.check(&rows)?;
        Ok((history, Some(rows)))
    }

    /// As late as it can be without replaying, and not after `tick`.
    pub fn before(run: &'a StoredRun, tick: u32) -> Result<Self, Error> {
        Ok(Self::from_latest(run, None, &mut snapshots_until(run, tick))?.0)
    }

    pub fn tick(&self) -> u32 {
        self.simulation.engine.tick()
    }

    /// Steps to the end of `tick`.
    pub fn reach(&mut self, tick: u32, watcher: &dyn Watcher) -> Result<(), Error> {
        self.reach_with(tick, watcher, |_| Ok(()))
    }

    /// The same, and hands over each tick's rows.
    pub(crate) fn reach_with(
        &mut self,
        tick: u32,
        watcher: &dyn Watcher,
        mut take: impl FnMut(Rows) -> Result<(), Error>,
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

    pub(crate) fn step(&mut self) -> Result<Rows, Error> {
        let rows = self.prepare()?.step().map_err(|error| self.derailed(error))?;
        self.check(&rows).map(|()| rows)
    }

    /// As [`Simulation::step_and_word`], once it has been [prepared](Self::prepare).
    pub fn step_and_word(
        &mut self,
        wants: &(dyn Fn(u64, u32) -> bool + Sync),
        form: Option<PromptForm>,
    ) -> Result<(TickLog, RecordedPrompts, RecordedAnswers), Error> {
        let stepped = self.simulation.step_and_word(wants, form);
        let (rows, log, worded, answers_of_tick) = stepped.map_err(|error| self.derailed(error))?;
        self.check(&rows).map(|()| (log, worded, answers_of_tick))
    }

    fn check(&mut self, rows: &Rows) -> Result<(), Error> {
        let Some(comparison) = &mut self.comparison else { return Ok(()) };
        match comparison.check(rows, self.simulation.engine.society())? {
            Some(Difference { tick, problem }) => Err(self.diverged(tick, &problem)),
            None => Ok(()),
        }
    }

    /// A tick that once ran has failed.
    fn derailed(&self, error: Error) -> Error {
        match self.comparison {
            Some(_) if !error.is_interruption() => self.diverged(self.tick(), &error.to_string()),
            _ => error,
        }
    }

    pub fn diverged(&self, tick: u32, problem: &str) -> Error {
        Error::Diverged(format!(
            "the run's world and calls do not lead to its tables at tick {tick}: {problem}{}",
            of_another_version(self.run, tick).map(|it| format!("; {it}")).unwrap_or_default()
        ))
    }

    /// The simulation, ready for its next tick.
    pub fn prepare(&mut self) -> Result<&mut Simulation, Error> {
        self.begin_due_legs()?;
        let mut calls = self.calls.of_tick(self.tick() + 1)?;
        let Simulation { minds, world, .. } = &mut self.simulation;
        for (at, mind) in minds.iter_mut().enumerate() {
            let own = calls.remove(&world.catalog.group(at.into()).cloned()).unwrap_or_default();
            mind.iter_mut().zip([own]).for_each(|(mind, own)| mind.use_record(own));
        }
        if !self.simulation.world.mind.external.is_empty() {
            let (run, tick) = (self.run, self.tick() + 1);
            let answers = self.answers.get_or_insert_with(|| RecordedDecisions::near(run, tick));
            self.simulation.external = Some(External::Recorded(answers.until(tick)?));
        }
        Ok(&mut self.simulation)
    }

    /// Begins each leg that runs the ticks after this one.
    pub(crate) fn begin_due_legs(&mut self) -> Result<(), Error> {
        let (run, tick) = (self.run, self.tick());
        for leg in
            run.manifest().legs[self.simulation.legs..].iter().take_while(|l| l.after <= tick)
        {
            let students = students(run, leg)?;
            self.simulation.begin_leg(
                load(run, self.latest, leg)?,
                leg,
                students.as_ref().map(|s| &s.students),
            )?;
        }
        Ok(())
    }
}

/// What to say of a tick that differs, if another version ran it.
pub(crate) fn of_another_version(run: &StoredRun, tick: u32) -> Option<String> {
    let version = run.manifest().other_writer(tick)?;
    Some(format!(
        "populace {version} ran that tick, and a rule may have been corrected since; use that \
         version to recompute it"
    ))
}

pub(crate) fn snapshots_until(run: &StoredRun, tick: u32) -> Vec<FileRecord> {
    run.manifest().snapshots.iter().filter(|it| it.tick <= tick).cloned().collect()
}

fn load(run: &StoredRun, latest: Option<&Arc<World>>, leg: &Leg) -> Result<Arc<World>, Error> {
    if let Some(world) = latest.filter(|_| std::ptr::eq(leg, run.manifest().last_leg())) {
        return Ok(world.clone());
    }
    let world = World::load(&text(run, leg)?)?;
    world.check_mechanisms()?;
    Ok(Arc::new(world))
}

/// A leg's world, as it ran.
pub fn text(run: &StoredRun, leg: &Leg) -> Result<WorldText, Error> {
    Ok(WorldText::read_kept(&run.input(&leg.world), run.path())?)
}

pub(crate) fn students(
    run: &StoredRun,
    leg: &Leg,
) -> Result<Option<SavedStudents<Students>>, Error> {
    Ok(leg.students.as_ref().map(|record| SavedStudents::read(&run.input(record))).transpose()?)
}
