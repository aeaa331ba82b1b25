//! The snapshot's sections for the engine's state.
//!
//! A mechanism that keeps new state adds one file here, and one line to [`SECTIONS`]. A section
//! that is empty is not written, and one that is missing is empty, so older snapshots need no
//! migration.

pub(super) mod agents;
pub(super) mod appointments;
pub(super) mod claims;
pub(super) mod clock;
pub(super) mod departed;
pub(super) mod families;
pub(super) mod feed;
pub(super) mod history;
pub(super) mod interventions;
pub(super) mod ledger;
pub(super) mod measures;
pub(super) mod memories;
pub(super) mod network;
pub(super) mod work;

use sim_core::{AgentId, Engine, EngineState, SocietyView};

use super::sections::{Section, Sections};
use crate::error::Error;

/// Every section of the engine. `agents` takes the ids that `departed` leaves, and makes the agents
/// that the later ones fill in.
const SECTIONS: &[SectionCodec] = &[
    codec::<clock::ClockSection>(),
    codec::<departed::DepartedSection>(),
    codec::<agents::AgentsSection>(),
    codec::<memories::MemoriesSection>(),
    codec::<history::HistorySection>(),
    codec::<network::NetworkSection>(),
    codec::<ledger::LedgerSection>(),
    codec::<work::WorkSection>(),
    codec::<families::FamiliesSection>(),
    codec::<appointments::AppointmentsSection>(),
    codec::<measures::StocksSection>(),
    codec::<measures::MetricsSection>(),
    codec::<measures::LifeRewardSection>(),
    codec::<feed::FeedSection>(),
    codec::<interventions::InterventionsSection>(),
    codec::<claims::ClaimsSection>(),
];

/// A section that holds one part of the engine's state.
trait EngineSection: Section + Default + PartialEq {
    fn save(engine: &Engine) -> Self;

    fn restore(self, state: &mut EngineState);
}

struct SectionCodec {
    save: fn(&Engine, &mut Sections),
    restore: fn(&mut Sections, &mut EngineState) -> Result<(), Error>,
}

const fn codec<S: EngineSection>() -> SectionCodec {
    SectionCodec {
        save: |engine, sections| {
            let section = S::save(engine);
            if section != S::default() {
                sections.put(&section);
            }
        },
        restore: |sections, state| {
            sections.take_optional::<S>()?.unwrap_or_default().restore(state);
            Ok(())
        },
    }
}

/// Adds the engine's sections to a snapshot.
pub fn save_engine(engine: &Engine, sections: &mut Sections) {
    SECTIONS.iter().for_each(|codec| (codec.save)(engine, sections));
}

/// Takes the engine's sections out of a snapshot.
pub fn restore_engine(sections: &mut Sections) -> Result<EngineState, Error> {
    let mut state = EngineState::default();
    SECTIONS.iter().try_for_each(|codec| (codec.restore)(sections, &mut state))?;
    Ok(state)
}

/// Collects a value for each agent that is not archived, in order of id. The list is empty if every value is the default.
fn per_agent<T: Default + PartialEq>(
    engine: &Engine,
    value: impl Fn(&SocietyView<'_>, AgentId) -> T,
) -> Vec<T> {
    let society = engine.society().view();
    let agents = society.in_table();
    let values = || agents.iter().map(|&agent| value(&society, agent));
    if values().all(|value| value == T::default()) { Vec::new() } else { values().collect() }
}
