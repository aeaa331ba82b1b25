//! The section for agents' jobs, and the employers that have closed.

use serde::{Deserialize, Serialize};
use sim_core::{EmployerId, Engine, EngineState, Job};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkSection {
    pub(crate) closed_employers: Vec<u16>,
    pub(crate) agents: Vec<StoredCareer>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredCareer {
    pub(crate) job: Option<StoredJob>,
    pub(crate) jobs_held: u32,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredJob {
    pub(crate) employer: u16,
    pub(crate) rank: u8,
    pub(crate) hired: u32,
}

impl Section for WorkSection {
    const NAME: &str = "work";
    const VERSION: u32 = 1;
}

impl EngineSection for WorkSection {
    fn save(engine: &Engine) -> Self {
        let stored =
            |Job { employer, rank, hired }| StoredJob { employer: employer.0, rank, hired };
        let agents = per_agent(engine, |society, agent| {
            let life = society.life(agent);
            StoredCareer { job: life.job.map(stored), jobs_held: life.jobs_held }
        });
        let closed =
            engine.society().view().registry.closed_employers.iter().map(|employer| employer.0);
        Self { closed_employers: closed.collect(), agents }
    }

    fn restore(self, state: &mut EngineState) {
        let live = |StoredJob { employer, rank, hired }| Job {
            employer: EmployerId(employer),
            rank,
            hired,
        };
        state.registry.closed_employers =
            self.closed_employers.into_iter().map(EmployerId).collect();
        for (agent, career) in state.agents.iter_mut().zip(self.agents) {
            agent.life.job = career.job.map(live);
            agent.life.jobs_held = career.jobs_held;
        }
    }
}
