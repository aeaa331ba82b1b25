//! Replays a run, and makes a training example of each decision that credit assignment kept.

use std::collections::{BTreeMap, BTreeSet};

use sim_agents::{ModelMind, RecordedPrompts};
use sim_core::{Call, CallId, CallResult, Decision, SocietyView, Source, TickLog};
use sim_data::{Leg, StoredRun};
use sim_llm::{Prompt, ScoreRequest};
use sim_runner::{Error, History, MindUse, RepeatedTick, Watcher};
use sim_worlds::{PromptForm, World};

use super::chats::RunChats;
use super::counterfactual::BranchPoint;
use super::counts::ExportCounts;
use super::logged_payoffs::logged_payoffs;
use super::omissions::Omission;
use super::prompt_rendering::{ChatFormatter, has_control_token, without_start_token};
use super::settings::Export;
use super::step_judge::StepJudge;
use super::transitions::OpenTransitions;
use crate::credit::config::CreditConfig;
use crate::credit::option_model::OptionModel;
use crate::credit::steps::{CreditedStep, RunCredit, RunOutline, TickSteps};
use crate::dataset::example::{DecisionState, OptionPayoffs, TrainingExample};
use crate::dataset::formats::DatasetFormat;
use crate::dataset::writer::DatasetWriter;

/// Writes one run's examples to the dataset.
pub(super) struct RunExporter<'a, 'f> {
    pub(super) export: &'a Export,
    pub(super) run: &'a StoredRun,
    /// The index of the run among those that are exported.
    pub(super) run_index: u32,
    pub(super) config: &'a CreditConfig,
    pub(super) outline: &'a RunOutline,
    pub(super) option_model: Option<OptionModel>,
    pub(super) chats: RunChats,
    pub(super) dataset: &'a mut DatasetWriter,
    pub(super) counts: &'a mut ExportCounts,
    pub(super) formatter: &'a mut ChatFormatter<'f>,
    pub(super) judge: Option<&'a mut StepJudge>,
    /// The number of decisions handled so far in all the runs, for the progress bar.
    pub(super) decisions_done: &'a mut u32,
    pub(super) watcher: &'a dyn Watcher,
}

/// A tick that has just been replayed.
struct ReplayedTick<'a> {
    world: &'a World,
    leg: &'a Leg,
    society: SocietyView<'a>,
    log: &'a TickLog,
    /// The prompts of the decisions that the export needs.
    prompts: &'a RecordedPrompts,
    /// The branch point is set only if a decision needs rollouts.
    branch_point: Option<BranchPoint<'a>>,
}

impl ReplayedTick<'_> {
    /// Returns a decision's prompt and options. In a choice among people, they are those for the
    /// person who was picked.
    fn request(&self, decision: Decision<'_>) -> &ScoreRequest {
        &self.prompts[&decision.id.0][decision.question.situation_index(decision.pick)]
    }

    fn call(&self, id: CallId) -> Option<&Call> {
        let index = self.log.calls.binary_search_by_key(&id, |call| call.id).ok()?;
        Some(&self.log.calls[index])
    }

    /// Returns the prompt of one of this tick's calls, as the model saw it.
    fn recorded_prompt(&self, call: &Call) -> String {
        let model = self.leg.model_of(self.world.catalog.group(call.mind));
        without_start_token(
            &call.exchange.prompt,
            model.and_then(|model| model.start_token.as_deref()),
        )
    }
}

