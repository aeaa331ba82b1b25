//! `[work]`: employers with limited positions promote, hire and lay off agents by merit.

pub(crate) mod careers;

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, AgentTable, AttributeId, AttributeKind, Cells, Change, Changes, Draws, Edit,
    EngineBuilder, Event, Plugin, RngDomain, Tick, TickError, tick_system, weighted_index,
};
use sim_import::wording::find;

use self::careers::{Career, ClosedEmployers, EmployerId, Employers, JobChange};
use crate::compile::Compiler;
use crate::config::{EmployerConfig, Text, WorkConfig};
use crate::engine_event::EngineEvent;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence, concat};

const RNG_DOMAIN: RngDomain = RngDomain::new("work");
const MAX_RANKS: usize = 16;
/// The number of rounds of applications that fill the founders' jobs.
const INITIAL_ROUNDS: u32 = 6;

/// Declares the names and the verb for jobs.
pub(crate) fn declare(compiler: &mut Compiler<'_>, config: Option<&WorkConfig>) {
    compiler.names.add_block("work", config.is_some(), careers::VERBS, &[]);
    let Some(config) = config else { return };
    let employers = compiler.entries(config.employers.get_ref());
    compiler.diagnostics.require(
        !employers.is_empty(),
        config.employers.span(),
        "there must be an employer",
    );
    let names: Vec<_> = employers.iter().map(|(name, _)| name.to_string()).collect();
    let layout =
        employers.iter().map(|(name, employer)| format!("{name} {}", employer.pay.get_ref().len()));
    compiler.catalog.layouts.insert("employers, or their number of ranks", layout.collect());
    compiler.names.columns.extend(["employer", "rank"].map(String::from));
    careers::add_fields(&mut compiler.names, &names);
}

/// Checks an employer's pay at each of this many `ranks`.
fn compile_pay(compiler: &mut Compiler<'_>, employer: &EmployerConfig, ranks: usize) -> Vec<f64> {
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
    pay
}

pub(crate) struct LabourMarket {
    schedule: Recurrence,
    /// The share of the positions at each rank above the lowest.
    ranks: Vec<f64>,
    starts_when: Expr,
    applies_when: Expr,
    promotable_when: Expr,
    laid_off_when: Expr,
    merit: Expr,
    employers: Vec<EmployerRules>,
    directory: Employers,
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
        let configs = config.employers.get_ref();
        let directory = Employers {
            names: configs.keys().map(Text::to_string).collect(),
            pay: configs
                .values()
                .map(|employer| compile_pay(compiler, employer, 1 + ranks.len()))
                .collect(),
        };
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
            employers: configs.iter().map(employer).collect(),
            directory,
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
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
            let careers = tick.society().agents::<Career>();
            applicants.retain(|&agent| careers.get(agent).job.is_none());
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
        for employer in &context.society.resource::<ClosedEmployers>().0 {
            let (positions, _) = &mut staffing[employer.index()];
            *positions = 0;
        }
        let careers = context.society.agents::<Career>();
        for &agent in context.society.living() {
            if let Some(job) = careers.get(agent).job {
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
        tick.act(leavers.into_iter().map(JobChange::LayOff));
        Ok(())
    }

    /// Fills each rank's vacancies from the rank below.
    fn promote(&self, tick: &mut Tick<'_>, when: &Expr) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("promote"));
        let mut changes = Vec::new();
        let merits = EvalContext::new(tick, RNG_DOMAIN.and("promotion"));
        let careers = context.society.agents::<Career>();
        let job = |agent| careers.get(agent).job;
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
                let promoted = self.by_merit(&merits, &eligible)?.into_iter().take(vacancies);
                changes.extend(promoted.map(|agent| JobChange::Promote(agent, rank)));
            }
        }
        tick.act(changes);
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
        let targets = self.pick_employers(&context, &applicants, &vacancies)?;
        let mut changes = Changes::default();
        for (agent, target) in applicants.into_iter().zip(targets) {
            let Some(id) = target.filter(|&id| vacancies[id] > 0) else {
                changes.push(Change::Event(Event::of(EngineEvent::Rejected, agent)));
                continue;
            };
            vacancies[id] -= 1;
            changes.act(JobChange::Hire(agent, EmployerId(id as u16)));
            let title = self.employers[id].title;
            changes.extend(title.map(|(attribute, value)| Change::Attribute {
                agent,
                attribute,
                edit: Edit::Set(value),
            }));
        }
        tick.apply_lists(&[changes]);
        Ok(())
    }

    /// Returns the index of the employer that each applicant tries, if any is open to it.
    fn pick_employers(
        &self,
        context: &EvalContext<'_>,
        applicants: &[AgentId],
        vacancies: &[usize],
    ) -> Result<Vec<Option<usize>>, EvalError> {
        let society = &context.society;
        let careers = society.agents::<Career>();
        let targets = context.for_batches(applicants, |scope, out: &mut Vec<_>| {
            let mut open = Vec::new();
            for (id, employer) in self.employers.iter().enumerate() {
                let is_elsewhere = |lane: usize| {
                    careers.get(scope.agents[lane]).employer().is_none_or(|own| own.index() != id)
                };
                let lanes = scope.lanes.filter(|lane| vacancies[id] > 0 && is_elsewhere(lane));
                open.push(employer.requires.holds_in(scope, lanes)?);
            }
            let keys = scope
                .lanes
                .iter()
                .map(|lane| context.rng_key.agent(society.key(scope.agents[lane])));
            let mut weights = Vec::new();
            for (lane, draw) in Draws::first_of(keys).into_iter().enumerate() {
                // A founder who already has an employer's title tries that employer first.
                let attributes = &society.persona(scope.agents[lane]).attributes;
                let has_title = |id: usize| {
                    context.tick == 0
                        && self.employers[id]
                            .title
                            .is_some_and(|(title, value)| attributes[title.index()] == value)
                };
                let keeps_title = (0..open.len()).any(|id| open[id].has(lane) && has_title(id));
                let is_tried = |id: usize| open[id].has(lane) && (!keeps_title || has_title(id));
                weights.clear();
                weights.extend(
                    (0..open.len()).map(|id| if is_tried(id) { vacancies[id] as f64 } else { 0.0 }),
                );
                out.push(weighted_index(&weights, draw));
            }
            Ok(())
        });
        targets.map(concat)
    }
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

impl Plugin for LabourMarket {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_component::<Career>();
        engine.add_resource(self.directory.clone());
        engine.add_saved_resource(ClosedEmployers::default());
        engine.add_observer(careers::end_jobs);
        engine.add_table_column(AgentTable::States, "employer", |society, agents| {
            let careers = society.agents::<Career>();
            let indices = agents.iter().map(|&agent| Some(careers.get(agent).employer()?.index()));
            Cells::Names(society.resource::<Employers>().names.clone(), indices.collect())
        });
        engine.add_table_column(AgentTable::States, "rank", |society, agents| {
            let careers = society.agents::<Career>();
            Cells::OptionalCounts(
                agents.iter().map(|&agent| Some(careers.get(agent).job?.rank.into())).collect(),
            )
        });
        let system = tick_system("work", &self, Self::run);
        engine.add_system(Phase::Work, system.run_if(self.schedule.is_due()));
    }
}

impl LabourMarket {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let applicants =
            EvalContext::new(tick, RNG_DOMAIN.and("applies")).agents_where(&self.applies_when)?;
        self.promote(tick, &self.promotable_when)?;
        self.hire(tick, &applicants, 0)?;
        Ok(self.lay_off(tick)?)
    }
}
