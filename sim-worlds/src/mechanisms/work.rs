//! `[work]`: employers with limited positions, who lay off, promote and hire by merit.

use rand::RngExt;
use sim_core::{
    AgentId, AttributeId, AttributeKind, Change, Edit, EmployerId, EngineEvent, Event, Job,
    Mechanism, RngDomain, Tick, TickError, weighted_index,
};
use sim_import::wording::find;

use crate::compile::Compiler;
use crate::config::{EmployerConfig, Text, WorkConfig};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Schedule};

const PURPOSE: RngDomain = RngDomain::new("work");
const MAX_RANKS: usize = 16;
/// The rounds of applications that fill the first jobs.
const FIRST_ROUNDS: u32 = 6;

pub(crate) fn declare(compiler: &mut Compiler<'_>, file: &WorkConfig) {
    let ranks = 1 + file.ranks.as_ref().map_or(0, |ranks| ranks.get_ref().len());
    let employers = compiler.entries(file.employers.get_ref());
    compiler.diagnostics.require(
        !employers.is_empty(),
        file.employers.span(),
        "there must be an employer",
    );
    for (name, employer) in employers {
        let pay: Vec<f64> =
            employer.pay.get_ref().iter().map(|pay| compiler.bounded(pay, 0.0..=1e12)).collect();
        let message = format!(
            "this needs {ranks} numbers, one for each rank, and there can be {MAX_RANKS} at most"
        );
        compiler.diagnostics.require(
            pay.len() == ranks && ranks <= MAX_RANKS,
            employer.pay.span(),
            message,
        );
        compiler.catalog.employers.push(sim_core::Employer { name: name.get_ref().clone(), pay });
    }
}

pub(crate) struct LabourMarket {
    schedule: Schedule,
    /// The share of the positions at each rank above the lowest.
    ranks: Vec<f64>,
    starts_when: Expr,
    applies_when: Expr,
    promotable_when: Expr,
    laid_off_when: Expr,
    merit: Expr,
    employers: Vec<EmployerRules>,
}

struct EmployerRules {
    positions: Expr,
    requires: Expr,
    /// The attribute that a job here sets, and its value.
    title: Option<(AttributeId, f64)>,
}

