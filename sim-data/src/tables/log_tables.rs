//! Defines the tables that are made from a tick's log, with no need of the society.

use std::sync::Arc;

use sim_core::{
    Call, CallResult, Catalog, Decision, Party, Question, Situation, SocietyView, TickLog, parallel,
};

use super::builder::{Columns, RecurringName, TableResult};
use super::chunks::{ChunkedResult, ChunkedRows};

/// A tick's log, with the few texts that only the society can give.
pub(super) struct TickRecord {
    pub(super) log: TickLog,
    pub(super) catalog: Arc<Catalog>,
    /// The name of each person or place in each choice from a shortlist, in order.
    candidates: Texts,
    /// The text of each memory that was formed.
    memories: Texts,
}

/// Many short texts, in parts that were written in parallel.
struct Texts(Vec<JoinedTexts>);

struct JoinedTexts {
    joined: String,
    ends: Vec<usize>,
}

impl JoinedTexts {
    fn add(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.joined);
        self.ends.push(self.joined.len());
    }
}

impl Texts {
    /// Has `write` write any number of texts for each item.
    fn write<T: Sync>(items: &[T], write: impl Fn(&T, &mut JoinedTexts) + Sync) -> Self {
        Self(parallel::map_ranges(items.len(), 256, |range| {
            let joined = String::with_capacity(32 * range.len());
            let mut part = JoinedTexts { joined, ends: Vec::with_capacity(range.len()) };
            items[range].iter().for_each(|item| write(item, &mut part));
            part
        }))
    }

    fn each(&self) -> Vec<&str> {
        let parts = self.0.iter().flat_map(|JoinedTexts { joined, ends }| {
            [&0].into_iter().chain(ends).zip(ends).map(|(&start, &end)| &joined[start..end])
        });
        parts.collect()
    }
}

impl TickRecord {
    pub(super) fn new(log: TickLog, society: &SocietyView<'_>) -> Self {
        let catalog = society.catalog.clone();
        let rounds =
            log.decisions.iter().filter(|round| catalog.question(round.kind).has_shortlist);
        let questions =
            rounds.flat_map(|round| round.questions.iter().map(|asked| (round.kind, asked)));
        let questions: Vec<_> = questions.collect();
        Self {
            candidates: Texts::write(&questions, |&(kind, question), texts| {
                for at in 0..question.alternatives() {
                    texts.add(|out| out.push_str(&society.alternative(kind, question, at)));
                }
            }),
            memories: Texts::write(&log.memories, |row, texts| {
                texts.add(|out| row.memory.write_text(&catalog, society, row.agent, true, out));
            }),
            catalog,
            log,
        }
    }
}

pub(super) fn decisions(record: &TickRecord) -> ChunkedResult {
    let TickRecord { log, catalog, candidates, .. } = record;
    let candidates = candidates.each();
    let mut named = 0;
    let mut first_candidate = |question: &Question| {
        named += question.alternatives();
        named - question.alternatives()
    };
    let mut first_candidates = Vec::with_capacity(log.decision_count());
    for round in &log.decisions {
        match catalog.question(round.kind).has_shortlist {
            true => first_candidates.extend(round.questions.iter().map(&mut first_candidate)),
            false => first_candidates.extend(std::iter::repeat_n(0, round.questions.len())),
        }
    }
    ChunkedRows::build(log.decision_count(), 2048, |range| {
        let mut rows = Vec::with_capacity(range.len());
        log.decisions_in(range.clone()).for_each(|decision| rows.push(decision));
        decision_rows(record, &rows, &candidates, &first_candidates[range])
    })
}

