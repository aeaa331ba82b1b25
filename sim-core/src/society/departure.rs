//! The removal of people from a society. They keep their personas, since others still remember
//! them.

use super::SocietyMut;
use crate::ids::AgentId;
use crate::log::{Cause, EngineEvent, TickLog};

impl SocietyMut<'_> {
    /// Marks the `leavers` as gone, and ends every tie, job, debt, household and appointment that
    /// they have a part in. Their memories and picks are erased.
    pub(crate) fn remove(&mut self, leavers: &[AgentId], log: &mut TickLog) {
        let cause = Cause::of(EngineEvent::WrittenOff);
        leavers.iter().for_each(|agent| self.lives[agent.index()].is_gone = true);
        self.registry.living.retain(|agent| !self.lives[agent.index()].is_gone);
        for &agent in leavers {
            self.end_partnership(agent);
            self.leave_household(agent);
            while let Some(&other) = self.network.others(agent).first() {
                self.end_tie(agent, other, None, log);
            }
            self.network.clear(agent);
            self.memories[agent.index()].held = Vec::new();
            self.picks[agent.index()].0.fill(None);
            self.lives[agent.index()].job = None;
            if let Some(appointment) = self.lives[agent.index()].appointment.take() {
                self.lives[appointment.with.index()]
                    .appointment
                    .take_if(|theirs| theirs.with == agent);
            }
            for debt in self.lives[agent.index()].debts.clone() {
                self.write_off([debt.lender, agent], cause, log);
            }
        }
        let mut gone = leavers.to_vec();
        gone.sort_unstable();
        let is_gone = |agent: &AgentId| gone.binary_search(agent).is_ok();
        for at in 0..self.registry.living.len() {
            let agent = self.registry.living[at];
            while let Some(lender) =
                self.lives[agent.index()].debts.iter().map(|debt| debt.lender).find(is_gone)
            {
                self.write_off([lender, agent], cause, log);
            }
            while let Some(other) = self.network.others(agent).iter().copied().find(is_gone) {
                self.end_tie(agent, other, None, log);
            }
        }
    }
}
