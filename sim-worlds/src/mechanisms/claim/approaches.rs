//! The record of whom each holder of a claim has had its chance to tell.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use sim_core::{AgentId, Saved, StatId, TiesEnded};

/// For each holder of a claim and that claim's stat, the ties that the holder has had a chance to
/// tell, sorted by id.
#[derive(Resource, Default)]
pub(super) struct Approaches(BTreeMap<(AgentId, StatId), Vec<AgentId>>);

impl Approaches {
    pub(super) fn of(&self, claim: StatId, agent: AgentId) -> &[AgentId] {
        self.0.get(&(agent, claim)).map_or(&[], Vec::as_slice)
    }

    /// Records more of an agent's approaches, none of which may be recorded already.
    pub(super) fn add(&mut self, claim: StatId, agent: AgentId, others: &[AgentId]) {
        let approached = self.0.entry((agent, claim)).or_default();
        approached.extend(others);
        approached.sort_unstable();
    }

    pub(super) fn forget(&mut self, claim: StatId, agent: AgentId) {
        self.0.remove(&(agent, claim));
    }
}

/// Returns the observer that forgets one claim's approaches over ties that have ended, so that the
/// record is as bounded as ties are.
pub(super) fn forget_ended_ties(claim: StatId) -> impl Fn(On<TiesEnded>, ResMut<Approaches>) {
    move |ended, mut approaches| {
        for &[agent, other] in &ended.0 {
            if let Some(approached) = approaches.0.get_mut(&(agent, claim)) {
                approached.retain(|&listener| listener != other);
            }
        }
    }
}

impl Saved for Approaches {
    const SECTION: &str = "claims";
    type Stored = BTreeMap<(u32, u16), Vec<u32>>;

    fn store(&self) -> Self::Stored {
        let stored = |((holder, claim), others): (&(AgentId, StatId), &Vec<AgentId>)| {
            ((holder.0, claim.0), others.iter().map(|other| other.0).collect())
        };
        self.0.iter().map(stored).collect()
    }

    fn load(stored: Self::Stored) -> Self {
        let live = |((holder, claim), others): (_, Vec<u32>)| {
            ((AgentId(holder), StatId(claim)), others.into_iter().map(AgentId).collect())
        };
        Self(stored.into_iter().map(live).collect())
    }
}
