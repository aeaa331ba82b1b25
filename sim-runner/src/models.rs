//! Loads the models of a world's minds, and records which they were.

use std::sync::Arc;

use rayon::ThreadPool;
use sim_data::{Leg, Manifest, ModelRecord};
use sim_llm::{EarlierModel, LanguageModel, ModelInfo, Steer};
use sim_worlds::{MindKind, MindSettings, World};

use crate::error::Error;
use crate::job::{Job, cores};
use crate::watcher::Watcher;

/// The model of the world's own mind, and then each group's. Where there is none, the rules answer.
pub type Models = Vec<Option<Box<dyn LanguageModel>>>;

impl Job {
    /// Each mind's model, if any tick will need one.
    pub fn needed_models(&self, watcher: Arc<dyn Watcher>) -> Result<Models, Error> {
        let load = |mind: &MindSettings| {
            let is_needed = mind.kind != MindKind::Rules && self.ticks > 0;
            is_needed
                .then(|| self.load_model_of(mind, &self.recorded_models, watcher.clone()))
                .transpose()
        };
        let models: Models = self.world.minds().map(load).collect::<Result<_, _>>()?;
        // With groups, it is not known until it is asked whether a model has anyone steered.
        if let [Some(model)] = &models[..] {
            steering(&self.world).iter().try_for_each(|it| it.check_for(model.info()))?;
        }
        for model in models.iter().flatten() {
            warn_of_foreign_vectors(&self.world, model.info(), &*watcher);
        }
        Ok(models)
    }

    /// A leg with these models, which has yet to be given its ticks and files.
    pub fn leg(&self, models: &Models) -> Leg {
        let record = |at: usize| Some(record(models.get(at)?.as_deref()?));
        let groups = self.world.catalog.groups.iter().zip(1..);
        let group_models =
            groups.filter_map(|(group, at)| Some((group.clone(), record(at)?))).collect();
        Leg { model: record(0), group_models, ..Leg::default() }
    }

    /// The first mind whose model is not the one that it had in an `old` leg, with its group's name.
    pub(crate) fn other_model(
        &self,
        models: &Models,
        old: &Leg,
    ) -> Option<(&MindSettings, Option<&String>)> {
        let new = self.leg(models);
        let mut minds = self
            .world
            .minds()
            .enumerate()
            .map(|(at, mind)| (mind, self.world.catalog.group(at.into())));
        minds.find(|&(_, group)| {
            let [new, old] = [&new, old].map(|leg| leg.model_of(group).map(|it| &it.sha256));
            new != old
        })
    }

    pub fn load_model(&self, watcher: Arc<dyn Watcher>) -> Result<Box<dyn LanguageModel>, Error> {
        let model = self.load_model_of(&self.world.mind, &self.recorded_models, watcher.clone())?;
        warn_of_foreign_vectors(&self.world, model.info(), &*watcher);
        Ok(model)
    }

    /// Loads a mind's model with the type of weights that it had among the `recorded` models, or else
    /// that taught the job's students, or else that the world's control vectors were found in.
    pub fn load_model_of(
        &self,
        mind: &MindSettings,
        recorded: &[ModelRecord],
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        check_trust(mind)?;
        let teachers = self.students.iter().flat_map(|saved| saved.students.teachers().to_vec());
        let hashes = teachers
            .chain(steering(&self.world).iter().filter_map(Steer::found_in).collect::<Vec<_>>());
        let mut earlier = earlier_models(&mind.model, recorded);
        earlier.extend(hashes.map(|sha256| EarlierModel { sha256, weights: None }));
        load_model(&mind.model, &earlier, &self.pool, watcher)
    }
}

/// Gives the models of the legs that began by `tick`, latest first.
pub fn recorded_models(manifest: &Manifest, tick: u32) -> Vec<ModelRecord> {
    let legs = manifest.legs.iter().rev().filter(|leg| leg.after <= tick);
    legs.flat_map(Leg::models).cloned().collect()
}

/// Gives the `recorded` models that `reference` may name: those of that name, or all if it has moved.
pub fn earlier_models(reference: &str, recorded: &[ModelRecord]) -> Vec<EarlierModel> {
    let has_moved = recorded.iter().all(|record| record.reference != reference);
    let earlier = |record: &ModelRecord| EarlierModel {
        sha256: record.sha256.clone(),
        // 0.1.0 recorded no type, and converted to Q8_0 unless one was named.
        weights: Some(record.weights.as_deref().unwrap_or("Q8_0").into()),
    };
    let local = recorded.iter().filter(|record| record.served.is_none());
    local.filter(|record| has_moved || record.reference == reference).map(earlier).collect()
}

pub fn steering(world: &World) -> Vec<Steer> {
    let cues: Vec<_> = (0..world.catalog.cues.len()).map(Into::into).collect();
    sim_agents::steering(&world.catalog, &cues)
}

/// Of those that fit the model's shape. It is no error, since a vector may suit a model that was
/// tuned or quantized from its own.
pub fn warn_of_foreign_vectors(world: &World, model: &ModelInfo, watcher: &dyn Watcher) {
    let is_foreign = |it: &&Steer| {
        model.shape.is_some()
            && it.check_for(model).is_ok()
            && it.found_in().is_some_and(|hash| hash != model.sha256)
    };
    for steer in steering(world).iter().filter(is_foreign) {
        // A note is given once, however many of an experiment's runs load the model.
        watcher.note(&format!(
            "warning: the vector of `{}` was found in another model, and may mean nothing to {}; \
             `populace steer --model` finds it anew",
            steer.name, model.reference
        ));
    }
}

pub fn record(model: &dyn LanguageModel) -> ModelRecord {
    let ModelInfo { reference, sha256, parameters, weights, served, .. } = model.info().clone();
    ModelRecord { reference, sha256, parameters, weights, served }
}

/// A run may come from anyone, so the servers that it names do not get the user's key.
pub fn check_trust(mind: &MindSettings) -> Result<(), Error> {
    if !mind.is_named && sim_llm::sends_key_away(&mind.model) {
        return Err(Error::Usage(format!(
            "POPULACE_API_KEY goes only to servers that a flag names; if you trust them, add --model '{}'",
            mind.model
        )));
    }
    Ok(())
}

/// Loads a model that the user has named. [`sim_llm::load`] explains `earlier`.
pub fn load_model(
    reference: &str,
    earlier: &[EarlierModel],
    pool: &ThreadPool,
    watcher: Arc<dyn Watcher>,
) -> Result<Box<dyn LanguageModel>, Error> {
    Ok(sim_llm::load(reference, earlier, pool.current_num_threads().min(cores()), watcher)?)
}
