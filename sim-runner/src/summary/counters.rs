//! Counts what happens in a run, tick by tick, for its summary.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use sim_core::{DecisionRound, SocietyView, Source, SpeechForm, TickLog};
use sim_data::Manifest;
use sim_worlds::{MindKind, Treatments, World};

use super::run_summary::{Dialogue, DialogueTurn, MetricSummary, QuestionSummary, RunSummary};
use super::world_health::HealthCounters;

/// The number of conversations that a summary quotes, and also the number of diary entries and
/// stories.
const QUOTED_DIALOGUES: usize = 2;

/// The running counts behind a summary. They are saved in snapshots, and carry over from leg to
/// leg.
#[derive(Clone, Default)]
pub(crate) struct RunCounters {
    pub(crate) calls: u64,
    pub(crate) tokens: u64,
    /// Whether the students are an experiment's, so that the model only audits.
    pub(crate) is_shared: bool,
    /// The number of agents that each intervention applied to, once it has begun.
    pub(super) treated: BTreeMap<String, usize>,
    pub(super) events: BTreeMap<String, u64>,
    pub(super) metrics: Vec<MetricSummary>,
    /// Each question's counts. Its errors are sums, until the summary divides them.
    pub(super) questions: Vec<QuestionSummary>,
    /// The number of the focal agents' decisions, and how many of them the model did not answer.
    pub(super) focal_decisions: (u64, u64),
    /// The number of decisions that `rules` minds made, by question. They need no warning.
    pub(super) scripted: BTreeMap<String, u64>,
    /// The number of scores that a judge did not give, by reason.
    pub(super) unjudged: BTreeMap<String, u64>,
    pub(super) conversations: u64,
    pub(super) turns: u64,
    pub(super) voiced_turns: u64,
    /// Whether a conversation was held that a model could have voiced.
    pub(super) could_voice: bool,
    /// The number of stories that were not told, and the number that were due, by name.
    pub(super) stories: BTreeMap<String, (u64, u64)>,
    pub(super) dialogues: Vec<Dialogue>,
    pub(super) health: HealthCounters,
}

impl RunCounters {
    /// Adopts the metrics and questions of the world that runs next.
    pub(crate) fn begin_leg(&mut self, world: &World) {
        let metric = |name: &String| {
            let known = self.metrics.iter().find(|metric| metric.name == *name).cloned();
            known.unwrap_or(MetricSummary {
                name: name.clone(),
                first: None,
                last: None,
                last_tick: None,
            })
        };
        self.metrics = world.catalog.metrics.iter().map(metric).collect();
        let new = world.catalog.questions.iter().skip(self.questions.len());
        self.questions.extend(
            new.map(|kind| QuestionSummary { name: kind.name.clone(), ..Default::default() }),
        );
    }

    /// Counts one tick.
    pub(crate) fn add(&mut self, log: &TickLog, world: &World, society: &SocietyView<'_>) {
        let _span = tracing::trace_span!("count").entered();
        let mut events = vec![0; world.catalog.events.len()];
        log.events.iter().for_each(|event| events[event.kind.index()] += 1);
        for (name, count) in world.catalog.events.iter().zip(events).filter(|&(_, count)| count > 0)
        {
            *self.events.entry(name.clone()).or_default() += count;
        }
        self.calls += log.calls.len() as u64;
        self.tokens += log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum::<u64>();
        let begun = society
            .resource::<Treatments>()
            .0
            .iter()
            .filter(|(_, treatment)| treatment.tick == log.tick);
        self.treated.extend(begun.map(|(name, treatment)| (name.clone(), treatment.agents.len())));
        for metric in &log.metrics {
            let summary = &mut self.metrics[metric.name.index()];
            summary.last = metric.value;
            summary.last_tick = Some(log.tick);
            if log.tick == 0 {
                summary.first = metric.value;
            }
        }
        self.add_rounds(&log.decisions, world);
        for (call, audit) in log.calls.iter().filter_map(|call| Some((call, call.audit.as_ref()?)))
        {
            let summary = &mut self.questions[call.question.index()];
            summary.audits += 1;
            *summary.student_error.get_or_insert(0.0) += f64::from(audit.student_error);
            *summary.average_error.get_or_insert(0.0) += f64::from(audit.average_error);
        }
        for reason in log.rewards.iter().filter_map(|reward| reward.value.err()) {
            *self.unjudged.entry(reason.into()).or_default() += 1;
        }
        self.add_speech(log, society);
        self.health.add(log, world, society);
    }