impl LabourMarket {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &WorkConfig) -> Self {
        let context = ExprContext::STATE | ExprContext::DICE;
        let shares = file.ranks.iter().flat_map(|ranks| ranks.get_ref());
        let ranks: Vec<f64> = shares.map(|share| compiler.bounded(share, 0.0..=1.0)).collect();
        if let Some(list) = &file.ranks {
            compiler.diagnostics.require(
                ranks.iter().sum::<f64>() <= 1.0,
                list.span(),
                "these shares add up to over 1",
            );
        }
        let employer = |(name, employer): (&Text, &EmployerConfig)| EmployerRules {
            positions: compiler.number(&employer.positions, ExprContext::NONE),
            requires: compiler.when(&employer.requires, ExprContext::STATE),
            title: match (&file.title_attribute, &employer.title) {
                (Some(attribute), Some(value)) => title(compiler, attribute, value),
                (None, None) => None,
                _ => {
                    let message = "with a `title_attribute` every employer needs a `title`, and without it none may have one";
                    compiler.diagnostics.error(name.span(), message);
                    None
                }
            },
        };
        Self {
            employers: file.employers.get_ref().iter().map(employer).collect(),
            schedule: Schedule::compile(compiler, &file.every, &file.on),
            ranks,
            starts_when: compiler.only_when(&file.starts_when, context),
            applies_when: compiler.only_when(&file.applies_when, context),
            promotable_when: compiler.when(&file.promotable_when, context),
            laid_off_when: compiler.only_when(&file.laid_off_when, context),
            merit: compiler.number_or(&file.merit, 0.0, context),
        }
    }

    /// Gives the founders their jobs.
    pub(crate) fn found(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let mut applicants =
            EvalContext::of(tick, PURPOSE.and("starts")).those(&self.starts_when)?;
        for round in 0..FIRST_ROUNDS {
            self.hire(tick, &applicants, round)?;
            let society = tick.society().view();
            applicants.retain(|&agent| society.life(agent).job.is_none());
        }
        self.ranks.iter().try_for_each(|_| self.promote(tick, &Expr::constant(1.0)))
    }

    /// For each employer, its number of positions and its staff.
    fn rolls(&self, moment: &EvalContext<'_>) -> Result<Vec<(usize, Vec<AgentId>)>, EvalError> {
        let roll = |its: &EmployerRules| {
            Ok((its.positions.shared_value(&mut moment.scope(AgentId(0)))? as usize, Vec::new()))
        };
        let mut rolls: Vec<_> =
            self.employers.iter().map(roll).collect::<Result<_, EvalError>>()?;
        for employer in &moment.society.registry.closed_employers {
            rolls[employer.index()].0 = 0;
        }
        for &agent in moment.society.living() {
            if let Some(job) = moment.society.life(agent).job {
                rolls[job.employer.index()].1.push(agent);
            }
        }
        Ok(rolls)
    }

    /// The best first, and equals by seeded priority.
    fn by_merit(
        &self,
        moment: &EvalContext<'_>,
        agents: &[AgentId],
    ) -> Result<Vec<AgentId>, EvalError> {
        moment.ranked(agents, &self.merit, &moment.round(u32::MAX))
    }

    fn lay_off(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let (moment, mut leavers) = (EvalContext::of(tick, PURPOSE.and("lay off")), Vec::new());
        for (positions, staff) in self.rolls(&moment)? {
            let mut kept = Vec::new();
            for (&agent, goes) in staff.iter().zip(moment.values(&staff, &self.laid_off_when)?) {
                if goes != 0.0 { &mut leavers } else { &mut kept }.push(agent);
            }
            if kept.len() > positions {
                leavers.extend(
                    &self.by_merit(&EvalContext::of(tick, PURPOSE.and("keep")), &kept)?
                        [positions..],
                );
            }
        }
        tick.apply(leavers.into_iter().flat_map(laid_off));
        Ok(())
    }

    /// Fills each rank's vacancies from the rank below.
    fn promote(&self, tick: &mut Tick<'_>, when: &Expr) -> Result<(), EvalError> {
        let (moment, mut changes) = (EvalContext::of(tick, PURPOSE.and("promote")), Vec::new());
        let merits = EvalContext::of(tick, PURPOSE.and("promotion"));
        let job = |agent| moment.society.life(agent).job;
        for (positions, staff) in self.rolls(&moment)? {
            let at = |rank: u8| {
                staff.iter().copied().filter(move |&it| job(it).is_some_and(|job| job.rank == rank))
            };
            for (rank, share) in (1..).zip(&self.ranks) {
                let vacancies =
                    ((positions as f64 * share) as usize).saturating_sub(at(rank).count());
                let below: Vec<AgentId> = at(rank - 1).filter(|_| vacancies > 0).collect();
                let able =
                    below.iter().zip(moment.values(&below, when)?).filter(|(_, is)| *is != 0.0);
                let able: Vec<AgentId> = able.map(|(&agent, _)| agent).collect();
                for agent in self.by_merit(&merits, &able)?.into_iter().take(vacancies) {
                    let event = Event {
                        amount: Some(rank.into()),
                        ..Event::of(EngineEvent::Promoted, agent)
                    };
                    let job = job(agent).map(|job| Job { rank, ..job });
                    changes.extend([Change::Job { agent, job }, Change::Event(event)]);
                }
            }
        }
        tick.apply(changes);
        Ok(())
    }

    /// Each applicant tries one other employer that would have them, the more vacancies the likelier.
    fn hire(
        &self,
        tick: &mut Tick<'_>,
        applicants: &[AgentId],
        round: u32,
    ) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, PURPOSE.and("apply")).round(round);
        let rolls = self.rolls(&moment)?;
        let mut vacancies: Vec<usize> =
            rolls.iter().map(|(all, staff)| all.saturating_sub(staff.len())).collect();
        let applicants = self.by_merit(&EvalContext::of(tick, PURPOSE.and("hire")), applicants)?;
        let targets = moment.for_each(&applicants, |scope, out| {
            let own = moment.society.life(scope.me).job.map(|job| job.employer.index());
            let weight = |(id, employer): (usize, &EmployerRules)| {
                let is_open =
                    own != Some(id) && vacancies[id] > 0 && employer.requires.holds(scope)?;
                Ok(if is_open { vacancies[id] as f64 } else { 0.0 })
            };
            let mut weights: Vec<f64> =
                self.employers.iter().enumerate().map(weight).collect::<Result<_, EvalError>>()?;
            // A founder who is given a trade tries that first.
            let has = |(id, value): (AttributeId, f64)| {
                moment.society.persona(scope.me).attributes[id.index()] == value
            };
            let fits = |at: usize| moment.tick == 0 && self.employers[at].title.is_some_and(has);
            if (0..weights.len()).any(|at| fits(at) && weights[at] > 0.0) {
                weights
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, weight)| *weight *= f64::from(fits(at)));
            }
            out.push(weighted_index(&weights, moment.stream(scope.me).random()));
            Ok(())
        })?;
        let mut changes = Vec::new();
        for (agent, target) in applicants.into_iter().zip(targets) {
            let Some(id) = target.filter(|&id| vacancies[id] > 0) else {
                changes.push(Change::Event(Event::of(EngineEvent::Rejected, agent)));
                continue;
            };
            vacancies[id] -= 1;
            let job = Some(Job { employer: EmployerId::from(id), rank: 0, hired: moment.tick });
            changes.extend([
                Change::Job { agent, job },
                Change::Event(Event::of(EngineEvent::Hired, agent)),
            ]);
            let title = self.employers[id].title;
            changes.extend(title.map(|(attribute, value)| Change::Attribute {
                agent,
                attribute,
                edit: Edit::Set(value),
            }));
        }
        tick.apply(changes);
        Ok(())
    }
}

pub(crate) fn laid_off(agent: AgentId) -> [Change; 2] {
    [Change::Job { agent, job: None }, Change::Event(Event::of(EngineEvent::LaidOff, agent))]
}

fn title(
    compiler: &mut Compiler<'_>,
    attribute: &Text,
    value: &Text,
) -> Option<(AttributeId, f64)> {
    let id = compiler.attribute(attribute)?;
    let found = match &compiler.catalog.attributes[id.index()].kind {
        AttributeKind::Category(values) => {
            find("value", value.get_ref(), values.iter().map(String::as_str))
        }
        _ => Err(format!("`{attribute}` is not a category")),
    };
    compiler.catalog.attributes[id.index()].changes = true;
    found
        .map(|at| (id, at as f64))
        .map_err(|problem| compiler.diagnostics.error(value.span(), problem))
        .ok()
}

impl Mechanism for LabourMarket {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if self.schedule.is_due(tick.now()) {
            let applicants =
                EvalContext::of(tick, PURPOSE.and("applies")).those(&self.applies_when)?;
            self.promote(tick, &self.promotable_when)?;
            self.hire(tick, &applicants, 0)?;
            self.lay_off(tick)?;
        }
        Ok(())
    }
}
