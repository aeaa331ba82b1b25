//! The main job: tick after tick, from the engine to the tables.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sim_agents::{ModelMind, Rehearsal, RulesMind};
use sim_core::{CallId, Engine, Mind};
use sim_data::{Manifest, ModelRecord, RunFolder, Status};
use sim_llm::{LanguageModel, ModelInfo};
use sim_worlds::MindKind;

use crate::summary::Tally;
use crate::{Error, Job, Summary, Watcher};

/// How stale the tables on disk may get. It moves the boundaries of parts, and no row.
const COMMIT_EVERY: Duration = Duration::from_secs(30);

impl Job {
    /// Runs the world into the folder `out`, which must be new or empty.
    pub fn run(&self, out: &Path, watcher: Arc<dyn Watcher>) -> Result<Summary, Error> {
        RunFolder::check(out)?;
        let needs_model = self.world.mind.kind != MindKind::Rules && self.ticks > 0;
        let model = needs_model.then(|| self.load_model(watcher.clone())).transpose()?;
        self.run_with(out, model, watcher.as_ref())
    }

    /// As [`run`](Self::run), with the caller's own model. Without one, the rules answer.
    pub fn run_with(
        &self,
        out: &Path,
        model: Option<Box<dyn LanguageModel>>,
        watcher: &dyn Watcher,
    ) -> Result<Summary, Error> {
        self.pool.install(|| {
            let began = Instant::now();
            let world = &self.world;
            let mut engine = world.start(self.seed, world.agents())?;
            let mut manifest = Manifest::new(
                &world.name,
                self.seed,
                world.agents(),
                self.ticks,
                world.mind.kind.name(),
            );
            let mut mind: Box<dyn Mind> = Box::new(RulesMind);
            let mut tally = Tally::new(world);
            if let Some(model) = model {
                let ModelInfo { reference, sha256, parameters } = model.info().clone();
                let (settings, rehearsal) =
                    (self.mind_settings(), self.rehearse(Rehearsal::PANEL_SEED)?);
                manifest.model = Some(ModelRecord { reference, sha256, parameters });
                tally.note_rehearsal(&rehearsal);
                manifest.budget = settings.budget.map(|budget| budget.tokens);
                let mut taught =
                    ModelMind::new(world.catalog.clone(), rehearsal, settings, CallId(0))?;
                taught.use_model(model);
                mind = Box::new(taught);
            }
            let opening = engine.open(mind.as_mut())?;

            watcher.started(self.ticks, manifest.budget);
            let mut folder =
                RunFolder::create(out, manifest, self.source.text(), world.sample_every)?;
            tally.add(&opening, engine.society());
            let outcome = (folder
                .record(&opening, engine.society())
                .and_then(|()| folder.commit()))
            .map_err(Error::from)
            .and_then(|()| self.live(&mut engine, mind.as_mut(), &mut folder, &mut tally, watcher));
            let ending = match outcome {
                Ok(status) => {
                    folder.finish(Some(engine.society()), status, None).map_err(Error::from)
                }
                Err(error) if error.is_interruption() => {
                    folder.finish(None, Status::Interrupted, None).map_err(Error::from)
                }
                Err(error) => Err(error),
            };
            let Err(error) = ending else {
                return Ok(tally.summary(folder.manifest(), out, began.elapsed()));
            };
            // The ticks before a failure are kept, unless it is the folder itself that failed.
            let cause = error.to_string();
            if matches!(error, Error::Data(_))
                || folder.finish(None, Status::Failed, Some(cause.clone())).is_err()
            {
                folder.abandon(cause);
            }
            Err(error)
        })
    }

    fn live(
        &self,
        engine: &mut Engine,
        mind: &mut dyn Mind,
        folder: &mut RunFolder,
        tally: &mut Tally,
        watcher: &dyn Watcher,
    ) -> Result<Status, Error> {
        let mut committed = Instant::now();
        for tick in 1..=self.ticks {
            if watcher.stopping() {
                return Ok(Status::Interrupted);
            }
            let log = engine.step(mind)?;
            folder.record(&log, engine.society())?;
            tally.add(&log, engine.society());
            if committed.elapsed() >= COMMIT_EVERY {
                folder.commit()?;
                committed = Instant::now();
            }
            watcher.ticked(tick);
        }
        Ok(Status::Complete)
    }
}