    /// Counts some of a tick's decisions.
    pub(crate) fn add_rounds(&mut self, rounds: &[DecisionRound], world: &World) {
        let _span = tracing::trace_span!("count").entered();
        self.health.add_rounds(rounds, &world.catalog);
        for round in rounds {
            let summary = &mut self.questions[round.kind.index()];
            summary.decisions += round.answers.len() as u64;
            let kinds: Vec<MindKind> = world.minds().map(|mind| mind.kind).collect();
            let scripted = round.minds.iter().zip(&round.answers).filter(|(mind, answer)| {
                kinds[mind.index()] == MindKind::Rules && answer.source == Source::Rules
            });
            if let count @ 1.. = scripted.count() {
                *self.scripted.entry(summary.name.clone()).or_default() += count as u64;
            }
            let mut sources = [0; Source::ALL.len()];
            round.answers.iter().for_each(|answer| sources[answer.source as usize] += 1);
            for (source, count) in
                Source::ALL.into_iter().zip(sources).filter(|&(_, count)| count > 0)
            {
                *summary.sources.entry(source).or_default() += count;
            }
            let questions = if world.mind.focal.is_empty() { &[] } else { &round.questions[..] };
            for (question, answer) in questions.iter().zip(&round.answers) {
                if world.mind.focal.contains(&question.agent) && answer.source != Source::Fit {
                    let (all, missed) = &mut self.focal_decisions;
                    *all += 1;
                    *missed += u64::from(answer.source != Source::Model);
                }
            }
        }
    }

    /// Counts the tick's speech, and keeps the latest voiced texts without selecting for quality.
    fn add_speech(&mut self, log: &TickLog, society: &SocietyView<'_>) {
        let mut voiced = BTreeMap::<u64, Vec<DialogueTurn>>::new();
        for utterance in &log.utterances {
            let kind = society.catalog.question(utterance.question);
            if kind.voice.as_ref().is_some_and(|voice| matches!(voice.form, SpeechForm::Story(_))) {
                let (untold, due) = self.stories.entry(kind.name.clone()).or_default();
                *untold += u64::from(utterance.line.is_none());
                *due += 1;
            } else if kind.repertoire() > 0 {
                // An action keeps its story's own option only if the referee gave it no verdict.
                let (unjudged, due) = self.stories.entry(kind.name.clone()).or_default();
                *unjudged += u64::from(utterance.option == 0);
                *due += 1;
            } else if utterance.listener.is_some() {
                self.could_voice |= kind.voice.is_some();
                self.conversations += u64::from(utterance.turn == 0);
                self.turns += 1;
                self.voiced_turns += u64::from(utterance.line.is_some());
            }
            if let Some(line) = &utterance.line {
                voiced.entry(utterance.conversation.0).or_default().push(DialogueTurn {
                    speaker: utterance
                        .speaker
                        .map_or("Narrator".into(), |speaker| society.persona(speaker).name.clone()),
                    r#move: kind.options[utterance.option].name.clone(),
                    text: line.text.to_string(),
                });
            }
        }
        let dialogue = |(conversation, turns)| Dialogue { tick: log.tick, conversation, turns };
        self.dialogues.extend(voiced.into_iter().map(dialogue));
        keep_latest_dialogues(&mut self.dialogues);
    }

    pub(crate) fn summary(
        mut self,
        world: &World,
        manifest: &Manifest,
        out: &Path,
        elapsed: Duration,
    ) -> RunSummary {
        let warnings = self.warnings(world, manifest);
        for question in &mut self.questions {
            for error in
                [&mut question.student_error, &mut question.average_error].into_iter().flatten()
            {
                *error /= question.audits as f64;
            }
        }
        RunSummary {
            seconds: Some(elapsed.as_secs_f64()),
            warnings,
            events: self.events,
            metrics: self.metrics,
            questions: self.questions,
            conversations: self.conversations,
            turns: self.turns,
            voiced_turns: self.voiced_turns,
            dialogues: self.dialogues,
            ..RunSummary::from_manifest(manifest, out)
        }
    }
}

/// Drops all but the latest few conversations, and the latest few diary entries and stories.
pub fn keep_latest_dialogues(dialogues: &mut Vec<Dialogue>) {
    // A diary entry or a story has one turn. They cost less, and would crowd out conversations.
    for is_alone in [true, false] {
        let is_alike = |dialogue: &Dialogue| (dialogue.turns.len() == 1) == is_alone;
        let mut later = dialogues.iter().filter(|dialogue| is_alike(dialogue)).count();
        dialogues.retain(|dialogue| {
            later -= usize::from(is_alike(dialogue));
            !is_alike(dialogue) || later < QUOTED_DIALOGUES
        });
    }
}
