//! Changed worlds: how they are written, and how they go when they run.

use std::ops::Range;

use sim_agents::PilotRun;
use sim_core::{Catalog, CueId};
use sim_data::Leg;
use sim_runner::{Error, Models, RunSpec, Simulation, Stage, Watcher, run_pilot};
use sim_worlds::{World, WorldText};

use super::cached_model::CachedModel;
use super::personas::SentenceByAgent;
use super::shares::ObservedShares;
use super::targets::CalibrationTarget;

/// The agents whose prompts each sentence is tried in.
const TRIED: usize = 4;

pub(super) struct CandidateRunner<'a> {
    pub(super) spec: &'a RunSpec,
    pub(super) targets: &'a [CalibrationTarget],
    pub(super) models: Vec<Option<CachedModel>>,
    pub(super) watcher: &'a dyn Watcher,
}

impl CandidateRunner<'_> {
    /// With base rates for each target, which also mark its group's decisions. The `factors` are by
    /// target and class, and may be lacking.
    pub(super) fn with_rates(
        &self,
        source: &WorldText,
        factors: &[Vec<f64>],
    ) -> Result<WorldText, Error> {
        let mut source = source.clone();
        for (at, (target, name)) in self.targets.iter().zip(self.rate_names()).enumerate() {
            let (kind, key) = (
                self.spec.world.catalog.question(target.question),
                format!("base_rates.{}", quoted(&name)),
            );
            source.set_text(&format!("{key}.question"), &kind.name)?;
            target
                .when
                .iter()
                .try_for_each(|when| source.set_text(&format!("{key}.when"), when))?;
            let mut each = Vec::new();
            for (class, factor) in target.classes.iter().zip(factors.get(at).into_iter().flatten())
            {
                each.extend(
                    class.options.iter().map(|&option| {
                        (option, format!("{factor:.3e}").parse().unwrap_or(*factor))
                    }),
                );
            }
            each.sort_by_key(|it| it.0);
            for (option, factor) in each {
                source.set(
                    &format!("{key}.factors.{}", quoted(&kind.options[option].name)),
                    &format!("{factor:?}"),
                )?;
            }
        }
        Ok(source)
    }

    /// Revisions are interventions, which calibration's panel leaves out. Otherwise it would undo them.
    /// Each has a sentence, and those who say it.
    pub(super) fn with_revisions(
        &self,
        source: &WorldText,
        revisions: &[(&String, Vec<u32>)],
    ) -> Result<WorldText, Error> {
        let mut source = source.clone();
        for ((text, agents), name) in
            revisions.iter().zip(self.free_names(["revision"].repeat(revisions.len())))
        {
            source.set_text(&format!("interventions.{name}.text"), text)?;
            source.set(&format!("interventions.{name}.agents"), &format!("{agents:?}"))?;
        }
        Ok(source)
    }

    /// For each target and each of the `sentences`, how far that moves each option's log-probability.
    pub(super) fn shifts(
        &self,
        source: &WorldText,
        sentences: &[String],
    ) -> Result<Vec<Vec<Vec<f64>>>, Error> {
        let unsaid: Vec<_> = sentences.iter().map(|it| (it, Vec::new())).collect();
        let world = self.load(self.with_revisions(source, &unsaid)?)?.world;
        let cues = cues(&world.catalog, &self.free_names(["revision"].repeat(sentences.len())));
        let pilot = self.spec.pool.install(|| run_pilot(&world, PilotRun::PANEL_SEED))?;
        let (form, mut all) = ((&*world.catalog, world.mind.is_chat()), Vec::new());
        for (target, mut model) in
            self.targets.iter().filter_map(|it| Some((it, self.models[0].clone()?)))
        {
            all.push(sim_agents::cue_shifts(
                form,
                target.question,
                &cues,
                (&pilot, TRIED),
                &mut model,
            )?);
        }
        Ok(all)
    }

    pub(super) fn load(&self, source: WorldText) -> Result<RunSpec, Error> {
        Ok(RunSpec::in_pool(source, self.spec.seed, self.spec.pool.clone())?.until(self.spec.ticks))
    }

    /// Runs a world that has been given [`with_rates`](Self::with_rates), as `run` would, and keeps no table.
    pub(super) fn observe(
        &self,
        source: WorldText,
        seeds: Range<u64>,
        task: &'static str,
    ) -> Result<ObservedShares, Error> {
        let spec = self.load(source)?;
        let World { catalog, expectations, .. } = &*spec.world;
        let questions = self.targets.iter().map(|it| it.question);
        let groups: Vec<_> = questions.zip(cues(catalog, &self.rate_names())).collect();
        let mut observed = ObservedShares::new(self.targets.len(), expectations.len());
        let ticks = spec.ticks.saturating_mul((seeds.end - seeds.start) as u32);
        self.watcher.started(Stage::new(task, 0, ticks));
        let mut done = 0u32;
        for seed in seeds {
            spec.pool.install(|| {
                let models: Models =
                    self.models.iter().map(|it| Some(Box::new(it.clone()?) as _)).collect();
                let mut simulation = Simulation::new(spec.world.clone(), seed)?;
                simulation.begin_leg(
                    spec.world.clone(),
                    &Leg { budget_until: spec.ticks, ..spec.new_leg(&models) },
                    None,
                )?;
                simulation.open()?;
                simulation.use_models(models);
                for _ in 0..spec.ticks {
                    for decision in simulation.step_to_log()?.each_decision() {
                        observed.add(
                            decision,
                            catalog.question(decision.kind).options.len(),
                            &groups,
                            expectations,
                        );
                    }
                    done = done.saturating_add(1);
                    self.watcher.ticked(done);
                    if self.watcher.stopping() {
                        return Err(Error::Interrupted);
                    }
                }
                Ok(())
            })?;
        }
        match self.targets.iter().zip(&observed.groups).find(|it| it.1.0.count == 0) {
            Some((CalibrationTarget { name, question, .. }, _)) => Err(Error::Usage(format!(
                "nobody of the target `{name}` was asked `{}` in {} ticks; widen its `when`, or give more --ticks or --agents",
                catalog.question(*question).name,
                spec.ticks
            ))),
            None => Ok(observed),
        }
    }

    fn rate_names(&self) -> Vec<String> {
        self.free_names(self.targets.iter().map(|it| &*it.name).collect())
    }

    /// Names like these, that the world does not use.
    fn free_names(&self, stems: Vec<&str>) -> Vec<String> {
        let (Catalog { cues, events, .. }, mut names) = (&*self.spec.world.catalog, Vec::new());
        for stem in stems {
            let stem = &stem[..stem.floor_char_boundary(56)];
            let mut all = (1..)
                .map(|number| if number == 1 { stem.into() } else { format!("{stem}_{number}") });
            let is_free = |name: &String| {
                !names.contains(name)
                    && !events.contains(name)
                    && cues.iter().all(|it| it.name != *name)
            };
            let name = all.find(is_free);
            names.extend(name);
        }
        names
    }
}

/// Each of the `sentences` that anyone says, with those who do.
pub(super) fn revisions<'a>(
    sentences: &'a [String],
    revised: &SentenceByAgent,
) -> Vec<(&'a String, Vec<u32>)> {
    let speakers =
        |at| revised.iter().filter(|it| *it.1 == at).map(|it| it.0.0).collect::<Vec<_>>();
    sentences
        .iter()
        .enumerate()
        .map(|(at, it)| (it, speakers(at)))
        .filter(|it| !it.1.is_empty())
        .collect()
}

fn cues(catalog: &Catalog, names: &[String]) -> Vec<CueId> {
    names
        .iter()
        .filter_map(|name| Some(catalog.cues.iter().position(|it| it.name == *name)?.into()))
        .collect()
}

/// A name may have letters that a bare key cannot.
fn quoted(name: &str) -> String {
    format!("'{name}'")
}
