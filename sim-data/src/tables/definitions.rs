//! The columns of each table. `docs/tables.md` says what they mean.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use rayon::prelude::*;
use sim_core::{
    AgentId, Attribute, AttributeKind, Call, CallResult, Decision, Party, Situation, Society,
    SocietyView, TickLog,
};

use super::builder::{Columns, Name};
use super::digest::Digest;
use crate::Error;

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

type Built = Result<RecordBatch, ArrowError>;

/// What makes each of [`TABLES`].
const BUILDERS: [fn(TickView<'_>) -> Built; 11] = [
    agents, decisions, calls, events, transfers, utterances, states, ties, memories, rewards,
    metrics,
];

/// One tick's rows, for each of [`TABLES`].
pub struct TickRows {
    pub(crate) tick: u32,
    pub(crate) tables: Vec<RecordBatch>,
    pub(crate) model_tokens: u64,
    /// Of the run, up to these rows.
    pub digest: Digest,
}

impl TickRows {
    /// `states` and `ties` get rows if `sampled`. `before` is the digest up to the tick before.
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

    /// `states` and `ties` alone, at a tick after the first.
    pub(crate) fn sample(tick: u32, society: &Society) -> Result<Self, Error> {
        Self::new(&TickLog { tick, ..TickLog::default() }, society, true, Digest::default())
    }
}

/// A tick, as the tables see it.
#[derive(Clone, Copy)]
struct TickView<'a> {
    log: &'a TickLog,
    society: &'a SocietyView<'a>,
    sampled: bool,
}

fn living<'a>(society: &SocietyView<'a>, wanted: bool) -> &'a [AgentId] {
    if wanted { society.living() } else { &[] }
}

fn agents(TickView { log, society, .. }: TickView<'_>) -> Built {
    let mut columns = Columns::of(&log.arrivals)
        .add("agent", |&a| a)
        .add("name", |&a| society.persona(a).name.as_str())
        .add("arrived", |_| log.tick);
    if society.catalog.has_families {
        columns =
            columns.list("parents", |&a| Some(society.life(a).family.parents.iter().copied()));
    }
    with_attributes(columns, society, |_| true).finish()
}

fn with_attributes<'a>(
    mut columns: Columns<'a, AgentId>,
    society: &SocietyView<'_>,
    is_wanted: fn(&Attribute) -> bool,
) -> Columns<'a, AgentId> {
    let attributes = society.catalog.attributes.iter().enumerate();
    for (index, attribute) in attributes.filter(|(_, attribute)| is_wanted(attribute)) {
        let (name, value) =
            (&attribute.name, |&agent: &AgentId| society.persona(agent).attributes[index]);
        columns = match &attribute.kind {
            AttributeKind::Category(values) => columns.add(name, |a| &values[value(a) as usize]),
            AttributeKind::Truth => columns.add(name, |a| value(a) != 0.0),
            AttributeKind::Number { integer: true, .. } => columns.add(name, |a| value(a) as i64),
            AttributeKind::Number { .. } => columns.add(name, value),
        };
    }
    columns
}

