//! Defines the columns of each table, and makes a tick's rows. `docs/tables.md` says what the
//! columns mean.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use rayon::prelude::*;
use sim_core::{
    AgentId, Attribute, AttributeKind, Call, CallResult, Decision, Party, Situation, Society,
    SocietyView, TickLog,
};

use super::builder::{Columns, StaticName};
use super::digest::Digest;
use crate::error::Error;

/// The names of a run's tables. Each is also the name of a folder.
pub const TABLES: [&str; 11] = [
    "agents",
    "decisions",
    "calls",
    "events",
    "transfers",
    "utterances",
    "states",
    "ties",
    "memories",
    "rewards",
    "metrics",
];

type TableResult = Result<RecordBatch, ArrowError>;

/// The function that builds each of [`TABLES`], in the same order.
const BUILDERS: [fn(TickView<'_>) -> TableResult; 11] = [
    agents, decisions, calls, events, transfers, utterances, states, ties, memories, rewards,
    metrics,
];

/// One tick's rows, for each of [`TABLES`].
pub struct TickRows {
    pub(crate) tick: u32,
    pub(crate) tables: Vec<RecordBatch>,
    pub(crate) model_tokens: u64,
    /// The digest of the whole run, up to and including these rows.
    pub digest: Digest,
}

impl TickRows {
    /// Builds a tick's rows. `states` and `ties` get rows only if the tick is `sampled`. `before`
    /// is the digest up to the previous tick.
    pub fn new(
        log: &TickLog,
        society: &Society,
        sampled: bool,
        before: Digest,
    ) -> Result<Self, Error> {
        let society = &society.view();
        let built = BUILDERS.par_iter().with_max_len(1).map(|build| {
            let rows = build(TickView { log, society, sampled })?;
            Ok((Digest::of(&rows)?, rows))
        });
        let (digests, tables): (Vec<_>, _) = built.collect::<Result<_, ArrowError>>()?;
        Ok(Self {
            tick: log.tick,
            tables,
            model_tokens: log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum(),
            digest: digests.into_iter().fold(before, Digest::then),
        })
    }

    /// Builds the rows of `states` and `ties` alone, for a tick after tick 0.
    pub(crate) fn sample(tick: u32, society: &Society) -> Result<Self, Error> {
        Self::new(&TickLog { tick, ..TickLog::default() }, society, true, Digest::default())
    }
}

/// What the tables of one tick are built from.
#[derive(Clone, Copy)]
struct TickView<'a> {
    log: &'a TickLog,
    society: &'a SocietyView<'a>,
    sampled: bool,
}

/// Returns the living agents if the tick is sampled, and otherwise none.
fn living<'a>(society: &SocietyView<'a>, sampled: bool) -> &'a [AgentId] {
    if sampled { society.living() } else { &[] }
}

fn agents(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    let mut columns = Columns::of(&log.arrivals)
        .add("agent", |&agent| agent)
        .add("name", |&agent| society.persona(agent).name.as_str())
        .add("arrived", |_| log.tick);
    if society.catalog.has_families {
        columns = columns
            .list("parents", |&agent| Some(society.life(agent).family.parents.iter().copied()));
    }
    columns = with_attributes(columns, society, |_| true);
    if society.catalog.records_sampled {
        let attributes = &society.catalog.attributes;
        // The column gives way to an attribute of its name.
        let is_taken =
            attributes.iter().any(|attribute| attribute.name.eq_ignore_ascii_case("sampled"));
        columns = columns.list(if is_taken { "_sampled" } else { "sampled" }, |&agent| {
            let is_sampled = move |&(index, attribute): &(usize, &Attribute)| {
                !attribute.has_gaps
                    && log.supplied.get(agent.index() * attributes.len() + index) != Some(&true)
            };
            Some(
                attributes
                    .iter()
                    .enumerate()
                    .filter(is_sampled)
                    .map(|(_, attribute)| &attribute.name),
            )
        });
    }
    columns.finish()
}

/// Adds a column for each attribute that `is_wanted`.
fn with_attributes<'a>(
    mut columns: Columns<'a, AgentId>,
    society: &SocietyView<'_>,
    is_wanted: fn(&Attribute) -> bool,
) -> Columns<'a, AgentId> {
    let attributes = society.catalog.attributes.iter().enumerate();
    for (index, attribute) in attributes.filter(|(_, attribute)| is_wanted(attribute)) {
        let name = &attribute.name;
        let value = |&agent: &AgentId| society.persona(agent).attribute(index);
        let has_gaps = attribute.has_gaps;
        columns = match &attribute.kind {
            AttributeKind::Category(values) => columns
                .add_nullable_if(has_gaps, name, |agent| Some(&values[value(agent)? as usize])),
            AttributeKind::Truth => {
                columns.add_nullable_if(has_gaps, name, |agent| Some(value(agent)? != 0.0))
            }
            AttributeKind::Number { integer: true, .. } => {
                columns.add_nullable_if(has_gaps, name, |agent| Some(value(agent)? as i64))
            }
            AttributeKind::Number { .. } => columns.add_nullable_if(has_gaps, name, value),
        };
    }
    columns
}

