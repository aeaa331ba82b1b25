//! The section for the meetings that agents have agreed to.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Appointment, Engine, EngineState, QuestionId};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AppointmentsSection {
    pub(crate) agents: Vec<Option<StoredAppointment>>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredAppointment {
    pub(crate) occasion: u16,
    pub(crate) tick: u32,
    pub(crate) with: u32,
    pub(crate) is_seeker: bool,
}

impl Section for AppointmentsSection {
    const NAME: &str = "appointments";
    const VERSION: u32 = 1;
}

impl EngineSection for AppointmentsSection {
    fn save(engine: &Engine) -> Self {
        let stored = |Appointment { occasion, tick, with, is_seeker }| StoredAppointment {
            occasion: occasion.0,
            tick,
            with: with.0,
            is_seeker,
        };
        Self {
            agents: per_agent(engine, |society, agent| society.life(agent).appointment.map(stored)),
        }
    }

    fn restore(self, state: &mut EngineState) {
        let live = |StoredAppointment { occasion, tick, with, is_seeker }| Appointment {
            occasion: QuestionId(occasion),
            tick,
            with: AgentId(with),
            is_seeker,
        };
        for (agent, appointment) in state.agents.iter_mut().zip(self.agents) {
            agent.life.appointment = appointment.map(live);
        }
    }
}