impl RunExporter<'_, '_> {
    /// Replays the ticks that have a sampled step, and writes the examples.
    pub(super) fn replay(
        mut self,
        mut credit: RunCredit,
        is_drawn: &mut dyn FnMut(&CreditedStep) -> bool,
    ) -> Result<(), Error> {
        let manifest = self.run.manifest();
        let mut history = None::<History<'_>>;
        let mut open = OpenTransitions::new(!self.outline.has_decisions_outside_games);
        // Remembering the last snapshot that was tried avoids trying a damaged one at every tick.
        let mut tried_snapshot = 0;
        // Only a rollout needs minds, to answer after its decision.
        let mind_use =
            if self.counts.cost.rolled_out > 0.0 { MindUse::Follow } else { MindUse::Skip };
        while let Some(mut steps) = credit.next_tick()? {
            steps.steps.retain(&mut *is_drawn);
            if steps.steps.is_empty() && open.is_empty() {
                continue;
            }
            // Jump ahead to a snapshot if there is one, unless an open transition needs the ticks
            // in between.
            let snapshot_ticks = manifest.snapshots.iter().map(|snapshot| snapshot.tick);
            let latest_snapshot = snapshot_ticks.rev().find(|&tick| tick < steps.tick);
            let can_continue = |history: &History<'_>| {
                !open.is_empty()
                    || latest_snapshot.is_none_or(|tick| tick <= history.tick().max(tried_snapshot))
            };
            let history = match history.take().filter(can_continue) {
                Some(current) => history.insert(current),
                None => history.insert(History::before(self.run, steps.tick - 1, mind_use)?),
            };
            tried_snapshot = latest_snapshot.unwrap_or(0);
            self.advance_to(history, steps.tick - 1, &mut open)?;
            self.replay_tick(history, &steps, &mut open)?;
        }
        if let Some(history) = history.as_mut().filter(|_| !open.is_empty()) {
            self.advance_to(history, manifest.tick, &mut open)?;
        }
        open.by_agent.into_values().try_for_each(|example| self.write(example))
    }

    /// Replays to the end of `tick`. These ticks have no step to export, but they can complete open
    /// transitions.
    fn advance_to(
        &mut self,
        history: &mut History<'_>,
        tick: u32,
        open: &mut OpenTransitions,
    ) -> Result<(), Error> {
        (history.tick()..tick)
            .try_for_each(|_| self.replay_tick(history, &TickSteps::default(), open))
    }

    /// Replays the next tick. Makes an example of each of `steps`, and writes the transitions that
    /// the tick completes.
    fn replay_tick(
        &mut self,
        history: &mut History<'_>,
        steps: &TickSteps,
        open: &mut OpenTransitions,
    ) -> Result<(), Error> {
        if self.watcher.stopping() {
            return Err(Error::Interrupted);
        }
        let format = self.export.format;
        history.begin_due_legs()?;
        let simulation = &history.simulation;
        let world = &*simulation.world.clone();
        let wanted: BTreeMap<u64, &CreditedStep> =
            steps.steps.iter().map(|step| (step.decision, step)).collect();
        let before = steps
            .steps
            .iter()
            .any(|step| self.export.rolls_out(step))
            .then(|| simulation.engine.state());
        // A transition also needs the prompt of its agent's next decision.
        let mut followed: BTreeSet<u32> = open.by_agent.keys().copied().collect();
        if format == DatasetFormat::Transitions {
            followed.extend(steps.steps.iter().map(|step| step.agent));
        }
        let wants =
            |decision: u64, agent: u32| wanted.contains_key(&decision) || followed.contains(&agent);
        let form = self.export.has_messages().then_some(PromptForm::Chat);
        let RepeatedTick { log, prompts, answers: answers_of_tick } =
            &history.step_with_prompts(&wants, form)?;
        let simulation = &history.simulation;
        self.watcher.detail(&format!("tick {}", log.tick));
        self.counts.has_lost_minds |= before.is_some() && simulation.minds_lost_at.is_some();
        let period_reward = self.outline.period_reward.as_ref();
        let period_reward =
            world.catalog.rewards.iter().position(|name| Some(name) == period_reward);
        let branch_point = before.as_ref().map(|before| BranchPoint {
            world,
            before,
            answers_of_tick,
            students: simulation
                .minds
                .iter()
                .map(|mind| mind.as_ref().map(ModelMind::frozen))
                .collect(),
            export: self.export,
            config: self.config,
            outline: self.outline,
            period_reward: period_reward.map(Into::into),
            // The world's rules may mean nothing after its end.
            last_tick: world.ticks.max(self.run.manifest().tick),
            watcher: self.watcher,
        });
        let society = simulation.engine.society();
        let legs = &self.run.manifest().legs;
        let leg = legs.iter().rfind(|leg| leg.after < log.tick).unwrap_or(&legs[0]);
        let replayed = ReplayedTick { world, leg, society, log, prompts, branch_point };
        let mut unseen = wanted.len();
        for decision in log.each_decision().filter(|each| prompts.contains_key(&each.id.0)) {
            let agent = decision.question.agent.0;
            if let Some(earlier) = open.by_agent.remove(&agent) {
                let state = self.decision_state(&replayed, decision)?;
                let completed =
                    state.map(|state| TrainingExample { next_state: Some(state), ..earlier });
                self.write_or_omit(completed.ok_or(Omission::Markup))?;
            }
            let Some(&&step) = wanted.get(&decision.id.0).filter(|step| step.agent == agent) else {
                continue;
            };
            match self.choice_example(&replayed, decision, step)? {
                Ok(example) if format == DatasetFormat::Transitions => {
                    open.by_agent.insert(agent, example);
                }
                Ok(example) if format == DatasetFormat::Messages => {
                    let whole = self.chats.complete(example, decision, &replayed.society);
                    self.write_or_omit(whole.ok_or(Omission::Markup))?;
                }
                Ok(example) if self.export.speech => {
                    let speech = speech_example(&replayed, &example);
                    self.write(example)?;
                    speech.into_iter().try_for_each(|speech| self.write_or_omit(speech))?;
                }
                other => self.write_or_omit(other)?,
            }
            unseen -= 1;
            *self.decisions_done = self.decisions_done.saturating_add(1);
            self.watcher.ticked(*self.decisions_done);
        }
        if unseen > 0 {
            return Err(history.diverged(log.tick, "a decision of the tables did not come up"));
        }
        let finished = open.end_tick(&steps.rewards, &replayed.society);
        finished.into_iter().try_for_each(|example| self.write(example))
    }

    /// Returns what the agent faced, or `None` if any of its text looks like a control token.
    fn decision_state(
        &mut self,
        replayed: &ReplayedTick<'_>,
        decision: Decision<'_>,
    ) -> Result<Option<DecisionState>, Error> {
        let Decision { kind, question, pick, .. } = decision;
        let catalog = replayed.society.catalog;
        let ScoreRequest { prompt: prompt @ Prompt { system, user, begun, .. }, options, .. } =
            replayed.request(decision);
        if [system, user, begun].into_iter().chain(options).any(|text| has_control_token(text)) {
            return Ok(None);
        }
        let has_messages = self.export.has_messages();
        let call = decision.call().filter(|_| self.formatter.keeps_recorded_prompts());
        let cues = question.situations[question.situation_index(pick)].cues.iter();
        let choices = (0..question.alternatives())
            .map(|index| replayed.society.alternative(kind, question, index));
        Ok(Some(DecisionState {
            tick: replayed.log.tick,
            question: catalog.question(kind).name.clone(),
            messages: if has_messages {
                [system.clone(), user.clone()]
            } else {
                Default::default()
            },
            prompt: match call.and_then(|call| replayed.call(call)) {
                _ if has_messages => String::new(),
                Some(call) => replayed.recorded_prompt(call),
                None => self.formatter.render(prompt, replayed.world.mind_of(decision.mind))?,
            },
            cues: cues.map(|cue| catalog.cues[cue.index()].name.clone()).collect(),
            choices: choices.map(String::from).collect(),
        }))
    }

    /// Returns the example for a decision, or the reason to leave it out.
    fn choice_example(
        &mut self,
        replayed: &ReplayedTick<'_>,
        decision: Decision<'_>,
        mut step: CreditedStep,
    ) -> Result<Result<TrainingExample, Omission>, Error> {
        let Decision { question, answer, pick, .. } = decision;
        let Some(state) = self.decision_state(replayed, decision)? else {
            return Ok(Err(Omission::Markup));
        };
        let ScoreRequest { prompt, options, .. } = replayed.request(decision);
        if let Some(judge) = self.judge.as_mut().filter(|_| step.label.is_none()) {
            step.label = Some(judge.label(prompt, options, question.option(pick))?);
        }
        if self.judge.is_some() {
            self.counts.add_selection(&step, self.config);
        }
        if self.export.is_below_top(&step, self.config) {
            return Ok(Err(Omission::BelowTop));
        }
        let option_texts: Vec<_> = (0..question.alternatives())
            .map(|index| options[question.option(index)].clone())
            .collect();
        let payoffs = match self.payoffs(replayed, decision, &step, (&state, &option_texts))? {
            Ok(payoffs) => payoffs,
            Err(omission) => return Ok(Err(omission)),
        };
        let catalog = replayed.society.catalog;
        Ok(Ok(TrainingExample {
            run: self.run_index,
            state,
            source: answer.source,
            group: catalog.group(decision.mind).cloned(),
            seat: question
                .seat
                .map(|seat| (seat.episode.0, catalog.roles[seat.role.index()].clone())),
            completion: option_texts[pick].clone(),
            option_texts,
            probs: answer.probs.to_vec(),
            pick,
            is_speech: false,
            advantage: step.advantage(self.config),
            is_selected: step.is_selected(self.config),
            step,
            payoffs,
            reward: 0.0,
            next_state: None,
            is_done: false,
            chat: Default::default(),
        }))
    }

    /// Returns the payoffs of a decision's options, or the reason to leave it out.
    fn payoffs(
        &mut self,
        replayed: &ReplayedTick<'_>,
        decision: Decision<'_>,
        step: &CreditedStep,
        (state, option_texts): (&DecisionState, &[String]),
    ) -> Result<Result<OptionPayoffs, Omission>, Error> {
        let Export { format, min_gap, seed, .. } = *self.export;
        let payoffs = match replayed.branch_point.as_ref().filter(|_| self.export.rolls_out(step)) {
            _ if !format.has_payoffs() => return Ok(Ok(OptionPayoffs::default())),
            Some(branch_point) => {
                self.counts.rolled_out += 1;
                branch_point.payoffs(step, option_texts.len())?
            }
            None => logged_payoffs(self.option_model.as_ref(), state, decision, seed),
        };
        Ok(payoffs.and_then(|payoffs| {
            self.counts.signal.add_comparison(
                step,
                &state.question,
                option_texts,
                &payoffs,
                min_gap,
            );
            let is_usable = !format.has_pairs() || payoffs.is_clear(min_gap);
            is_usable.then_some(payoffs).ok_or(Omission::NoGap)
        }))
    }

    fn write_or_omit(&mut self, example: Result<TrainingExample, Omission>) -> Result<(), Error> {
        match example {
            Ok(example) => return self.write(example),
            Err(omission) => self.counts.omit(omission, 1),
        }
        Ok(())
    }

    fn write(&mut self, example: TrainingExample) -> Result<(), Error> {
        if let Some(credit) = example.step.credit {
            self.counts.add_row(credit.model_share);
        }
        self.counts.lines += u64::from(example.is_speech);
        Ok(self.dataset.push(example)?)
    }
}

