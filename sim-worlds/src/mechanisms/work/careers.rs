//! Who works where, and the names by which expressions read that.

use std::collections::BTreeSet;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParamItem;
use sim_core::{
    Action, ActionQueue, AgentComponent, AgentId, AgentsDeparted, AgentsMut, DecisionId, Event,
    Saved, SocietyView, Tick,
};

use crate::engine_event::EngineEvent;
use crate::expr::{
    FieldReading, FieldSubject, FieldValues, SymbolTable, Verb, VerbArguments, code_or_none,
    or_none,
};

/// An employer's position among the world's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EmployerId(pub u16);

impl EmployerId {
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Component, Debug, Default, PartialEq)]
pub struct Career {
    pub job: Option<Job>,
    /// The number of times that the agent has started with an employer.
    pub jobs_held: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job {
    pub employer: EmployerId,
    /// The rank, counted from 0.
    pub rank: u8,
    /// The tick at which the agent was hired.
    pub hired: u32,
}

impl Career {
    pub(crate) fn employer(&self) -> Option<EmployerId> {
        self.job.map(|job| job.employer)
    }
}

/// The employers' names, and each one's pay at each rank from the lowest.
#[derive(Resource, Clone)]
pub(super) struct Employers {
    pub(super) names: Arc<[String]>,
    pub(super) pay: Vec<Vec<f64>>,
}

/// The employers that have been closed.
#[derive(Resource, Default)]
pub(super) struct ClosedEmployers(pub(super) BTreeSet<EmployerId>);

/// A change of job, which logs its event.
#[derive(Clone, Copy)]
pub(super) enum JobChange {
    Hire(AgentId, EmployerId),
    /// Gives an agent this rank.
    Promote(AgentId, u8),
    LayOff(AgentId),
    Quit(AgentId, Option<DecisionId>),
}

impl Action for JobChange {
    type State = AgentsMut<'static, 'static, Career>;

    fn apply(mut careers: SystemParamItem<Self::State>, queue: ActionQueue<'_, Self>) {
        let mut careers = careers.column();
        queue.run(|change, log| {
            let event = match change {
                Self::Hire(agent, employer) => {
                    careers[agent].job = Some(Job { employer, rank: 0, hired: log.tick });
                    careers[agent].jobs_held += 1;
                    Event::of(EngineEvent::Hired, agent)
                }
                Self::Promote(agent, rank) => {
                    careers[agent].job.iter_mut().for_each(|job| job.rank = rank);
                    Event { amount: Some(rank.into()), ..Event::of(EngineEvent::Promoted, agent) }
                }
                Self::LayOff(agent) => {
                    careers[agent].job = None;
                    Event::of(EngineEvent::LaidOff, agent)
                }
                Self::Quit(agent, _)
                    if careers.roster.is_gone(agent) || careers[agent].job.is_none() =>
                {
                    return;
                }
                Self::Quit(agent, decision) => {
                    careers[agent].job = None;
                    Event { decision, ..Event::of(EngineEvent::LeftJob, agent) }
                }
            };
            log.events.push(event);
        });
    }
}

pub(super) const VERBS: &[Verb] = &[Verb {
    name: "quit",
    needs_other: false,
    arguments: VerbArguments::None,
    act: |call, out| out.act(JobChange::Quit(call.actor, call.cause.decision)),
}];

/// Declares the `job.NAME` names, and `tie.colleague`.
pub(super) fn add_fields(names: &mut SymbolTable, employers: &[String]) {
    use FieldSubject::{Agent, Pair};
    use FieldValues::{Count, Named, Number, Truth};
    fn of_job(read: FieldReading<'_>, value: impl Fn(Job) -> f64) {
        let careers = read.society.agents::<Career>();
        read.each(|agent| careers.get(agent).job.map_or(0.0, &value));
    }
    names.add_field("job.exists", Agent, Truth, |read| of_job(read, |_| 1.0));
    names.add_field("job.employer", Agent, Named(or_none(employers)), |read| {
        of_job(read, |job| code_or_none(Some(job.employer.index())));
    });
    names.add_field("job.rank", Agent, Count, |read| of_job(read, |job| job.rank.into()));
    names.add_field("job.pay", Agent, Number, |read| {
        let pay = &read.society.resource::<Employers>().pay;
        of_job(read, |job| pay[job.employer.index()][usize::from(job.rank)]);
    });
    names.add_field("job.tenure", Agent, Count, |read| {
        let now = read.tick;
        of_job(read, |job| (now - job.hired).into());
    });
    names.add_field("job.count", Agent, Count, |read| {
        let careers = read.society.agents::<Career>();
        read.each(|agent| careers.get(agent).jobs_held);
    });
    names.add_field("tie.colleague", Pair, Truth, |read| {
        let careers = read.society.agents::<Career>();
        let employer = |agent| careers.get(agent).employer();
        read.each_pair(|agent, other| {
            employer(agent).is_some() && employer(agent) == employer(other)
        });
    });
}

/// Returns the name of an agent's employer, if it has one.
pub(crate) fn employer_name<'a>(society: &SocietyView<'a>, agent: AgentId) -> Option<&'a str> {
    let employer = society.try_agents::<Career>()?.get(agent).employer()?;
    Some(&society.resource::<Employers>().names[employer.index()])
}

/// Lays off all of an employer's staff. It has no positions from now on.
pub(crate) fn close_employer(tick: &mut Tick<'_>, employer: EmployerId) {
    let society = tick.society();
    let careers = society.agents::<Career>();
    let staff =
        society.living().iter().filter(|&&agent| careers.get(agent).employer() == Some(employer));
    let layoffs: Vec<_> = staff.copied().map(JobChange::LayOff).collect();
    tick.act(layoffs);
    tick.resource_mut::<ClosedEmployers>().0.insert(employer);
}

/// Ends the jobs of those who have gone.
pub(super) fn end_jobs(departed: On<AgentsDeparted>, mut careers: AgentsMut<Career>) {
    let mut careers = careers.column();
    departed.leavers.iter().for_each(|&agent| careers[agent].job = None);
}

impl AgentComponent for Career {
    fn remains(&self) -> Vec<u32> {
        Vec::from_iter((self.jobs_held > 0).then_some(self.jobs_held))
    }

    fn from_remains(remains: &[u32]) -> Self {
        Self { job: None, jobs_held: remains.first().copied().unwrap_or(0) }
    }
}

impl Saved for Career {
    const SECTION: &str = "careers";
    /// Any job's employer, rank and first tick, and the number of jobs held.
    type Stored = (Option<(u16, u8, u32)>, u32);

    fn store(&self) -> Self::Stored {
        (self.job.map(|job| (job.employer.0, job.rank, job.hired)), self.jobs_held)
    }

    fn load((job, jobs_held): Self::Stored) -> Self {
        Self {
            job: job.map(|(employer, rank, hired)| Job {
                employer: EmployerId(employer),
                rank,
                hired,
            }),
            jobs_held,
        }
    }
}

impl Saved for ClosedEmployers {
    const SECTION: &str = "closed_employers";
    type Stored = Vec<u16>;

    fn store(&self) -> Self::Stored {
        self.0.iter().map(|employer| employer.0).collect()
    }

    fn load(closed: Self::Stored) -> Self {
        Self(closed.into_iter().map(EmployerId).collect())
    }
}
