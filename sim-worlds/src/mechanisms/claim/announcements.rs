//! A claim that agents start, each in its own words, and the gathering that it may announce.
//!
//! Several announcements of one claim travel at once, and an agent holds one at a time. So the
//! claim's stat and notes are always about the announcement that its `source` note names.

use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::resource::Resource;
use sim_core::{
    AgentId, Cause, Change, Changes, Event, EventKindId, InventionId, PlaceId, RngDomain, Saved,
    SocietyView, StatId, Tick,
};

use crate::compile::Compiler;
use crate::config::{AnnouncedGatheringConfig, ClaimConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{Effects, EvalContext, parallel_parts, set_stat};

const MAX_LIFETIME: u32 = 10_000;

/// What one agent has announced.
#[derive(Clone)]
pub(crate) struct Announcement {
    pub(crate) source: AgentId,
    pub(crate) text: Arc<str>,
    pub(crate) invention: InventionId,
    pub(crate) place: Option<PlaceId>,
    /// The last tick in which it travels, which is that of any gathering.
    pub(crate) due: u32,
}

/// The announcements that are travelling, by their claim's stat and their source.
#[derive(Resource, Default)]
pub(super) struct Announcements(pub(super) BTreeMap<(StatId, AgentId), Announcement>);

/// The rules of a claim that a verb starts.
pub(super) struct AnnouncementRules {
    claim: StatId,
    /// The note that has the id, plus one, of the source of what an agent last heard.
    pub(super) source: StatId,
    pub(super) due: StatId,
    pub(super) lifetime: u32,
    /// The event that says whose announcement has reached an agent.
    event: EventKindId,
    gathering: Option<AnnouncedGathering>,
}

struct AnnouncedGathering {
    event: EventKindId,
    when: Expr,
    effects: Effects,
    host_effects: Effects,
}

/// Returns the context that a started claim's expressions have, besides its two people.
pub(crate) fn place_context(compiler: &Compiler<'_>) -> ExprContext {
    if compiler.catalog.places.is_some() { ExprContext::PLACE } else { ExprContext::NONE }
}

impl AnnouncedGathering {
    fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &AnnouncedGatheringConfig,
    ) -> Self {
        let own = ExprContext::STATE | place_context(compiler);
        let pair = own | ExprContext::OTHER;
        let event = compiler.event_kind(&format!("{name}_guest"));
        compiler.events_with_targets.push(event);
        Self {
            event,
            when: compiler.condition_or_true(&config.when, pair | ExprContext::RANDOM),
            effects: Effects::compile(compiler, &config.effects, pair),
            host_effects: Effects::compile(
                compiler,
                &config.host_effects,
                own | ExprContext::AMOUNT,
            ),
        }
    }
}

