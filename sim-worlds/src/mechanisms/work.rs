//! `[work]`: employers with limited positions promote, hire and lay off agents by merit.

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

const RNG_DOMAIN: RngDomain = RngDomain::new("work");
const MAX_RANKS: usize = 16;
/// The number of rounds of applications that fill the founders' jobs.
const INITIAL_ROUNDS: u32 = 6;

/// Adds the employers and their pay to the catalog.
pub(crate) fn declare(compiler: &mut Compiler<'_>, config: &WorkConfig) {
    let ranks = 1 + config.ranks.as_ref().map_or(0, |ranks| ranks.get_ref().len());
    let employers = compiler.entries(config.employers.get_ref());
    compiler.diagnostics.require(
        !employers.is_empty(),
        config.employers.span(),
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
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &WorkConfig) -> Self {
        let context = ExprContext::STATE | ExprContext::RANDOM;
        let shares = config.ranks.iter().flat_map(|ranks| ranks.get_ref());
        let ranks: Vec<f64> = shares.map(|share| compiler.bounded(share, 0.0..=1.0)).collect();
        if let Some(list) = &config.ranks {
            compiler.diagnostics.require(
                ranks.iter().sum::<f64>() <= 1.0,
                list.span(),
                "these shares add up to over 1",
            );
        }
        let employer = |(name, employer): (&Text, &EmployerConfig)| EmployerRules {
            positions: compiler.number(&employer.positions, ExprContext::NONE),
            requires: compiler.condition_or_true(&employer.requires, ExprContext::STATE),
            title: match (&config.title_attribute, &employer.title) {
                (Some(attribute), Some(value)) => resolve_title(compiler, attribute, value),
                (None, None) => None,
                _ => {
                    let message = "with a `title_attribute` every employer needs a `title`, and without it none may have one";
                    compiler.diagnostics.error(name.span(), message);
                    None
                }
            },
        };
        Self {
            employers: config.employers.get_ref().iter().map(employer).collect(),
            schedule: Schedule::compile(compiler, &config.every, &config.on),
            ranks,
            starts_when: compiler.for_founders(true, |compiler| {
                compiler.condition_or_false(&config.starts_when, context)
            }),
            applies_when: compiler.condition_or_false(&config.applies_when, context),
            promotable_when: compiler.condition_or_true(&config.promotable_when, context),
            laid_off_when: compiler.condition_or_false(&config.laid_off_when, context),
            merit: compiler.number_or(&config.merit, 0.0, context),
        }
    }

    /// Gives the founders their jobs.
    pub(crate) fn assign_initial_jobs(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let mut applicants =
            EvalContext::new(tick, RNG_DOMAIN.and("starts")).agents_where(&self.starts_when)?;
        for round in 0..INITIAL_ROUNDS {
            self.hire(tick, &applicants, round)?;
            let society = tick.society().view();
            applicants.retain(|&agent| society.life(agent).job.is_none());
        }
        self.ranks.iter().try_for_each(|_| self.promote(tick, &Expr::constant(1.0)))
    }

    /// Returns each employer's number of positions and its staff.
    fn staffing(&self, context: &EvalContext<'_>) -> Result<Vec<(usize, Vec<AgentId>)>, EvalError> {
        let empty_staffing = |employer: &EmployerRules| {
            Ok((
                employer.positions.global_value(&mut context.scope(AgentId(0)))? as usize,
                Vec::new(),
            ))
        };
        let mut staffing: Vec<_> =
            self.employers.iter().map(empty_staffing).collect::<Result<_, EvalError>>()?;
        for employer in &context.society.registry.closed_employers {
            let (positions, _) = &mut staffing[employer.index()];
            *positions = 0;
        }
        for &agent in context.society.living() {
            if let Some(job) = context.society.life(agent).job {
                let (_, staff) = &mut staffing[job.employer.index()];
                staff.push(agent);
            }
        }
        Ok(staffing)
    }

    /// Sorts agents by merit, the highest first. Equal values are ordered by seeded priority.
    fn by_merit(
        &self,
        context: &EvalContext<'_>,
        agents: &[AgentId],
    ) -> Result<Vec<AgentId>, EvalError> {
        context.ranked(agents, &self.merit, &context.round(u32::MAX))
    }

    /// Lays off the staff for whom `laid_off_when` holds, and then those with the lowest merit if
    /// positions are short.
    fn lay_off(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("lay off"));
        let mut leavers = Vec::new();
        for (positions, staff) in self.staffing(&context)? {
            let mut kept = Vec::new();
            for (&agent, is_laid_off) in
                staff.iter().zip(context.values(&staff, &self.laid_off_when)?)
            {
                if is_laid_off != 0.0 { &mut leavers } else { &mut kept }.push(agent);
            }
            if kept.len() > positions {
                leavers.extend(
                    &self.by_merit(&EvalContext::new(tick, RNG_DOMAIN.and("keep")), &kept)?
                        [positions..],
                );
            }
        }
        tick.apply(leavers.into_iter().flat_map(laid_off));
        Ok(())
    }

    /// Fills each rank's vacancies from the rank below.
    fn promote(&self, tick: &mut Tick<'_>, when: &Expr) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("promote"));
        let mut changes = Vec::new();
        let merits = EvalContext::new(tick, RNG_DOMAIN.and("promotion"));
        let job = |agent| context.society.life(agent).job;
        for (positions, staff) in self.staffing(&context)? {
            let staff_at = |rank: u8| {
                staff
                    .iter()
                    .copied()
                    .filter(move |&agent| job(agent).is_some_and(|job| job.rank == rank))
            };
            for (rank, share) in (1..).zip(&self.ranks) {
                let vacancies =
                    ((positions as f64 * share) as usize).saturating_sub(staff_at(rank).count());
                let below: Vec<AgentId> = staff_at(rank - 1).filter(|_| vacancies > 0).collect();
                let eligible = below
                    .iter()
                    .zip(context.values(&below, when)?)
                    .filter(|(_, value)| *value != 0.0);
                let eligible: Vec<AgentId> = eligible.map(|(&agent, _)| agent).collect();
                for agent in self.by_merit(&merits, &eligible)?.into_iter().take(vacancies) {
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

    /// Lets each applicant try one other employer whose requirements it meets. An employer with
    /// more vacancies is more likely to be tried.
    fn hire(
        &self,
        tick: &mut Tick<'_>,
        applicants: &[AgentId],
        round: u32,
    ) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("apply")).round(round);
        let staffing = self.staffing(&context)?;
        let mut vacancies: Vec<usize> = staffing
            .iter()
            .map(|(positions, staff)| positions.saturating_sub(staff.len()))
            .collect();
        let applicants =
            self.by_merit(&EvalContext::new(tick, RNG_DOMAIN.and("hire")), applicants)?;
        let targets = context.for_each(&applicants, |scope, out| {
            let current_employer =
                context.society.life(scope.me).job.map(|job| job.employer.index());
            let weight = |(id, employer): (usize, &EmployerRules)| {
                let is_open = current_employer != Some(id)
                    && vacancies[id] > 0
                    && employer.requires.holds(scope)?;
                Ok(if is_open { vacancies[id] as f64 } else { 0.0 })
            };
            let mut weights: Vec<f64> =
                self.employers.iter().enumerate().map(weight).collect::<Result<_, EvalError>>()?;
            // A founder who already has an employer's title tries that employer first.
            let has_value = |(id, value): (AttributeId, f64)| {
                context.society.persona(scope.me).attributes[id.index()] == value
            };
            let has_title = |index: usize| {
                context.tick == 0 && self.employers[index].title.is_some_and(has_value)
            };
            if (0..weights.len()).any(|index| has_title(index) && weights[index] > 0.0) {
                weights
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, weight)| *weight *= f64::from(has_title(index)));
            }
            out.push(weighted_index(&weights, context.stream(scope.me).random()));
            Ok(())
        })?;
        let mut changes = Vec::new();
        for (agent, target) in applicants.into_iter().zip(targets) {
            let Some(id) = target.filter(|&id| vacancies[id] > 0) else {
                changes.push(Change::Event(Event::of(EngineEvent::Rejected, agent)));
                continue;
            };
            vacancies[id] -= 1;
            let job = Some(Job { employer: EmployerId::from(id), rank: 0, hired: context.tick });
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

/// Returns the changes that end an agent's job, and log the layoff.
pub(crate) fn laid_off(agent: AgentId) -> [Change; 2] {
    [Change::Job { agent, job: None }, Change::Event(Event::of(EngineEvent::LaidOff, agent))]
}

/// Resolves an employer's `title` to an attribute and a value, and marks the attribute as one that
/// changes.
fn resolve_title(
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
        .map(|index| (id, index as f64))
        .map_err(|problem| compiler.diagnostics.error(value.span(), problem))
        .ok()
}

impl Mechanism for LabourMarket {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if self.schedule.is_due(tick.now()) {
            let applicants = EvalContext::new(tick, RNG_DOMAIN.and("applies"))
                .agents_where(&self.applies_when)?;
            self.promote(tick, &self.promotable_when)?;
            self.hire(tick, &applicants, 0)?;
            self.lay_off(tick)?;
        }
        Ok(())
    }
}