/// Returns the example for the line that the model spoke for `choice`, if it spoke one.
fn speech_example(
    replayed: &ReplayedTick<'_>,
    choice: &TrainingExample,
) -> Option<Result<TrainingExample, Omission>> {
    let utterances = &replayed.log.utterances;
    let spoken = utterances
        .iter()
        .find(|utterance| utterance.decision.is_some_and(|id| id.0 == choice.step.decision))?;
    let line = spoken.line.as_ref()?;
    let call = replayed.call(line.call?)?;
    let CallResult::Text { text: generated, finished: true } = &call.exchange.result else {
        return Some(Err(Omission::CutOff));
    };
    // A line's prompt ends with an opening quotation mark, and a story's with its first words.
    let completion = match replayed.world.catalog.question(spoken.question).is_choice() {
        true => format!("{}\"", line.text),
        false => generated.clone(),
    };
    let prompt = replayed.recorded_prompt(call);
    let mut conversation = utterances
        .iter()
        .filter(|utterance| utterance.conversation == spoken.conversation)
        .filter_map(|utterance| utterance.line.as_ref());
    if conversation.any(|line| has_control_token(&line.text)) {
        return Some(Err(Omission::Markup));
    }
    Some(Ok(TrainingExample {
        state: DecisionState { prompt, ..choice.state.clone() },
        completion,
        source: Source::Model,
        is_speech: true,
        ..choice.clone()
    }))
}
