//! Adds up the time in the engine's tracing spans, for `--profile`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::layout::table;

/// The spans that make up a command's work, none of which is part of another.
const STAGES: [(&str, &str); 7] = [
    ("start", "making the starting state"),
    ("tick", "running ticks"),
    ("count", "counting for the summary"),
    ("sample", "building rows within ticks"),
    ("build", "building the rest, and hashing"),
    ("write", "encoding and writing tables"),
    ("snapshot", "saving snapshots"),
];
/// The stages that the next tick has to wait for.
const IN_TICK: [&str; 3] = ["tick", "count", "sample"];
/// The spans that are listed by name, with the heading of each list.
const LISTS: [(&str, &str); 4] = [
    ("system", "block"),
    ("question", "question"),
    ("model", "model call"),
    ("write", "table written"),
];
/// A list stops before the entries that together take less than this share of the time.
const NEGLIGIBLE_SHARE: f64 = 0.01;

/// A span's kind, and its `name` field.
type SpanKey = (&'static str, String);

/// The time in each kind of span so far. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Profile(Arc<Mutex<ProfileTotals>>);

#[derive(Default)]
struct ProfileTotals {
    spans: BTreeMap<SpanKey, Duration>,
    /// Of the time that ticks wait for, the parts that were split among threads or spent in a model.
    parallel: Duration,
    in_model: Duration,
}

/// A span that a thread is in.
struct OpenSpan {
    kind: &'static str,
    entered: Instant,
    /// The time in other stages, which began within this span or while its thread waited.
    lent: Duration,
}

thread_local!(static OPEN: RefCell<Vec<OpenSpan>> = const { RefCell::new(Vec::new()) });

fn is_stage(kind: &str) -> bool {
    STAGES.iter().any(|&(stage, _)| stage == kind)
}

struct SpanName(String);

impl Visit for SpanName {
    fn record_str(&mut self, _: &Field, name: &str) {
        self.0 = name.into();
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Profile {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut name = SpanName(String::new());
        attributes.record(&mut name);
        if let Some(span) = context.span(id).filter(|_| !name.0.is_empty()) {
            span.extensions_mut().insert(name);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let kind = context.metadata(id).map_or("", Metadata::name);
        OPEN.with_borrow_mut(|open| {
            open.push(OpenSpan { kind, entered: Instant::now(), lent: Duration::ZERO })
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        OPEN.with_borrow_mut(|open| {
            let Some(OpenSpan { kind, entered, lent }) = open.pop() else { return };
            let time = entered.elapsed().saturating_sub(lent);
            let name = context
                .span(id)
                .and_then(|span| Some(span.extensions().get::<SpanName>()?.0.clone()));
            let totals = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
            *totals.spans.entry((kind, name.unwrap_or_default())).or_default() += time;
            let mut outer = open.iter().rev().map(|span| span.kind);
            let owner =
                outer.find(|&outer| is_stage(outer) || ["parallel", "model"].contains(&outer));
            match kind {
                _ if is_stage(kind) => open.iter_mut().for_each(|span| span.lent += time),
                _ if !owner.is_some_and(|owner| IN_TICK.contains(&owner)) => {}
                "parallel" => totals.parallel += time,
                "model" => totals.in_model += time,
                _ => {}
            }
        });
    }
}

impl Profile {
    /// Returns whether the profile reads this span or event.
    pub(crate) fn wants(metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && metadata.target().starts_with("sim_")
    }

    /// Describes where the time has gone.
    pub(crate) fn describe(&self) -> String {
        let totals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let of_kind = |wanted: &'static str| {
            let spans = totals.spans.iter().filter(move |((kind, _), _)| *kind == wanted);
            spans.map(|((_, name), time)| (name.as_str(), time.as_secs_f64()))
        };
        let seconds = |kind| of_kind(kind).fold(0.0, |sum, (_, time)| sum + time);
        let whole: f64 = STAGES.iter().map(|&(stage, _)| seconds(stage)).sum();
        if whole == 0.0 {
            return "profile: this command ran no ticks".into();
        }
        let list = |heading: &str, entries: Vec<(&str, f64)>| {
            let row = |(name, time): (&str, f64)| {
                vec![name.into(), format!("{time:.3}"), format!("{:.1}%", 100.0 * time / whole)]
            };
            let rows = [[heading, "seconds", "share"].map(String::from).into()]
                .into_iter()
                .chain(entries.into_iter().map(row));
            table(&rows.collect::<Vec<_>>(), 1)
        };
        let stages = STAGES.map(|(stage, name)| (name, seconds(stage)));
        let mut parts = vec![format!("profile\n{}", list("stage", stages.into()))];
        for (kind, heading) in LISTS {
            let mut entries: Vec<_> = of_kind(kind).collect();
            entries.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            let time_from = |at: usize| entries[at..].iter().map(|(_, time)| time).sum::<f64>();
            if let Some(shown) = (1..entries.len().saturating_sub(1))
                .find(|&at| time_from(at) < NEGLIGIBLE_SHARE * whole)
            {
                let rest = ("all others", time_from(shown));
                entries.splice(shown.., [rest]);
            }
            parts.extend((!entries.is_empty()).then(|| list(heading, entries)));
        }
        let engine = IN_TICK.map(seconds).iter().sum::<f64>() - totals.in_model.as_secs_f64();
        let serial = engine - totals.parallel.as_secs_f64();
        let per_tick = engine + seconds("build") + seconds("write");
        parts.extend((engine > 0.0).then(|| {
            format!(
                "  serial: {serial:.3} seconds, which is {:.1}% of the ticks' time with their tables, and {:.1}% without",
                100.0 * serial / per_tick,
                100.0 * serial / engine
            )
        }));
        parts.join("\n\n")
    }
}