fn decisions(TickView { log, society, .. }: TickView<'_>) -> Built {
    /// The one that the pick was judged in.
    fn situation<'a>(row: &Decision<'a>) -> &'a Situation {
        &row.question.situations[row.question.situation_index(row.pick)]
    }
    let (catalog, mut rows) = (society.catalog, Vec::new());
    rows.reserve(log.decisions.iter().map(|round| round.picks.len()).sum());
    log.each_decision().for_each(|decision| rows.push(decision));
    let label = |d: &Decision<'_>, at| society.alternative(d.kind, d.question, at);
    Columns::of(&rows)
        .add("decision", |d| d.id)
        .add("tick", |_| log.tick)
        .add("agent", |d| d.question.agent)
        .add("question", |d| &catalog.question(d.kind).name)
        .add("choice", |d| label(d, d.pick))
        .add("other", |d| situation(d).other)
        .add("propensity", |d| d.answer.probs[d.pick])
        .add("source", |d| Name(d.answer.source.name()))
        .list("options", |d| Some((0..d.question.alternatives()).map(|at| label(d, at))))
        .list("probs", |d| Some(d.answer.probs.iter().copied()))
        .list("candidates", |d| {
            let candidates = d.question.situations.iter().map(|s| s.other);
            catalog.question(d.kind).among_people.then_some(candidates)
        })
        .list("cues", |d| Some(situation(d).cues.iter().map(|c| &catalog.cues[c.index()].name)))
        .list("memories", |d| {
            let memories = situation(d).memories.iter();
            Some(memories.map(|memory| &catalog.memories[memory.kind.index()].name))
        })
        .add("call", |d| d.call())
        .add("episode", |d| Some(d.question.seat?.episode))
        .add("role", |d| Some(&catalog.roles[d.question.seat?.role.index()]))
        .add("group", |d| catalog.group(d.mind))
        .finish()
}

fn calls(TickView { log, society, .. }: TickView<'_>) -> Built {
    fn scores(call: &Call) -> Option<&[f32]> {
        if let CallResult::Scores(scores) = &call.exchange.result { Some(scores) } else { None }
    }
    fn line(call: &Call) -> Option<(&str, bool)> {
        let CallResult::Text { text, finished } = &call.exchange.result else { return None };
        Some((text, *finished))
    }
    let catalog = society.catalog;
    Columns::of(&log.calls)
        .add("call", |c| c.id)
        .add("tick", |_| log.tick)
        .add("purpose", |c| c.purpose.name())
        .add("question", |c| &catalog.question(c.question).name)
        .add("agent", |c| c.subject.0)
        .add("decision", |c| c.subject.1)
        .add("batch", |c| c.exchange.batch)
        .add("prompt", |c| c.exchange.prompt.as_str())
        .list("options", |c| {
            scores(c).map(|_| catalog.question(c.question).options.iter().map(|o| &o.name))
        })
        .list("logprobs", |c| Some(scores(c)?.iter().copied()))
        .add("text", |c| Some(line(c)?.0))
        .add("finished", |c| Some(line(c)?.1))
        .add("tokens", |c| c.exchange.tokens)
        .list("student_probs", |c| Some(c.audit.as_ref()?.student_probs.iter().copied()))
        .add("student_error", |c| c.audit.as_ref().map(|audit| audit.student_error))
        .add("average_error", |c| c.audit.as_ref().map(|audit| audit.average_error))
        .add("group", |c| catalog.group(c.mind))
        .finish()
}

fn events(TickView { log, society, .. }: TickView<'_>) -> Built {
    Columns::of(&log.events)
        .add("tick", |_| log.tick)
        .add("kind", |e| &society.catalog.events[e.kind.index()])
        .add("actor", |e| e.actor)
        .add("target", |e| e.target)
        .add("amount", |e| e.amount)
        .add("decision", |e| e.decision)
        .finish()
}

fn transfers(TickView { log, society, .. }: TickView<'_>) -> Built {
    let account = |party| match (party, &society.catalog.accounts) {
        (Party::Account(account), Some(names)) => Some(&names[account.index()]),
        _ => None,
    };
    Columns::of(&log.transfers)
        .add("tick", |_| log.tick)
        .add("kind", |t| &society.catalog.events[t.cause.event.index()])
        .add("payer", |t| t.from.agent())
        .add("payer_account", |t| account(t.from))
        .add("payee", |t| t.to.agent())
        .add("payee_account", |t| account(t.to))
        .add("amount", |t| t.amount.0)
        .add("decision", |t| t.cause.decision)
        .finish()
}

