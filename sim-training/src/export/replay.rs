//! Replays a run, and makes a row of each decision that its credit picked out.

use std::collections::{BTreeMap, BTreeSet};

use sim_agents::{ModelMind, RecordedPrompts};
use sim_core::{CallId, Decision, SocietyView, TickLog};
use sim_data::StoredRun;
use sim_llm::{Prompt, ScoreRequest};
use sim_runner::{Error, History, Watcher};
use sim_worlds::{PromptForm, World};

use super::chat_format::{Prompts, has_markup};
use super::counterfactual::Fork;
use super::counts::{Omission, Tally};
use super::step_judge::Judge;
use super::transitions::Waiting;
use super::{Export, Sample};
use crate::credit::{Credits, Outline, Recipe, Step, Steps};
use crate::dataset::Dataset;
use crate::dataset::formats::{Example, Format, Payoffs, State};

pub(super) struct Walk<'a, 'p> {
    pub(super) export: &'a Export,
    pub(super) run: &'a StoredRun,
    pub(super) index: u32,
    pub(super) recipe: &'a Recipe,
    pub(super) outline: Outline,
    pub(super) dataset: &'a mut Dataset,
    pub(super) tally: &'a mut Tally,
    pub(super) prompts: &'a mut Prompts<'p>,
    pub(super) judge: Option<&'a mut Judge>,
    /// The decisions so far, of all the runs.
    pub(super) done: &'a mut u32,
    pub(super) watcher: &'a dyn Watcher,
}

/// A tick that has just been replayed.
struct Scene<'a> {
    world: &'a World,
    society: SocietyView<'a>,
    log: &'a TickLog,
    /// It has the decisions that are wanted.
    worded: &'a RecordedPrompts,
    fork: Option<Fork<'a>>,
}

impl Scene<'_> {
    fn request(&self, decision: Decision<'_>) -> &ScoreRequest {
        &self.worded[&decision.id.0][decision.question.situation_index(decision.pick)]
    }

    fn recorded(&self, call: CallId) -> Option<&String> {
        let at = self.log.calls.binary_search_by_key(&call, |call| call.id).ok()?;
        Some(&self.log.calls[at].exchange.prompt)
    }
}

