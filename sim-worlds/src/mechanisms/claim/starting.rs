//! Starts a claim in an agent's own words, and ends it when its time has passed.

use sim_core::{AgentId, DecisionId, Event, SocietyView, Tick};

use super::Claim;
use super::announcements::{Announcement, Announcements};
use super::approaches::Approaches;
use crate::runtime::set_stat;

impl Claim {
    pub(crate) fn name(&self) -> &str {
        self.name.trim_start_matches("claims.")
    }

    /// Returns false while an agent's last announcement of this claim is still travelling.
    pub(crate) fn can_start(&self, society: &SocietyView<'_>, agent: AgentId) -> bool {
        !society.resource::<Announcements>().0.contains_key(&(self.certainty, agent))
    }

    /// Makes an agent the source of an announcement, in place of any that it holds. The claim sets
    /// its `due`.
    pub(crate) fn start(
        &self,
        tick: &mut Tick<'_>,
        mut announcement: Announcement,
        decision: Option<DecisionId>,
    ) {
        let Some(rules) = &self.announcements else { return };
        let source = announcement.source;
        announcement.due = tick.now().saturating_add(rules.lifetime);
        self.clear(tick, &[source]);
        let event = Event { decision, ..Event::of(self.event, source) };
        let changes =
            self.mark_reached(event, 0.0).into_iter().chain(rules.noted(source, &announcement));
        let held =
            [set_stat(source, self.certainty, 1.0), rules.source_event(event, &announcement)];
        tick.apply(changes.chain(held));
        tick.resource_mut::<Announcements>().0.insert((self.certainty, source), announcement);
    }

    /// Drops the announcements whose time has passed.
    pub(super) fn expire(&self, tick: &mut Tick<'_>) {
        if let Some(rules) = &self.announcements {
            let agents = rules.expire(tick);
            self.clear(tick, &agents);
        }
    }

    /// Leaves these agents as if they had never heard the claim.
    fn clear(&self, tick: &mut Tick<'_>, agents: &[AgentId]) {
        let notes = self.announcements.iter().flat_map(|rules| [rules.source, rules.due]);
        let stats = notes.chain([self.certainty, self.reached, self.hops, self.exposures]);
        tick.apply(
            stats.flat_map(|stat| agents.iter().map(move |&agent| set_stat(agent, stat, 0.0))),
        );
        let approaches = tick.resource_mut::<Approaches>();
        agents.iter().for_each(|&agent| approaches.forget(self.certainty, agent));
    }
}