impl AnnouncementRules {
    pub(super) fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ClaimConfig) -> Self {
        if config.gathering.is_some() {
            compiler.refuse_misplaced(config.lifetime.as_ref(), "in a claim with no `gathering`");
        }
        let event = compiler.event_kind(&format!("{name}_source"));
        compiler.events_with_targets.push(event);
        Self {
            claim: compiler.stat_id(name.get_ref()),
            source: compiler.stat_id(&format!("{name}.source")),
            due: compiler.stat_id(&format!("{name}.due")),
            lifetime: match &config.gathering {
                Some(gathering) => compiler.count_or(&gathering.delay, 3, 1..=MAX_LIFETIME),
                None => compiler.count_or(&config.lifetime, 7, 1..=MAX_LIFETIME),
            },
            event,
            gathering: config
                .gathering
                .as_ref()
                .map(|config| AnnouncedGathering::compile(compiler, name, config)),
        }
    }

    /// Returns the announcement that an agent holds or last heard, if it is still travelling.
    pub(super) fn known_to<'a>(
        &self,
        society: &SocietyView<'a>,
        agent: AgentId,
    ) -> Option<&'a Announcement> {
        let source = (society.stat(agent, self.source) as usize).checked_sub(1)?;
        society.resource::<Announcements>().0.get(&(self.claim, source.into()))
    }

    /// Returns whether a listener cannot be told: it holds another announcement, or is this one's
    /// source, or the teller has none to pass on.
    pub(super) fn is_taken(
        &self,
        society: &SocietyView<'_>,
        teller: AgentId,
        listener: AgentId,
    ) -> bool {
        let source = |agent| self.known_to(society, agent).map(|known| known.source);
        let Some(told) = source(teller) else { return true };
        let holds = society.stat(listener, self.claim) > 0.0;
        told == listener || holds && source(listener).is_some_and(|held| held != told)
    }

    /// Returns the changes that make an agent's notes be about this announcement.
    pub(super) fn noted(&self, agent: AgentId, announcement: &Announcement) -> [Change; 2] {
        let source = set_stat(agent, self.source, f64::from(announcement.source.0) + 1.0);
        [source, set_stat(agent, self.due, announcement.due.into())]
    }

    /// Returns the event that goes with the claim's own, to say which announcement it is about.
    pub(super) fn source_event(&self, reached: Event, announcement: &Announcement) -> Change {
        let amount = Some(announcement.invention.0.into());
        Change::Event(Event {
            kind: self.event,
            target: Some(announcement.source),
            amount,
            ..reached
        })
    }

    /// Holds the gatherings that are due, unless their hosts are gone.
    pub(super) fn gather(&self, tick: &mut Tick<'_>, domain: RngDomain) -> Result<(), EvalError> {
        let Some(gathering) = &self.gathering else { return Ok(()) };
        let context = EvalContext::new(tick, domain.and("guests"));
        let society = &context.society;
        let is_due = |announcement: &&Announcement| {
            announcement.due == context.tick && !society.is_gone(announcement.source)
        };
        let mut guests = context.for_each(society.living(), |scope, out| {
            let agent = scope.me();
            let held =
                self.known_to(society, agent).filter(|_| society.stat(agent, self.claim) > 0.0);
            if let Some(held) = held.filter(is_due).filter(|held| held.source != agent)
                && gathering
                    .when
                    .holds(&mut context.scope(agent).with(held.source).at(held.place))?
            {
                out.push((agent, held));
            }
            Ok(())
        })?;
        let context = EvalContext::new(tick, domain.and("gathering"));
        context.sort_fairly(gathering.effects.are_contested(), &mut guests, |&(agent, _)| agent);
        let cause = Cause::of(gathering.event);
        let mut counts = BTreeMap::<AgentId, u32>::new();
        guests.iter().for_each(|(_, held)| *counts.entry(held.source).or_default() += 1);
        let all = society.resource::<Announcements>().0.iter();
        let own = all
            .filter(|((claim, _), _)| *claim == self.claim)
            .map(|(_, announcement)| announcement);
        let mut hosts: Vec<_> = own.filter(is_due).collect();
        context.sort_fairly(gathering.host_effects.are_contested(), &mut hosts, |held| held.source);
        let mut for_hosts = Changes::default();
        for held in hosts {
            let scope = &mut context.scope(held.source).at(held.place);
            scope.amounts = [counts.get(&held.source).copied().unwrap_or(0).into()];
            gathering.host_effects.changes(scope, cause, Some(&held.text), &mut for_hosts)?;
        }
        let mut changes = parallel_parts(guests.len(), |index, out: &mut Changes| {
            let (agent, held) = guests[index];
            let amount = Some(held.invention.0.into());
            out.log(Event { amount, ..Event::between(gathering.event, agent, held.source, None) });
            let scope = &mut context.scope(agent).with(held.source).at(held.place);
            gathering.effects.changes(scope, cause, Some(&held.text), out)
        })?;
        changes.insert(0, for_hosts);
        tick.apply_lists(&changes);
        Ok(())
    }

    /// Drops the announcements whose time has passed, and returns the agents whose notes were about
    /// those.
    pub(super) fn expire(&self, tick: &mut Tick<'_>) -> Vec<AgentId> {
        let now = tick.now();
        let all = &mut tick.resource_mut::<Announcements>().0;
        all.retain(|&(claim, _), announcement| claim != self.claim || announcement.due >= now);
        let society = tick.society();
        let due = society.stat_reader(self.due);
        let has_expired = |&agent: &AgentId| (1.0..f64::from(now)).contains(&due(agent));
        society.living().iter().copied().filter(has_expired).collect()
    }
}

impl Saved for Announcements {
    const SECTION: &str = "announcements";
    type Stored = Vec<(u16, u32, String, u32, Option<u32>, u32)>;

    fn store(&self) -> Self::Stored {
        let stored = |((claim, _), held): (&(StatId, AgentId), &Announcement)| {
            let place = held.place.map(|place| place.0);
            (claim.0, held.source.0, held.text.to_string(), held.invention.0, place, held.due)
        };
        self.0.iter().map(stored).collect()
    }

    fn load(stored: Self::Stored) -> Self {
        let live = stored.into_iter().map(|(claim, source, text, invention, place, due)| {
            let source = AgentId(source);
            let invention = InventionId(invention);
            let place = place.map(PlaceId);
            (
                (StatId(claim), source),
                Announcement { source, text: text.into(), invention, place, due },
            )
        });
        Self(live.collect())
    }
}
