//! The removal of people from a society. They stay in the table until the tick ends, and then go to
//! the archive, since others still remember them.

use super::{Society, SocietyMut};
use crate::ids::AgentId;
use crate::log::{Cause, EngineEvent, TickLog};
use crate::resources::archive::DepartedAgent;

impl Society {
    /// Moves those who are gone from the table to the archive. Changes to them are then ignored.
    pub(crate) fn archive_departed(&mut self) {
        self.archive.forget_unpacked();
        if self.entities.len() - 1 == self.registry.living.len() {
            return;
        }
        let society = self.view();
        let departed = |id: AgentId| DepartedAgent {
            id,
            persona: society.persona(id).clone(),
            stats: society.stats(id).to_vec(),
            life: society.life(id).clone(),
        };
        let gone = society.in_table().into_iter().filter(|&agent| society.is_gone(agent));
        for agent in gone.map(departed).collect::<Vec<_>>() {
            let row = self.network.row(agent.id);
            let (_, last) = self.entities[self.entities.len() - 1];
            let (entity, _) = self.entities.swap_remove(row);
            self.world.despawn(entity);
            self.network.remove_row(row, last);
            self.network.mark_archived(agent.id, self.archive.push(&agent));
        }
        // The world keeps a note of each removed component until this is called.
        self.world.clear_trackers();
    }
}

impl SocietyMut<'_> {
    /// Marks the `leavers` as gone, and ends every tie, job, debt, household and appointment that
    /// they have a part in. Their memories and picks are erased.
    pub(crate) fn remove(&mut self, leavers: &[AgentId], log: &mut TickLog) {
        let cause = Cause::of(EngineEvent::WrittenOff);
        leavers.iter().for_each(|&agent| self.lives[self.network.row(agent)].is_gone = true);
        self.registry.living.retain(|&agent| !self.lives[self.network.row(agent)].is_gone);
        for &agent in leavers {
            self.end_partnership(agent);
            self.leave_household(agent);
            while let Some(&other) = self.network.others(agent).first() {
                self.end_tie(agent, other, None, log);
            }
            self.memories[self.network.row(agent)].held = Vec::new();
            self.memories[self.network.row(agent)].history = Vec::new();
            self.picks[self.network.row(agent)].0.fill(None);
            self.lives[self.network.row(agent)].job = None;
            if let Some(appointment) = self.lives[self.network.row(agent)].appointment.take() {
                self.lives[self.network.row(appointment.with)]
                    .appointment
                    .take_if(|theirs| theirs.with == agent);
            }
            for debt in self.lives[self.network.row(agent)].debts.clone() {
                self.write_off([debt.lender, agent], cause, log);
            }
        }
        let mut gone = leavers.to_vec();
        gone.sort_unstable();
        let is_gone = |agent: &AgentId| gone.binary_search(agent).is_ok();
        for at in 0..self.registry.living.len() {
            let agent = self.registry.living[at];
            while let Some(lender) = self.lives[self.network.row(agent)]
                .debts
                .iter()
                .map(|debt| debt.lender)
                .find(is_gone)
            {
                self.write_off([lender, agent], cause, log);
            }
            while let Some(other) = self.network.others(agent).iter().copied().find(is_gone) {
                self.end_tie(agent, other, None, log);
            }
        }
    }
}
