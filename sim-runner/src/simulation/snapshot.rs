//! Saves a simulation as a snapshot's sections, and restores it from them.

use std::sync::Arc;

use sim_data::Leg;
use sim_data::stored::Sections;
use sim_data::stored::minds::MindsSection;
use sim_data::stored::progress::RunSection;
use sim_worlds::World;

use super::Simulation;
use crate::error::Error;
use crate::minds::stored::{live_mind, stored_mind};
use crate::summary::counters::RunCounters;

impl Simulation {
    pub(crate) fn snapshot(&self) -> Sections {
        let mut sections = Sections::default();
        let Self { legs, seed, digest, minds_lost_at, .. } = *self;
        sections.put(&RunSection { legs, seed, digest, minds_lost_at });
        self.engine.save(&mut sections);
        let minds = self.minds.iter().map(|mind| Some(stored_mind(mind.as_ref()?.state())));
        sections.put(&MindsSection { minds: minds.collect() });
        self.counters.save(&mut sections);
        sections
    }

    /// Restores a snapshot, whose `run` section has been taken already to find its `world` and
    /// `leg`.
    pub(crate) fn restore(
        run: RunSection,
        mut sections: Sections,
        world: Arc<World>,
        leg: &Leg,
        has_minds: bool,
    ) -> Result<Self, Error> {
        let RunSection { legs, seed, digest, minds_lost_at } = run;
        let engine = world.restore_snapshot(&mut sections)?;
        let mut restored = Self {
            legs,
            digest,
            minds_lost_at,
            has_minds,
            ..Self::from_parts(engine, world, seed)
        };
        restored.make_minds(leg)?;
        restored.counters = RunCounters::restore(&mut sections)?;
        if has_minds {
            restored.restore_minds(sections.take()?);
        } else {
            sections.skip::<MindsSection>();
        }
        sections.finish()?;
        Ok(restored)
    }

    /// Gives each mind its stored state. The section must be from the current leg.
    pub(crate) fn restore_minds(&mut self, section: MindsSection) {
        for (mind, stored) in
            self.minds.iter_mut().flatten().zip(section.minds.into_iter().flatten())
        {
            if !mind.restore(live_mind(stored)) {
                self.minds_lost_at.get_or_insert(self.engine.tick());
            }
        }
    }
}
