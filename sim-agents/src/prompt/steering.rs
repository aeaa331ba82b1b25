//! The control vectors that steer the model while it reads a prompt.

use sim_core::{Catalog, Cue, CueEffect, CueId};
use sim_llm::Steer;

/// Returns the steering of these cues. A coefficient of zero is left out, so that its prompts are
/// batched with the unsteered ones.
pub fn steering(catalog: &Catalog, cues: &[CueId]) -> Vec<Steer> {
    let steer = |cue: &CueId| match &catalog.cues[cue.index()] {
        Cue { name, effect: Some(CueEffect::Steer { vector, coefficient }), .. }
            if *coefficient != 0.0 =>
        {
            Some(Steer { name: name.clone(), vector: vector.clone(), coefficient: *coefficient })
        }
        _ => None,
    };
    cues.iter().filter_map(steer).collect()
}