fn decisions(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    /// Returns the situation that the picked alternative was scored in.
    fn situation<'a>(row: &Decision<'a>) -> &'a Situation {
        &row.question.situations[row.question.situation_index(row.pick)]
    }
    let catalog = society.catalog;
    let mut rows = Vec::with_capacity(log.decisions.iter().map(|round| round.picks.len()).sum());
    log.each_decision().for_each(|decision| rows.push(decision));
    let label = |decision: &Decision<'_>, index| {
        society.alternative(decision.kind, decision.question, index)
    };
    Columns::of(&rows)
        .add("decision", |decision| decision.id)
        .add("tick", |_| log.tick)
        .add("agent", |decision| decision.question.agent)
        .add("question", |decision| &catalog.question(decision.kind).name)
        .add("choice", |decision| label(decision, decision.pick))
        .add("other", |decision| situation(decision).other)
        .add("propensity", |decision| decision.answer.probs[decision.pick])
        .add("source", |decision| StaticName(decision.answer.source.name()))
        .list("options", |decision| {
            Some((0..decision.question.alternatives()).map(|index| label(decision, index)))
        })
        .list("probs", |decision| Some(decision.answer.probs.iter().copied()))
        .list("candidates", |decision| {
            let candidates = decision.question.situations.iter().map(|situation| situation.other);
            catalog.question(decision.kind).among_people.then_some(candidates)
        })
        .list("cues", |decision| {
            Some(situation(decision).cues.iter().map(|cue| &catalog.cues[cue.index()].name))
        })
        .list("memories", |decision| {
            let memories = situation(decision).memories.iter();
            Some(memories.map(|memory| &catalog.memories[memory.kind.index()].name))
        })
        .add("call", |decision| decision.call())
        .add("episode", |decision| Some(decision.question.seat?.episode))
        .add("role", |decision| Some(&catalog.roles[decision.question.seat?.role.index()]))
        .add("group", |decision| catalog.group(decision.mind))
        .finish()
}

fn calls(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    fn scores(call: &Call) -> Option<&[f32]> {
        if let CallResult::Scores(scores) = &call.exchange.result { Some(scores) } else { None }
    }
    fn line(call: &Call) -> Option<(&str, bool)> {
        let CallResult::Text { text, finished } = &call.exchange.result else { return None };
        Some((text, *finished))
    }
    let catalog = society.catalog;
    let mut columns = Columns::of(&log.calls)
        .add("call", |call| call.id)
        .add("tick", |_| log.tick)
        .add("purpose", |call| call.purpose.name())
        .add("question", |call| &catalog.question(call.question).name)
        .add("agent", |&Call { subject: (agent, _), .. }| agent)
        .add("decision", |&Call { subject: (_, decision), .. }| decision)
        .add("batch", |call| call.exchange.batch)
        .add("prompt", |call| call.exchange.prompt.as_str())
        .list("options", |call| {
            scores(call)
                .map(|_| catalog.question(call.question).options.iter().map(|option| &option.name))
        })
        .list("logprobs", |call| Some(scores(call)?.iter().copied()))
        .add("text", |call| line(call).map(|(text, _)| text))
        .add("finished", |call| line(call).map(|(_, finished)| finished))
        .add("tokens", |call| call.exchange.tokens)
        .list("student_probs", |call| Some(call.audit.as_ref()?.student_probs.iter().copied()))
        .add("student_error", |call| call.audit.as_ref().map(|audit| audit.student_error))
        .add("average_error", |call| call.audit.as_ref().map(|audit| audit.average_error))
        .add("group", |call| catalog.group(call.mind));
    if catalog.records_vectors {
        columns = columns.list("vector", |call| match &call.exchange.result {
            CallResult::Vector(vector) => Some(vector.iter().copied().map(i32::from)),
            _ => None,
        });
    }
    columns.finish()
}

fn events(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    Columns::of(&log.events)
        .add("tick", |_| log.tick)
        .add("kind", |event| &society.catalog.events[event.kind.index()])
        .add("actor", |event| event.actor)
        .add("target", |event| event.target)
        .add("amount", |event| event.amount)
        .add("decision", |event| event.decision)
        .finish()
}

