//! Loads the models of a world's minds, and records which they were.

use std::sync::Arc;

use rayon::ThreadPool;
use sim_data::{Leg, Manifest, ModelRecord, ServerRecord};
use sim_llm::{EarlierModel, LanguageModel, ModelInfo, ServerUsage, Steer};
use sim_worlds::{MindSettings, World};

use crate::error::Error;
use crate::threads::core_count;
use crate::watcher::Watcher;

/// The model of the world's own mind, and then each group's. A mind with `None` follows the rules.
pub type Models = Vec<Option<Box<dyn LanguageModel>>>;

/// Returns the models of the legs that began by `tick`, latest first.
pub fn recorded_models(manifest: &Manifest, tick: u32) -> Vec<ModelRecord> {
    let legs = manifest.legs.iter().rev().filter(|leg| leg.after <= tick);
    legs.flat_map(Leg::models).cloned().collect()
}

/// Returns the `recorded` local models that `reference` may name: those with that reference or, if
/// there are none, all of them, since the model may have moved.
pub fn earlier_models(reference: &str, recorded: &[ModelRecord]) -> Vec<EarlierModel> {
    let has_moved = recorded.iter().all(|record| record.reference != reference);
    let earlier = |record: &ModelRecord| EarlierModel {
        sha256: record.sha256.clone(),
        weights: Some(record.conversion_type().into()),
    };
    let local = recorded.iter().filter(|record| record.served.is_none());
    local.filter(|record| has_moved || record.reference == reference).map(earlier).collect()
}

/// Returns every steering vector that the world can apply.
pub fn world_steering(world: &World) -> Vec<Steer> {
    let cues: Vec<_> = (0..world.catalog.cues.len()).map(Into::into).collect();
    sim_agents::steering(&world.catalog, &cues)
}

/// Warns of each steering vector that fits the model's shape but was found in another model. This
/// is no error, since a vector may suit a model that was tuned or quantized from its own.
pub fn warn_of_foreign_vectors(world: &World, model: &ModelInfo, watcher: &dyn Watcher) {
    let is_foreign = |steer: &&Steer| {
        model.shape.is_some()
            && steer.check_for(model).is_ok()
            && steer.found_in().is_some_and(|hash| hash != model.sha256)
    };
    for steer in world_steering(world).iter().filter(is_foreign) {
        // A note is given once, however many of an experiment's runs load the model.
        watcher.note(&format!(
            "warning: the vector of `{}` was found in another model, and may mean nothing to {}; \
             `populace steer --model` finds it anew",
            steer.name, model.reference
        ));
    }
}

/// Returns what a manifest records about a model.
pub fn model_record(model: &dyn LanguageModel) -> ModelRecord {
    let info = model.info().clone();
    let ModelInfo { reference, sha256, parameters, weights, served, start_token, .. } = info;
    ModelRecord {
        reference,
        sha256,
        parameters,
        weights,
        served,
        is_adapter: info.base.is_some(),
        has_sft_tag: info.has_sft_tag,
        has_relative_scores: info.has_relative_scores,
        start_token,
    }
}

/// Makes the cap on servers' tokens cover what a stored run has spent, and keeps its own cap.
pub fn continue_usage(manifest: &Manifest) {
    for record in manifest.servers.values() {
        sim_llm::continue_usage(record.tokens(), record.token_cap);
    }
}

/// Returns the counts that a manifest records about a served model's usage.
pub fn server_record(usage: ServerUsage) -> ServerRecord {
    let ServerUsage {
        requests,
        input_tokens,
        cached_tokens,
        output_tokens,
        estimated,
        asked_again,
        unanswered,
    } = usage;
    ServerRecord {
        requests,
        input_tokens,
        cached_tokens,
        output_tokens,
        estimated,
        asked_again,
        unanswered,
        ..ServerRecord::default()
    }
}

/// Fails if the user's API key would go to a server that no flag named. A run may come from anyone,
/// so the servers that it names are not trusted.
pub fn check_server_trust(mind: &MindSettings) -> Result<(), Error> {
    if !mind.is_model_from_flag && sim_llm::sends_key_away(&mind.model) {
        return Err(Error::Usage(format!(
            "a key or a header goes only to servers that a flag names; if you trust them, add --model '{}'",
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
    Ok(sim_llm::load(reference, earlier, pool.current_num_threads().min(core_count()), watcher)?)
}