fn decision_rows(
    TickRecord { log, catalog, .. }: &TickRecord,
    rows: &[Decision<'_>],
    candidates: &[&str],
    first_candidates: &[usize],
) -> TableResult {
    /// Returns the situation that the picked alternative was scored in.
    fn situation<'a>(row: &Decision<'a>) -> &'a Situation {
        &row.question.situations[row.question.situation_index(row.pick)]
    }
    // An alternative's name is that of an option or of a shortlisted person or place.
    let labels = |decision: &Decision<'_>| {
        let kind = catalog.question(decision.kind);
        let first = first_candidates[(decision.id.0 - rows[0].id.0) as usize];
        let people = if kind.has_shortlist {
            &candidates[first..first + decision.question.alternatives()]
        } else {
            &[]
        };
        let options =
            decision.question.legal.iter().map(|option| kind.options[option].name.as_str());
        options.chain(people.iter().copied()).map(RecurringName)
    };
    let mut columns = Columns::of(rows)
        .add("decision", |decision| decision.id)
        .add("tick", |_| log.tick)
        .add("agent", |decision| decision.question.agent)
        .add("question", |decision| &catalog.question(decision.kind).name)
        .add("choice", |decision| labels(decision).nth(decision.pick).unwrap_or(RecurringName("")))
        .add("other", |decision| situation(decision).other)
        .add("propensity", |decision| decision.answer.probs[decision.pick])
        .add("source", |decision| RecurringName(decision.answer.source.name()))
        .list("options", |decision| Some(labels(decision)))
        .list("probs", |decision| Some(decision.answer.probs.iter().copied()))
        .list("candidates", |decision| {
            let candidates = decision.question.situations.iter().map(|situation| {
                situation.place.map(|place| place.0).or(situation.other.map(|other| other.0))
            });
            catalog.question(decision.kind).has_shortlist.then_some(candidates)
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
        .add("group", |decision| catalog.group(decision.mind));
    if catalog.places.is_some() {
        columns = columns.add("place", |decision| situation(decision).place);
    }
    columns.finish()
}

pub(super) fn calls(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    fn scores(call: &Call) -> Option<&[f32]> {
        if let CallResult::Scores(scores) = &call.exchange.result { Some(scores) } else { None }
    }
    fn line(call: &Call) -> Option<(&str, bool)> {
        let CallResult::Text { text, finished } = &call.exchange.result else { return None };
        Some((text, *finished))
    }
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

pub(super) fn events(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.events)
        .add("tick", |_| log.tick)
        .add("kind", |event| &catalog.events[event.kind.index()])
        .add("actor", |event| event.actor)
        .add("target", |event| event.target)
        .add("amount", |event| event.amount)
        .add("decision", |event| event.decision)
        .finish()
}

pub(super) fn transfers(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    let account = |party| match (party, &catalog.accounts) {
        (Party::Account(account), Some(names)) => Some(&names[account.index()]),
        _ => None,
    };
    Columns::of(&log.transfers)
        .add("tick", |_| log.tick)
        .add("kind", |transfer| &catalog.events[transfer.cause.event.index()])
        .add("payer", |transfer| transfer.from.agent())
        .add("payer_account", |transfer| account(transfer.from))
        .add("payee", |transfer| transfer.to.agent())
        .add("payee_account", |transfer| account(transfer.to))
        .add("amount", |transfer| transfer.amount.0)
        .add("decision", |transfer| transfer.cause.decision)
        .finish()
}

pub(super) fn utterances(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.utterances)
        .add("tick", |_| log.tick)
        .add("conversation", |utterance| utterance.conversation)
        .add("turn", |utterance| utterance.turn)
        .add("question", |utterance| &catalog.question(utterance.question).name)
        .add("speaker", |utterance| utterance.speaker)
        .add("listener", |utterance| utterance.listener)
        .add("move", |utterance| {
            &catalog.question(utterance.question).options[utterance.option].name
        })
        .add("text", |utterance| utterance.line.as_ref().map(|line| &*line.text))
        .add("decision", |utterance| utterance.decision)
        .add("call", |utterance| utterance.line.as_ref().and_then(|line| line.call))
        .finish()
}

pub(super) fn inventions(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.inventions)
        .add("tick", |_| log.tick)
        .add("invention", |row| row.id.0)
        .add("story", |row| &catalog.question(row.story).name)
        .add("verb", |row| &catalog.question(row.story).options[row.option].name)
        .add("text", |row| &*row.text)
        .add("inventor", |row| row.inventor)
        .add("conversation", |row| row.conversation)
        .add("replaced", |row| row.replaced.map(|id| id.0))
        .finish()
}

pub(super) fn memories(TickRecord { log, catalog, memories, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.memories)
        .add("tick", |_| log.tick)
        .add("agent", |row| row.agent)
        .add("memory", |row| i64::from(row.memory.number))
        .add("kind", |row| &catalog.memories[row.memory.kind.index()].name)
        .add("about", |row| row.memory.about)
        .add("importance", |row| catalog.memories[row.memory.kind.index()].importance)
        .append(Columns::of(&memories.each()).add("text", |&text| text).into_built())
        .add("quote", |row| row.memory.quote().map(|quote| &**quote))
        .add("teller", |row| row.memory.source())
        .add("certainty", |row| row.memory.certainty())
        .list("cites", |row| Some(row.memory.cites().iter().map(|&number| i64::from(number))))
        .finish()
}

pub(super) fn rewards(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.rewards)
        .add("tick", |_| log.tick)
        .add("agent", |reward| reward.agent)
        .add("name", |reward| &catalog.rewards[reward.name.index()])
        .add("value", |reward| reward.value.ok())
        .add("raw", |reward| reward.raw)
        .add("episode", |reward| Some(reward.seat?.episode))
        .add("role", |reward| Some(&catalog.roles[reward.seat?.role.index()]))
        .add("error", |reward| reward.value.err().map(RecurringName))
        .finish()
}

pub(super) fn metrics(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.metrics)
        .add("tick", |_| log.tick)
        .add("name", |metric| &catalog.metrics[metric.name.index()])
        .add("value", |metric| metric.value)
        .finish()
}