fn transfers(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    let account = |party| match (party, &society.catalog.accounts) {
        (Party::Account(account), Some(names)) => Some(&names[account.index()]),
        _ => None,
    };
    Columns::of(&log.transfers)
        .add("tick", |_| log.tick)
        .add("kind", |transfer| &society.catalog.events[transfer.cause.event.index()])
        .add("payer", |transfer| transfer.from.agent())
        .add("payer_account", |transfer| account(transfer.from))
        .add("payee", |transfer| transfer.to.agent())
        .add("payee_account", |transfer| account(transfer.to))
        .add("amount", |transfer| transfer.amount.0)
        .add("decision", |transfer| transfer.cause.decision)
        .finish()
}

fn utterances(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    Columns::of(&log.utterances)
        .add("tick", |_| log.tick)
        .add("conversation", |utterance| utterance.conversation)
        .add("turn", |utterance| utterance.turn)
        .add("question", |utterance| &society.catalog.question(utterance.question).name)
        .add("speaker", |utterance| utterance.speaker)
        .add("listener", |utterance| utterance.listener)
        .add("move", |utterance| {
            &society.catalog.question(utterance.question).options[utterance.option].name
        })
        .add("text", |utterance| utterance.line.as_ref().map(|line| &*line.text))
        .add("decision", |utterance| utterance.decision)
        .add("call", |utterance| utterance.line.as_ref().and_then(|line| line.call))
        .finish()
}

fn states(TickView { log, society, sampled }: TickView<'_>) -> TableResult {
    let catalog = society.catalog;
    let life = |&agent: &AgentId| society.life(agent);
    let mut columns = Columns::of(living(society, sampled))
        .add("tick", |_| log.tick)
        .add("agent", |&agent| agent);
    for (index, stat) in catalog.stats.iter().enumerate().filter(|(_, stat)| !stat.hidden) {
        columns = columns.add(&stat.name, |&agent| society.stats(agent)[index]);
    }
    if catalog.accounts.is_some() {
        columns = columns
            .add("money", |agent| life(agent).money.0)
            .add("debt", |agent| life(agent).debt().0);
    }
    if !catalog.employers.is_empty() {
        columns = columns
            .add("employer", |agent| {
                Some(&catalog.employers[life(agent).job?.employer.index()].name)
            })
            .add("rank", |agent| Some(i32::from(life(agent).job?.rank)));
    }
    if catalog.has_families {
        columns = columns
            .add("partner", |agent| life(agent).family.partner)
            .add("married", |agent| life(agent).family.is_married)
            .add("household", |agent| life(agent).family.household);
    }
    with_attributes(columns, society, |attribute| attribute.changes).finish()
}

fn ties(TickView { log, society, sampled }: TickView<'_>) -> TableResult {
    let held = |agent| society.network.ties_of(agent).map(move |(other, tie)| (agent, other, tie));
    let rows: Vec<_> = living(society, sampled).iter().copied().flat_map(held).collect();
    Columns::of(&rows)
        .add("tick", |_| log.tick)
        .add("agent", |&(agent, _, _)| agent)
        .add("other", |&(_, other, _)| other)
        .add("kind", |(_, _, tie)| &society.catalog.tie_kinds[tie.kind.index()])
        .add("affection", |(_, _, tie)| tie.affection)
        .add("respect", |(_, _, tie)| tie.respect)
        .finish()
}

fn memories(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    let catalog = society.catalog;
    Columns::of(&log.memories)
        .add("tick", |_| log.tick)
        .add("agent", |row| row.agent)
        .add("memory", |row| i64::from(row.memory.number))
        .add("kind", |row| &catalog.memories[row.memory.kind.index()].name)
        .add("about", |row| row.memory.about)
        .add("importance", |row| catalog.memories[row.memory.kind.index()].importance)
        .add("text", |row| row.memory.text(catalog, society, row.agent))
        .add("quote", |row| row.memory.quote().map(|quote| &**quote))
        .add("teller", |row| row.memory.source())
        .add("certainty", |row| row.memory.certainty())
        .list("cites", |row| Some(row.memory.cites().iter().map(|&number| i64::from(number))))
        .finish()
}

fn rewards(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    Columns::of(&log.rewards)
        .add("tick", |_| log.tick)
        .add("agent", |reward| reward.agent)
        .add("name", |reward| &society.catalog.rewards[reward.name.index()])
        .add("value", |reward| reward.value.ok())
        .add("raw", |reward| reward.raw)
        .add("episode", |reward| Some(reward.seat?.episode))
        .add("role", |reward| Some(&society.catalog.roles[reward.seat?.role.index()]))
        .add("error", |reward| reward.value.err().map(StaticName))
        .finish()
}

fn metrics(TickView { log, society, .. }: TickView<'_>) -> TableResult {
    Columns::of(&log.metrics)
        .add("tick", |_| log.tick)
        .add("name", |metric| &society.catalog.metrics[metric.name.index()])
        .add("value", |metric| metric.value)
        .finish()
}
