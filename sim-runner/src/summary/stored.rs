//! Converts a run's counters to and from their sections of a snapshot.

use sim_core::Source;
use sim_data::StoredRun;
use sim_data::stored::Sections;
use sim_data::stored::progress::{
    HealthSection, MetricTicksSection, StoredDialogue, StoredMetricTally, StoredQuestionTally,
    StoredSource, StoredTurn, TallySection,
};

use super::counters::RunCounters;
use super::run_summary::{Dialogue, DialogueTurn, MetricSummary, QuestionSummary};
use super::world_health::HealthCounters;
use crate::error::Error;

impl RunCounters {
    pub(crate) fn save(&self, sections: &mut Sections) {
        let counters = self.clone();
        let ticks =
            self.metrics.iter().filter_map(|metric| Some((metric.name.clone(), metric.last_tick?)));
        sections.put(&MetricTicksSection(ticks.collect()));
        let metric =
            |MetricSummary { name, first, last, .. }| StoredMetricTally { name, first, last };
        sections.put(&TallySection {
            missing_from_pilot: Vec::new(),
            calls: counters.calls,
            tokens: counters.tokens,
            is_shared: counters.is_shared,
            treated: counters.treated,
            events: counters.events,
            metrics: counters.metrics.into_iter().map(metric).collect(),
            questions: counters.questions.into_iter().map(stored_question).collect(),
            focal_decisions: counters.focal_decisions,
            scripted: counters.scripted,
            unjudged: counters.unjudged,
            conversations: counters.conversations,
            turns: counters.turns,
            voiced_turns: counters.voiced_turns,
            could_voice: counters.could_voice,
            stories: counters.stories,
            dialogues: counters.dialogues.into_iter().map(stored_dialogue).collect(),
        });
        let HealthCounters { stuck, picks, repeats, latest_lines } = counters.health;
        sections.put(&HealthSection { stuck, picks, repeats, latest_lines: latest_lines.into() });
    }

    /// Reads from the table the tick of each metric's value at `until`, if the snapshot had none.
    pub(crate) fn find_metric_ticks(&mut self, run: &StoredRun, until: u32) -> Result<(), Error> {
        if !self.metrics.is_empty() && self.metrics.iter().all(|metric| metric.last_tick.is_none())
        {
            run.scan("metrics").each(["tick", "name"], |[tick, name]| {
                let metric =
                    self.metrics.iter_mut().find(|metric| name.text() == Some(&metric.name));
                if let Some((metric, tick)) = metric.zip(tick.id().filter(|&tick| tick <= until)) {
                    metric.last_tick = Some(tick);
                }
            })?;
        }
        Ok(())
    }

    pub(crate) fn restore(sections: &mut Sections) -> Result<Self, Error> {
        let stored: TallySection = sections.take()?;
        let HealthSection { stuck, picks, repeats, latest_lines } = sections.take()?;
        let MetricTicksSection(ticks) = sections.take_optional()?.unwrap_or_default();
        let metric = |StoredMetricTally { name, first, last }| MetricSummary {
            last_tick: ticks.get(&name).copied(),
            name,
            first,
            last,
        };
        Ok(Self {
            calls: stored.calls,
            tokens: stored.tokens,
            is_shared: stored.is_shared,
            treated: stored.treated,
            events: stored.events,
            metrics: stored.metrics.into_iter().map(metric).collect(),
            questions: stored.questions.into_iter().map(live_question).collect(),
            focal_decisions: stored.focal_decisions,
            scripted: stored.scripted,
            unjudged: stored.unjudged,
            conversations: stored.conversations,
            turns: stored.turns,
            voiced_turns: stored.voiced_turns,
            could_voice: stored.could_voice,
            stories: stored.stories,
            dialogues: stored.dialogues.into_iter().map(live_dialogue).collect(),
            health: HealthCounters { stuck, picks, repeats, latest_lines: latest_lines.into() },
        })
    }
}

fn stored_question(question: QuestionSummary) -> StoredQuestionTally {
    let QuestionSummary { name, decisions, sources, audits, student_error, average_error } =
        question;
    let stored = |source| match source {
        Source::Model => StoredSource::Model,
        Source::Student => StoredSource::Student,
        Source::Rules => StoredSource::Rules,
        Source::External => StoredSource::External,
        Source::Fit => StoredSource::Fit,
    };
    let sources = sources.into_iter().map(|(source, count)| (stored(source), count)).collect();
    StoredQuestionTally { name, decisions, sources, audits, student_error, average_error }
}

fn live_question(question: StoredQuestionTally) -> QuestionSummary {
    let StoredQuestionTally { name, decisions, sources, audits, student_error, average_error } =
        question;
    let live = |source| match source {
        StoredSource::Model => Source::Model,
        StoredSource::Student => Source::Student,
        StoredSource::Rules => Source::Rules,
        StoredSource::External => Source::External,
        StoredSource::Fit => Source::Fit,
    };
    let sources = sources.into_iter().map(|(source, count)| (live(source), count)).collect();
    QuestionSummary { name, decisions, sources, audits, student_error, average_error }
}

fn stored_dialogue(Dialogue { tick, conversation, turns }: Dialogue) -> StoredDialogue {
    let turn = |DialogueTurn { speaker, r#move, text }| StoredTurn { speaker, r#move, text };
    StoredDialogue { tick, conversation, turns: turns.into_iter().map(turn).collect() }
}

fn live_dialogue(StoredDialogue { tick, conversation, turns }: StoredDialogue) -> Dialogue {
    let turn = |StoredTurn { speaker, r#move, text }| DialogueTurn { speaker, r#move, text };
    Dialogue { tick, conversation, turns: turns.into_iter().map(turn).collect() }
}