fn utterances(TickView { log, society, .. }: TickView<'_>) -> Built {
    Columns::of(&log.utterances)
        .add("tick", |_| log.tick)
        .add("conversation", |u| u.conversation)
        .add("turn", |u| u.turn)
        .add("question", |u| &society.catalog.question(u.question).name)
        .add("speaker", |u| u.speaker)
        .add("listener", |u| u.listener)
        .add("move", |u| &society.catalog.question(u.question).options[u.option].name)
        .add("text", |u| u.line.as_ref().map(|line| &*line.text))
        .add("decision", |u| u.decision)
        .add("call", |u| u.line.as_ref().and_then(|line| line.call))
        .finish()
}

fn states(TickView { log, society, sampled }: TickView<'_>) -> Built {
    let (catalog, life) = (society.catalog, |&agent: &AgentId| society.life(agent));
    let mut columns =
        Columns::of(living(society, sampled)).add("tick", |_| log.tick).add("agent", |&a| a);
    for (index, stat) in catalog.stats.iter().enumerate().filter(|(_, stat)| !stat.hidden) {
        columns = columns.add(&stat.name, |&a| society.stats(a)[index]);
    }
    if catalog.accounts.is_some() {
        columns = columns.add("money", |a| life(a).money.0).add("debt", |a| life(a).debt().0);
    }
    if !catalog.employers.is_empty() {
        columns = columns
            .add("employer", |a| Some(&catalog.employers[life(a).job?.employer.index()].name))
            .add("rank", |a| Some(i32::from(life(a).job?.rank)));
    }
    if catalog.has_families {
        columns = columns
            .add("partner", |a| life(a).family.partner)
            .add("married", |a| life(a).family.is_married)
            .add("household", |a| life(a).family.household);
    }
    with_attributes(columns, society, |attribute| attribute.changes).finish()
}

fn ties(TickView { log, society, sampled }: TickView<'_>) -> Built {
    let held = |agent| society.network.ties_of(agent).map(move |(other, tie)| (agent, other, tie));
    let rows: Vec<_> = living(society, sampled).iter().copied().flat_map(held).collect();
    Columns::of(&rows)
        .add("tick", |_| log.tick)
        .add("agent", |t| t.0)
        .add("other", |t| t.1)
        .add("kind", |t| &society.catalog.tie_kinds[t.2.kind.index()])
        .add("affection", |t| t.2.affection)
        .add("respect", |t| t.2.respect)
        .finish()
}

fn memories(TickView { log, society, .. }: TickView<'_>) -> Built {
    let catalog = society.catalog;
    Columns::of(&log.memories)
        .add("tick", |_| log.tick)
        .add("agent", |m| m.agent)
        .add("memory", |m| i64::from(m.memory.number))
        .add("kind", |m| &catalog.memories[m.memory.kind.index()].name)
        .add("about", |m| m.memory.about)
        .add("importance", |m| catalog.memories[m.memory.kind.index()].importance)
        .add("text", |m| m.memory.text(catalog, society, m.agent))
        .add("quote", |m| m.memory.quote().map(|quote| &**quote))
        .add("teller", |m| m.memory.source())
        .add("certainty", |m| m.memory.certainty())
        .list("cites", |m| Some(m.memory.cites().iter().map(|&number| i64::from(number))))
        .finish()
}

fn rewards(TickView { log, society, .. }: TickView<'_>) -> Built {
    Columns::of(&log.rewards)
        .add("tick", |_| log.tick)
        .add("agent", |r| r.agent)
        .add("name", |r| &society.catalog.rewards[r.name.index()])
        .add("value", |r| r.value.ok())
        .add("raw", |r| r.raw)
        .add("episode", |r| Some(r.seat?.episode))
        .add("role", |r| Some(&society.catalog.roles[r.seat?.role.index()]))
        .add("error", |r| r.value.err().map(Name))
        .finish()
}

fn metrics(TickView { log, society, .. }: TickView<'_>) -> Built {
    Columns::of(&log.metrics)
        .add("tick", |_| log.tick)
        .add("name", |m| &society.catalog.metrics[m.name.index()])
        .add("value", |m| m.value)
        .finish()
}
