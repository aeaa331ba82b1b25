//! Counts what a run comes to, as it goes.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use sim_core::{Society, Source, SpeechForm, TickLog};
use sim_data::Manifest;
use sim_worlds::{MindKind, World};

use super::health::Health;
use super::run_summary::{Dialogue, DialogueTurn, MetricSummary, QuestionSummary, RunSummary};

/// How many voiced texts a summary quotes: of conversations, and of diaries and stories.
const DIALOGUES: usize = 2;

/// It is saved in snapshots, and outlasts changes to the world.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    /// The questions that did not come up in the rehearsal.
    pub(crate) missing_from_pilot: Vec<String>,
    pub(crate) calls: u64,
    pub(crate) tokens: u64,
    /// Whether the students are an experiment's, so that the model only audits.
    pub(crate) is_shared: bool,
    /// By intervention that has begun, how many it befell.
    pub(super) treated: BTreeMap<String, usize>,
    pub(super) events: BTreeMap<String, u64>,
    pub(super) metrics: Vec<MetricSummary>,
    /// Their errors are sums until the end.
    pub(super) questions: Vec<QuestionSummary>,
    /// The focal agents' decisions, and those of them that the model did not answer.
    pub(super) focal_decisions: (u64, u64),
    /// By question, the decisions of minds that are meant to be the rules, in a world with groups.
    pub(super) scripted: BTreeMap<String, u64>,
    /// By reason, the scores that a judge did not give.
    pub(super) unjudged: BTreeMap<String, u64>,
    pub(super) conversations: u64,
    pub(super) turns: u64,
    pub(super) voiced_turns: u64,
    /// Whether a conversation was held that a model could have voiced.
    pub(super) could_voice: bool,
    /// By name, the stories that were not told, and all that were due.
    pub(super) stories: BTreeMap<String, (u64, u64)>,
    pub(super) dialogues: Vec<Dialogue>,
    pub(super) health: Health,
}

impl Tally {
    /// Takes up the metrics and questions of the world that runs next.
    pub(crate) fn follow(&mut self, world: &World) {
        let metric = |name: &String| {
            let known = self.metrics.iter().find(|metric| metric.name == *name).cloned();
            known.unwrap_or(MetricSummary { name: name.clone(), first: None, last: None })
        };
        self.metrics = world.catalog.metrics.iter().map(metric).collect();
        let new = world.catalog.questions.iter().skip(self.questions.len());
        self.questions.extend(
            new.map(|kind| QuestionSummary { name: kind.name.clone(), ..Default::default() }),
        );
    }

    pub(crate) fn add(&mut self, log: &TickLog, world: &World, society: &Society) {
        let mut events = vec![0; world.catalog.events.len()];
        log.events.iter().for_each(|event| events[event.kind.index()] += 1);
        for (name, count) in world.catalog.events.iter().zip(events).filter(|&(_, count)| count > 0)
        {
            *self.events.entry(name.clone()).or_default() += count;
        }
        self.calls += log.calls.len() as u64;
        self.tokens += log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum::<u64>();
        let begun = society.view().registry.treatments.iter().filter(|it| it.1.tick == log.tick);
        self.treated.extend(begun.map(|(name, it)| (name.clone(), it.agents.len())));
        for metric in &log.metrics {
            let summary = &mut self.metrics[metric.name.index()];
            summary.last = metric.value;
            if log.tick == 0 {
                summary.first = metric.value;
            }
        }
        for round in &log.decisions {
            let summary = &mut self.questions[round.kind.index()];
            summary.decisions += round.answers.len() as u64;
            let kinds: Vec<MindKind> = world.minds().map(|mind| mind.kind).collect();
            let scripted = round.minds.iter().zip(&round.answers).filter(|(mind, answer)| {
                kinds[mind.index()] == MindKind::Rules && answer.source == Source::Rules
            });
            if let count @ 1.. = scripted.count() {
                *self.scripted.entry(summary.name.clone()).or_default() += count as u64;
            }
            for (question, answer) in round.questions.iter().zip(&round.answers) {
                *summary.sources.entry(answer.source).or_default() += 1;
                if world.mind.focal.contains(&question.agent) {
                    self.focal_decisions.0 += 1;
                    self.focal_decisions.1 += u64::from(answer.source != Source::Model);
                }
            }
        }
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
        self.add_talk(log, society);
        self.health.add(log, world, &society.view());
    }

    /// Keeps the latest voiced conversations, diaries and stories, with no pick of the best.
    fn add_talk(&mut self, log: &TickLog, society: &Society) {
        let mut voiced = BTreeMap::<u64, Vec<DialogueTurn>>::new();
        for utterance in &log.utterances {
            let kind = society.catalog().question(utterance.question);
            if kind.voice.as_ref().is_some_and(|voice| matches!(voice.form, SpeechForm::Story(_))) {
                let (untold, due) = self.stories.entry(kind.name.clone()).or_default();
                (*untold, *due) = (*untold + u64::from(utterance.line.is_none()), *due + 1);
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
                        .map_or("Narrator".into(), |it| society.view().persona(it).name.clone()),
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

pub fn keep_latest_dialogues(dialogues: &mut Vec<Dialogue>) {
    // A diary entry or a story has one turn. They cost less, and would crowd out the talk.
    for is_alone in [true, false] {
        let is_alike = |dialogue: &Dialogue| (dialogue.turns.len() == 1) == is_alone;
        let mut later = dialogues.iter().filter(|it| is_alike(it)).count();
        dialogues.retain(|dialogue| {
            later -= usize::from(is_alike(dialogue));
            !is_alike(dialogue) || later < DIALOGUES
        });
    }
}