impl Walk<'_, '_> {
    pub(super) fn over(mut self, mut credits: Credits, sample: &mut Sample) -> Result<(), Error> {
        let (mut history, mut waiting) = (
            None::<History<'_>>,
            Waiting { examples: BTreeMap::new(), is_episodic: !self.outline.has_lives },
        );
        let (manifest, mut tried) = (self.run.manifest(), 0);
        while let Some(mut steps) = credits.next_tick()? {
            steps.steps.retain(|_| sample.takes_next());
            if steps.steps.is_empty() && waiting.is_empty() {
                continue;
            }
            // A snapshot saves the ticks before it, unless a transition is waiting through them.
            let latest = manifest.snapshots.iter().map(|it| it.tick).rfind(|&it| it < steps.tick);
            let is_near = |history: &History<'_>| {
                !waiting.is_empty() || latest.is_none_or(|tick| tick <= history.tick().max(tried))
            };
            let history = match history.take().filter(is_near) {
                Some(near) => history.insert(near),
                None => history.insert(History::before(self.run, steps.tick - 1)?),
            };
            tried = latest.unwrap_or(0);
            self.reach(history, steps.tick - 1, &mut waiting)?;
            self.tick(history, &steps, &mut waiting)?;
        }
        if let Some(history) = history.as_mut().filter(|_| !waiting.is_empty()) {
            self.reach(history, manifest.tick, &mut waiting)?;
        }
        waiting.examples.into_values().try_for_each(|example| self.push(example))
    }

    fn reach(
        &mut self,
        history: &mut History<'_>,
        tick: u32,
        waiting: &mut Waiting,
    ) -> Result<(), Error> {
        (history.tick()..tick).try_for_each(|_| self.tick(history, &Steps::default(), waiting))
    }

    fn tick(
        &mut self,
        history: &mut History<'_>,
        steps: &Steps,
        waiting: &mut Waiting,
    ) -> Result<(), Error> {
        if self.watcher.stopping() {
            return Err(Error::Interrupted);
        }
        let (format, simulation) = (self.export.format, history.prepare()?);
        let world = &*simulation.world.clone();
        let wanted: BTreeMap<u64, &Step> = steps.steps.iter().map(|it| (it.decision, it)).collect();
        let before = (format.has_counterfactuals() && !wanted.is_empty())
            .then(|| simulation.engine.snapshot());
        let mut followed: BTreeSet<u32> = waiting.examples.keys().copied().collect();
        followed.extend(
            steps.steps.iter().filter(|_| format == Format::Transitions).map(|it| it.agent),
        );
        let wants =
            |decision: u64, agent: u32| wanted.contains_key(&decision) || followed.contains(&agent);
        let form = (format == Format::Verl).then_some(PromptForm::Chat);
        let (log, worded, answers_of_tick) = &history.step_and_word(&wants, form)?;
        let simulation = &history.simulation;
        self.watcher.detail(&format!("tick {}", log.tick));
        let rarest =
            world.catalog.rewards.iter().position(|it| Some(it) == self.outline.rarest.as_ref());
        let fork = before.as_ref().map(|before| Fork {
            world,
            before,
            answers_of_tick,
            students: simulation
                .minds
                .iter()
                .map(|it| it.as_ref().map(ModelMind::frozen))
                .collect(),
            export: self.export,
            recipe: self.recipe,
            rarest: rarest.map(Into::into),
            // The world's rules may mean nothing after its end.
            end: world.ticks.max(self.run.manifest().tick),
            watcher: self.watcher,
        });
        let scene = Scene { world, society: simulation.engine.society().view(), log, worded, fork };
        let mut unmet = wanted.len();
        for decision in log.each_decision().filter(|it| worded.contains_key(&it.id.0)) {
            let agent = decision.question.agent.0;
            if let Some(earlier) = waiting.examples.remove(&agent) {
                let next = self.state(&scene, decision)?;
                let next = next.map(|next| Example { next: Some(next), ..earlier });
                self.keep(next.ok_or(Omission::Markup))?;
            }
            let Some(&&step) = wanted.get(&decision.id.0).filter(|step| step.agent == agent) else {
                continue;
            };
            match self.example(&scene, decision, step)? {
                Ok(example) if format == Format::Transitions => {
                    drop(waiting.examples.insert(agent, example))
                }
                Ok(example) if self.export.speech => {
                    let line = self.line(&scene, &example);
                    self.push(example)?;
                    line.into_iter().try_for_each(|line| self.keep(line))?;
                }
                other => self.keep(other)?,
            }
            (unmet, *self.done) = (unmet - 1, self.done.saturating_add(1));
            self.watcher.ticked(*self.done);
        }
        if unmet > 0 {
            return Err(history.diverged(log.tick, "a decision of the tables did not come up"));
        }
        waiting
            .end_tick(&steps.rewards, &scene.society)
            .into_iter()
            .try_for_each(|it| self.push(it))
    }

    /// None if its text cannot be kept as text.
    fn state(&mut self, scene: &Scene<'_>, decision: Decision<'_>) -> Result<Option<State>, Error> {
        let (Decision { kind, question, pick, .. }, catalog) = (decision, scene.society.catalog);
        let ScoreRequest { prompt: prompt @ Prompt { system, user, begun, .. }, options } =
            scene.request(decision);
        if [system, user, begun].into_iter().chain(options).any(|text| has_markup(text)) {
            return Ok(None);
        }
        let recorded = decision.call().filter(|_| self.prompts.keeps_recorded());
        let cues = question.situations[question.situation_index(pick)].cues.iter();
        let choices =
            (0..question.alternatives()).map(|at| scene.society.alternative(kind, question, at));
        Ok(Some(State {
            tick: scene.log.tick,
            question: catalog.question(kind).name.clone(),
            prompt: match recorded.and_then(|call| scene.recorded(call)) {
                _ if self.export.format == Format::Verl => String::new(),
                Some(seen) => seen.clone(),
                None => self.prompts.render(prompt, scene.world.mind_of(decision.mind))?,
            },
            cues: cues.map(|cue| catalog.cues[cue.index()].name.clone()).collect(),
            choices: choices.cloned().collect(),
        }))
    }

    fn example(
        &mut self,
        scene: &Scene<'_>,
        decision: Decision<'_>,
        mut step: Step,
    ) -> Result<Result<Example, Omission>, Error> {
        let (Decision { question, answer, pick, .. }, export) = (decision, self.export);
        let Some(state) = self.state(scene, decision)? else { return Ok(Err(Omission::Markup)) };
        let ScoreRequest { prompt, options: texts } = scene.request(decision);
        if let Some(judge) = self.judge.as_mut().filter(|_| step.label.is_none()) {
            step.label = Some(judge.label(prompt, texts, question.option(pick))?);
        }
        if self.judge.is_some() {
            self.tally.rank(&step, self.recipe);
        }
        if export.drops(&step, self.recipe) {
            return Ok(Err(Omission::BelowTop));
        }
        let options: Vec<_> =
            (0..question.alternatives()).map(|at| texts[question.option(at)].clone()).collect();
        let payoffs = match &scene.fork {
            Some(fork) => match fork.payoffs(&step, options.len())? {
                Ok(payoffs) => payoffs,
                Err(omission) => return Ok(Err(omission)),
            },
            None => Payoffs::default(),
        };
        Ok(Ok(Example {
            run: self.index,
            state,
            messages: [prompt.system.clone(), prompt.user.clone()],
            source: answer.source,
            group: scene.society.catalog.group(decision.mind).cloned(),
            seat: question
                .seat
                .map(|it| (it.episode.0, scene.society.catalog.roles[it.role.index()].clone())),
            completion: options[pick].clone(),
            options,
            probs: answer.probs.to_vec(),
            pick,
            is_speech: false,
            advantage: step.advantage(self.recipe),
            is_selected: step.is_selected(self.recipe),
            step,
            payoffs,
            reward: 0.0,
            next: None,
            is_done: false,
        }))
    }

    /// The row of the words that the model gave a decision, if it gave any.
    fn line(&self, scene: &Scene<'_>, choice: &Example) -> Option<Result<Example, Omission>> {
        let said = scene
            .log
            .utterances
            .iter()
            .find(|it| it.decision.is_some_and(|it| it.0 == choice.step.decision));
        let line = said?.line.as_ref()?;
        let state = State { prompt: scene.recorded(line.call?)?.clone(), ..choice.state.clone() };
        let earlier = scene
            .log
            .utterances
            .iter()
            .filter(|it| Some(it.conversation) == said.map(|it| it.conversation));
        if earlier.filter_map(|it| it.line.as_ref()).any(|line| has_markup(&line.text)) {
            return Some(Err(Omission::Markup));
        }
        // The script has opened a quotation.
        let (completion, source) = (format!("{}\"", line.text), sim_core::Source::Model);
        Some(Ok(Example { state, completion, source, is_speech: true, ..choice.clone() }))
    }

    fn keep(&mut self, example: Result<Example, Omission>) -> Result<(), Error> {
        match example {
            Ok(example) => return self.push(example),
            Err(omission) => self.tally.omit_many(omission, 1),
        }
        Ok(())
    }

    fn push(&mut self, example: Example) -> Result<(), Error> {
        example.step.credit.iter().for_each(|credit| self.tally.add_row(credit.model_share));
        Ok(self.dataset.push(example)?)
    }
}
