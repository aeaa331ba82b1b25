//! Builds the candidate worlds of a calibration, and runs them to see how their agents answer.

use std::ops::Range;

use sim_agents::PilotRun;
use sim_core::{Catalog, CueId};
use sim_data::Leg;
use sim_runner::{Error, Models, RunSpec, Simulation, Stage, Watcher, run_pilot};
use sim_worlds::{World, WorldText};

use super::cached_model::CachedModel;
use super::personas::PersonaRevision;
use super::shares::ObservedShares;
use super::targets::CalibrationTarget;

/// Each sentence is tried in the prompts of this many agents.
const AGENTS_PER_SENTENCE: usize = 4;

/// Makes changed copies of a spec's world, and runs them with shared models.
pub(super) struct CandidateRunner<'a> {
    pub(super) spec: &'a RunSpec,
    pub(super) targets: &'a [CalibrationTarget],
    pub(super) models: Vec<Option<CachedModel>>,
    pub(super) watcher: &'a dyn Watcher,
}

impl CandidateRunner<'_> {
    /// Adds a table of base rates for each target, which also marks the decisions of the target's
    /// group. `factors[target][class]` multiplies a class's base rate. With no factors, the tables
    /// only mark the groups.
    pub(super) fn with_rates(
        &self,
        source: &WorldText,
        factors: &[Vec<f64>],
    ) -> Result<WorldText, Error> {
        let mut source = source.clone();
        for (index, (target, name)) in self.targets.iter().zip(self.rate_names()).enumerate() {
            let kind = self.spec.world.catalog.question(target.question);
            let key = format!("base_rates.{}", quoted(&name));
            source.set_text(&format!("{key}.question"), &kind.name)?;
            if let Some(when) = &target.when {
                source.set_text(&format!("{key}.when"), when)?;
            }
            let mut option_factors = Vec::new();
            for (class, factor) in
                target.classes.iter().zip(factors.get(index).into_iter().flatten())
            {
                let rounded = format!("{factor:.3e}").parse().unwrap_or(*factor);
                option_factors.extend(class.options.iter().map(|&option| (option, rounded)));
            }
            option_factors.sort_by_key(|&(option, _)| option);
            for (option, factor) in option_factors {
                source.set(
                    &format!("{key}.factors.{}", quoted(&kind.options[option].name)),
                    &format!("{factor:?}"),
                )?;
            }
        }
        Ok(source)
    }

    /// Adds each revision as an intervention. The mind's calibration panel leaves interventions
    /// out, and would otherwise cancel the revisions.
    pub(super) fn with_revisions(
        &self,
        source: &WorldText,
        revisions: &[PersonaRevision],
    ) -> Result<WorldText, Error> {
        let mut source = source.clone();
        for (PersonaRevision { text, agents }, name) in
            revisions.iter().zip(self.free_names(["revision"].repeat(revisions.len())))
        {
            source.set_text(&format!("interventions.{name}.text"), text)?;
            source.set(&format!("interventions.{name}.agents"), &format!("{agents:?}"))?;
        }
        Ok(source)
    }

    /// Returns how far each of the `sentences` moves each option's log-probability, indexed by
    /// target, sentence and option.
    pub(super) fn shifts(
        &self,
        source: &WorldText,
        sentences: &[String],
    ) -> Result<Vec<Vec<Vec<f64>>>, Error> {
        let unsaid: Vec<_> = sentences
            .iter()
            .map(|text| PersonaRevision { text: text.clone(), agents: Vec::new() })
            .collect();
        let world = self.load(self.with_revisions(source, &unsaid)?)?.world;
        let cues = cue_ids(&world.catalog, &self.free_names(["revision"].repeat(sentences.len())));
        let pilot = self.spec.pool.install(|| run_pilot(&world, PilotRun::PANEL_SEED))?;
        let form = (&*world.catalog, world.mind.is_chat());
        let mut shifts = Vec::new();
        for (target, mut model) in
            self.targets.iter().filter_map(|target| Some((target, self.models[0].clone()?)))
        {
            shifts.push(sim_agents::cue_shifts(
                form,
                target.question,
                &cues,
                (&pilot, AGENTS_PER_SENTENCE),
                &mut model,
            )?);
        }
        Ok(shifts)
    }

    /// Makes a spec for a candidate world, with the original spec's seed, threads and ticks.
    pub(super) fn load(&self, source: WorldText) -> Result<RunSpec, Error> {
        Ok(RunSpec::in_pool(source, self.spec.seed, self.spec.pool.clone())?.until(self.spec.ticks))
    }

    /// Runs a world from [`with_rates`](Self::with_rates) on each seed, as `populace run` would but
    /// without writing tables.
    pub(super) fn observe(
        &self,
        source: WorldText,
        seeds: Range<u64>,
        task: &'static str,
    ) -> Result<ObservedShares, Error> {
        let spec = self.load(source)?;
        let World { catalog, expectations, .. } = &*spec.world;
        let questions = self.targets.iter().map(|target| target.question);
        let groups: Vec<_> = questions.zip(cue_ids(catalog, &self.rate_names())).collect();
        let mut observed = ObservedShares::new(self.targets.len(), expectations.len());
        let ticks = spec.ticks.saturating_mul((seeds.end - seeds.start) as u32);
        self.watcher.started(Stage::new(task, 0, ticks));
        let mut done = 0u32;
        for seed in seeds {
            spec.pool.install(|| {
                let models: Models =
                    self.models.iter().map(|model| Some(Box::new(model.clone()?) as _)).collect();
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
        match self.targets.iter().zip(&observed.groups).find(|(_, group)| group.total.count == 0) {
            Some((CalibrationTarget { name, question, .. }, _)) => Err(Error::Usage(format!(
                "nobody of the target `{name}` was asked `{}` in {} ticks; widen its `when`, or give more --ticks or --agents",
                catalog.question(*question).name,
                spec.ticks
            ))),
            None => Ok(observed),
        }
    }

    /// Returns the name of each target's table of base rates.
    fn rate_names(&self) -> Vec<String> {
        self.free_names(self.targets.iter().map(|target| &*target.name).collect())
    }

    /// Makes a name from each stem, with a number added if the world or an earlier stem has taken
    /// it.
    fn free_names(&self, stems: Vec<&str>) -> Vec<String> {
        let Catalog { cues, events, .. } = &*self.spec.world.catalog;
        let mut names = Vec::new();
        for stem in stems {
            let stem = &stem[..stem.floor_char_boundary(56)];
            let mut numbered = (1..)
                .map(|number| if number == 1 { stem.into() } else { format!("{stem}_{number}") });
            let is_free = |name: &String| {
                !names.contains(name)
                    && !events.contains(name)
                    && cues.iter().all(|cue| cue.name != *name)
            };
            let name = numbered.find(is_free);
            names.extend(name);
        }
        names
    }
}

fn cue_ids(catalog: &Catalog, names: &[String]) -> Vec<CueId> {
    names
        .iter()
        .filter_map(|name| Some(catalog.cues.iter().position(|cue| cue.name == *name)?.into()))
        .collect()
}

/// Quotes a name for use in a TOML key, because it may have letters that a bare key cannot.
fn quoted(name: &str) -> String {
    format!("'{name}'")
}
