//! Loads the models of a run's minds.

use std::sync::Arc;

use sim_agents::Students;
use sim_data::{Leg, ModelRecord};
use sim_llm::{EarlierModel, LanguageModel, Steer};
use sim_worlds::{MindKind, MindSettings};

use super::RunSpec;
use crate::error::Error;
use crate::minds::models::{
    Models, check_server_trust, earlier_models, load_model, model_record, warn_of_foreign_vectors,
    world_steering,
};
use crate::minds::setup::needed_encoder;
use crate::threads::core_count;
use crate::watcher::Watcher;

impl RunSpec {
    /// Loads each mind's model, if any tick will need it.
    pub fn needed_models(&self, watcher: Arc<dyn Watcher>) -> Result<Models, Error> {
        let load = |mind: &MindSettings| {
            let is_needed = mind.kind != MindKind::Rules && self.ticks > 0;
            // Under `model`, only frozen students answer, to be audited.
            let has_students = mind.kind == MindKind::Hybrid || mind.frozen;
            let has_referee = self.world.catalog.has_inventions();
            let load = || {
                let model = self.load_model_of(mind, &self.recorded_models, watcher.clone())?;
                if has_students || has_referee {
                    self.with_encoder(mind, model, watcher.clone())
                } else {
                    Ok(model)
                }
            };
            is_needed.then(load).transpose()
        };
        let models: Models = self.world.minds().map(load).collect::<Result<_, _>>()?;
        // With groups, it is not known in advance which of the models will be steered.
        if let [Some(model)] = &models[..] {
            world_steering(&self.world)
                .iter()
                .try_for_each(|steer| steer.check_for(model.info()))?;
        }
        for model in models.iter().flatten() {
            warn_of_foreign_vectors(&self.world, model.info(), &*watcher);
        }
        Ok(models)
    }

    /// Returns the name of a mind's sentence encoder, if the run will have free text for it.
    pub fn needed_encoder<'a>(&self, mind: &'a MindSettings) -> Option<&'a String> {
        needed_encoder(&self.world, mind, self.students.as_ref().is_some_and(Students::is_shared))
    }

    /// Gives a mind's `model` the sentence encoder, if the world has free text for it.
    pub fn with_encoder(
        &self,
        mind: &MindSettings,
        model: Box<dyn LanguageModel>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        let Some(name) = self.needed_encoder(mind) else { return Ok(model) };
        let threads = self.pool.current_num_threads().min(core_count());
        match sim_llm::load_encoder(name, threads, watcher.clone()) {
            Ok(encoder) => Ok(sim_llm::with_encoder(model, encoder)),
            Err(sim_llm::Error::NotBuilt) => {
                watcher.note("note: this build runs no sentence encoder, so the student knows only the texts that the model reads");
                Ok(model)
            }
            Err(error @ sim_llm::Error::Cancelled) => Err(error.into()),
            Err(error) => Err(Error::Usage(format!(
                "the student's sentence encoder cannot be loaded: {error}; name another with `mind.encoder`, or set that to false"
            ))),
        }
    }

    /// Makes a leg with these models. The caller fills in its ticks and files.
    pub fn new_leg(&self, models: &Models) -> Leg {
        let record = |index: usize| Some(model_record(models.get(index)?.as_deref()?));
        let groups = self.world.catalog.groups.iter().zip(1..);
        let group_models =
            groups.filter_map(|(group, index)| Some((group.clone(), record(index)?))).collect();
        Leg { model: record(0), group_models, ..Leg::default() }
    }

    /// Returns the first mind whose model differs from its model in the `old` leg, with its group's
    /// name.
    pub(crate) fn other_model(
        &self,
        models: &Models,
        old: &Leg,
    ) -> Option<(&MindSettings, Option<&String>)> {
        let new = self.new_leg(models);
        let mut minds = self
            .world
            .minds()
            .enumerate()
            .map(|(index, mind)| (mind, self.world.catalog.group(index.into())));
        minds.find(|&(_, group)| {
            new.model_of(group).map(|model| &model.sha256)
                != old.model_of(group).map(|model| &model.sha256)
        })
    }

    /// Loads the model of the world's own mind.
    pub fn load_model(&self, watcher: Arc<dyn Watcher>) -> Result<Box<dyn LanguageModel>, Error> {
        let model = self.load_model_of(&self.world.mind, &self.recorded_models, watcher.clone())?;
        warn_of_foreign_vectors(&self.world, model.info(), &*watcher);
        Ok(model)
    }

    /// Loads a mind's model. The type of its weights is the one among the `recorded` models, or
    /// else the one that taught the spec's students, or else the one that the world's control
    /// vectors were found in.
    pub fn load_model_of(
        &self,
        mind: &MindSettings,
        recorded: &[ModelRecord],
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        check_server_trust(mind)?;
        let teachers = self.students.iter().flat_map(|saved| saved.teachers().to_vec());
        let hashes = teachers.chain(
            world_steering(&self.world).iter().filter_map(Steer::found_in).collect::<Vec<_>>(),
        );
        let mut earlier = earlier_models(&mind.model, recorded);
        earlier.extend(hashes.map(|sha256| EarlierModel { sha256, weights: None }));
        let model = load_model(&mind.model, &earlier, &self.pool, watcher.clone())?;
        let base = match &mind.base {
            _ if !mind.calibrate => return Ok(model),
            Some(named) => named.clone(),
            None if model.info().base.is_some() => return Ok(model),
            None => sim_llm::recorded_base(&mind.model)?.inspect(|base| {
                watcher.note(&format!(
                    "note: {} records that it was tuned from {base}, which it is calibrated on; `mind.base` names another",
                    mind.model
                ));
            }),
        };
        if let Some(base) = base.as_ref().filter(|_| model.info().has_relative_scores) {
            return Err(Error::Usage(format!(
                "{} is asked to pick from a list, so the scores of its base, {base}, cannot calibrate \
                 it; serve it with vLLM, SGLang or llama-server, or set `calibrate` to false",
                mind.model
            )));
        }
        if base.is_none() && mind.sft == Some(true) {
            return Err(Error::Usage(format!(
                "`sft` is true for {}, which has no base model; name the one that it was tuned from in `base`",
                mind.model
            )));
        }
        Ok(sim_llm::with_base(
            model,
            base,
            self.pool.current_num_threads().min(core_count()),
            watcher,
        ))
    }
}
