//! Runs an export, from finished runs to a dataset. Credit comes from the tables. Prompts, and the
//! states that counterfactuals branch from, come from a replay.

mod chats;
mod cost;
mod counterfactual;
mod counts;
mod dataset_card;
mod logged_payoffs;
pub(crate) mod omissions;
mod prompt_rendering;
mod replay;
mod sampler;
pub(crate) mod settings;
pub(crate) mod signal;
mod step_judge;
pub(crate) mod summary;
mod transitions;
mod validation;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use sim_data::StoredRun;
use sim_runner::{
    Error, Stage, Watcher, earlier_models, load_model, open_run, recorded_models, thread_pool,
};

use self::chats::RunChats;
use self::counts::ExportCounts;
use self::dataset_card::dataset_card;
use self::omissions::Omission;
use self::prompt_rendering::{ChatFormatter, ModelLoader};
use self::replay::RunExporter;
use self::sampler::SelectionSampler;
use self::settings::Export;
use self::step_judge::StepJudge;
use self::summary::ExportedDataset;
use crate::credit::assign_credit;
use crate::credit::config::CreditConfig;
use crate::credit::steps::{CreditedStep, RunCredit};
use crate::dataset::formats::{DatasetFormat, DatasetLayout};
use crate::dataset::writer::DatasetWriter;

impl Export {
    /// Exports `runs` to `out`, which must be a new or an empty folder. A model is loaded only to
    /// act as the judge, or to give its chat format to a prompt that no model saw.
    pub fn run(
        &self,
        runs: &[PathBuf],
        out: &Path,
        watcher: Arc<dyn Watcher>,
    ) -> Result<ExportedDataset, Error> {
        let pool = thread_pool(self.threads)?;
        // The weights that a run used are in the cache already. `run_with` reports any run that
        // cannot be read.
        let stored = runs.iter().filter_map(|run| StoredRun::open_unlocked(run).ok());
        let recorded: Vec<_> =
            stored.flat_map(|run| recorded_models(run.manifest(), u32::MAX)).collect();
        let load = |reference: &str| {
            load_model(reference, &earlier_models(reference, &recorded), &pool, watcher.clone())
        };
        pool.install(|| self.run_with(runs, out, &load, watcher.as_ref()))
    }

    /// Does the same as [`run`](Self::run), but loads models with the caller's function.
    pub fn run_with(
        &self,
        runs: &[PathBuf],
        out: &Path,
        load: ModelLoader<'_>,
        watcher: &dyn Watcher,
    ) -> Result<ExportedDataset, Error> {
        self.write(runs, out, load, watcher, false)
    }

    /// Writes the dataset. `is_fallback` says that rollouts are standing in for a log that told too
    /// little. A limit that was meant for the log then cannot raise their default.
    fn write(
        &self,
        paths: &[PathBuf],
        out: &Path,
        load: ModelLoader<'_>,
        watcher: &dyn Watcher,
        is_fallback: bool,
    ) -> Result<ExportedDataset, Error> {
        let runs = self.open_runs(paths)?;
        let sources: IndexSet<_> = runs
            .iter()
            .flat_map(|(_, config)| &config.sources)
            .map(|source| source.name())
            .collect();
        let sources = Vec::from_iter(sources);
        let mut chats = self.read_chats(&runs)?;
        let dimensions: IndexSet<_> =
            chats.iter().flat_map(|chats| chats.dimensions.clone()).collect();
        let layout = DatasetLayout {
            format: self.format,
            has_messages: self.has_messages(),
            dimensions: dimensions.into_iter().collect(),
        };
        let mut dataset = DatasetWriter::create(out, layout)?;
        let mut counts = ExportCounts::default();

        let credits: Vec<RunCredit> = runs
            .iter()
            .zip(&mut chats)
            .map(|((run, config), chats)| self.credit_run(run, config, chats, &mut counts, watcher))
            .collect::<Result<_, _>>()?;
        counts.check_selection(self)?;
        if counts.candidates == 0 {
            return Err(counts.why_empty(self, &sources));
        }
        let period_rewards: IndexSet<_> =
            credits.iter().filter_map(|credit| credit.outline.period_reward.clone()).collect();
        let outlines: Vec<_> = credits.iter().map(|credit| credit.outline.clone()).collect();

        let (wanted, mut is_drawn) = self.draw(&runs[0].0, &counts, is_fallback, watcher)?;
        counts.omit(Omission::Limit, counts.candidates - wanted);
        let mut judge = self.judge.as_deref().map(load).transpose()?.map(StepJudge::new);
        let mut formatter = ChatFormatter::new(self.model.as_deref(), load);
        let mut decisions_done = 0;
        let total = wanted.try_into().unwrap_or(u32::MAX);
        watcher.started(Stage { unit: "decision", ..Stage::new("exporting", 0, total) });
        for (((run, config), mut credit), run_index) in runs.iter().zip(credits).zip(0u32..) {
            let exporter = RunExporter {
                export: self,
                run,
                run_index,
                config,
                outline: &outlines[run_index as usize],
                option_model: credit.option_model.take(),
                chats: std::mem::take(&mut chats[run_index as usize]),
                dataset: &mut dataset,
                counts: &mut counts,
                formatter: &mut formatter,
                judge: judge.as_mut(),
                decisions_done: &mut decisions_done,
                watcher,
            };
            exporter.replay(credit, &mut is_drawn)?;
        }

        counts.check_selection(self)?;
        let [train, test] = dataset.row_counts();
        if self.uses_log() && counts.lacks_evidence() {
            watcher.note(
                "The log tells the options apart no better than chance, so they are played out.",
            );
            drop(dataset);
            let rollouts = Some(self.rollout_count());
            return Self { rollouts, ..self.clone() }.write(paths, out, load, watcher, true);
        } else if train == 0 {
            return Err(match test {
                0 => counts.why_empty(self, &sources),
                _ => Error::Usage(format!(
                    "all {test} rows are of agents in the test split; lower --test-share"
                )),
            });
        } else if self.speech && counts.lines == 0 {
            return Err(counts.why_no_lines(&runs)?);
        }
        let summary = ExportedDataset {
            out: out.display().to_string(),
            format: self.format.name(),
            train,
            test,
            model_share: counts.mean_model_share(),
            signal: counts.signal.signal(),
            left_out: counts.left_out(),
            notes: self.notes(&runs, &counts, test),
            period_rewards: period_rewards.into_iter().collect(),
        };
        dataset.finish(&dataset_card(self, &runs, &outlines, &summary, &counts))?;
        Ok(summary)
    }

    /// Decides how many candidates are exported, and says what that will cost. Returns their number,
    /// and a function that tells whether each candidate in turn is among them.
    fn draw(
        &self,
        run: &StoredRun,
        counts: &ExportCounts,
        is_fallback: bool,
        watcher: &dyn Watcher,
    ) -> Result<(u64, impl FnMut(&CreditedStep) -> bool + use<'_>), Error> {
        let ExportCounts { candidates, ref cost, .. } = *counts;
        let limit = self.limit.filter(|&limit| !is_fallback || limit < cost.default_limit());
        // The default limit draws among the decisions that need rollouts, and keeps all the others.
        let (pool, drawn) = match limit {
            Some(limit) => (candidates, limit.min(candidates)),
            None => (cost.rollout_candidates, cost.default_limit()),
        };
        let wanted = candidates - pool + drawn;
        watcher.note(&cost.describe(
            run,
            [wanted, candidates],
            drawn as f64 / pool.max(1) as f64,
        )?);
        let mut sampler = SelectionSampler::new(self.seed, pool, drawn);
        let is_drawn = move |step: &CreditedStep| {
            (limit.is_none() && !self.rolls_out(step)) || sampler.takes_next()
        };
        Ok((wanted, is_drawn))
    }

    /// Opens each run, and checks the settings against it. Two runs with the same rows are refused.
    fn open_runs(&self, paths: &[PathBuf]) -> Result<Vec<(StoredRun, CreditConfig)>, Error> {
        let mut runs: Vec<(StoredRun, CreditConfig)> = Vec::new();
        for path in paths {
            let run = open_run(path)?;
            if let Some((duplicate, _)) =
                runs.iter().find(|(other, _)| other.manifest().digest == run.manifest().digest)
            {
                return Err(Error::Usage(format!(
                    "{} has the same rows as {}; leave one out",
                    path.display(),
                    duplicate.path().display()
                )));
            }
            let config = self.credit_config(&run)?;
            runs.push((run, config));
        }
        Ok(runs)
    }

    /// Reads each run's conversations, if the format has any use for them.
    fn read_chats(&self, runs: &[(StoredRun, CreditConfig)]) -> Result<Vec<RunChats>, Error> {
        let is_used = self.format == DatasetFormat::Messages;
        let read = |(run, _): &(StoredRun, _)| {
            if is_used { RunChats::read(run) } else { Ok(RunChats::default()) }
        };
        let chats: Vec<_> = runs.iter().map(read).collect::<Result<_, _>>()?;
        if is_used && chats.iter().all(RunChats::is_empty) {
            let message = "no conversation has words in all its turns; write some with `populace voice`, or run with --mind model";
            return Err(Error::Usage(message.into()));
        }
        Ok(chats)
    }

    /// Assigns credit to one run's decisions, and counts those that are kept and left out.
    fn credit_run(
        &self,
        run: &StoredRun,
        config: &CreditConfig,
        chats: &mut RunChats,
        counts: &mut ExportCounts,
        watcher: &dyn Watcher,
    ) -> Result<RunCredit, Error> {
        watcher.started(Stage::new("assigning credit", 0, run.manifest().tick));
        let on_tick = |tick| {
            watcher.ticked(tick);
            if watcher.stopping() { Err(Error::Interrupted) } else { Ok(()) }
        };
        let agents = run.manifest().agents as f64;
        counts.omit(Omission::Unvoiced, chats.partial);
        let keep = |step: &CreditedStep| {
            if self.format == DatasetFormat::Messages && !chats.credit(step, config) {
                return false;
            }
            if self.judge.is_none() {
                counts.add_selection(step, config);
            }
            if let Some(advantage) = step.advantage(config).filter(|_| !self.format.has_payoffs()) {
                counts.signal.add_advantage(step, advantage);
            }
            let is_kept = counts.admit(self.omission(step, config));
            if is_kept && self.rolls_out(step) {
                let horizon = if step.episode.is_some() { 0 } else { config.horizon };
                let end = step.credit.map_or(0, |credit| credit.period_end).saturating_add(horizon);
                // Restoring the state costs about as much as a tick.
                let ticks = f64::from(end.saturating_sub(step.tick)) + 2.0;
                counts.cost.rollout_candidates += 1;
                counts.cost.rolled_out +=
                    agents * ticks * f64::from(step.option_count) * f64::from(self.rollout_count());
            }
            is_kept
        };
        let credit = assign_credit(run, config, keep, on_tick)?;
        counts.cost.replayed += agents * f64::from(run.manifest().tick);
        counts.signal.explained_by_state.extend(credit.outline.explained_by_state);
        // These count every decision, and most are in no conversation that has words.
        if self.format != DatasetFormat::Messages {
            counts.omit(Omission::Straddling, credit.straddling);
            counts.omit(Omission::Unjudged, credit.outline.unjudged);
        }
        counts.add_sources(&credit.outline.decisions_by_source);
        Ok(credit)
    }

    /// Returns the remarks that the user should read before training on the dataset.
    fn notes(
        &self,
        runs: &[(StoredRun, CreditConfig)],
        counts: &ExportCounts,
        test_rows: u64,
    ) -> Vec<String> {
        let starts: IndexSet<_> =
            runs.iter().map(|(run, _)| (&run.manifest().world, run.manifest().seed)).collect();
        let ExportCounts { selected, ranked, .. } = counts;
        let signal = counts.signal.signal();
        let notes = [
            (
                signal.compared > 0 && counts.signal.is_within_chance(),
                "no question has more clear pairs than chance would give, so the payoffs may be noise",
            ),
            (
                self.top.is_some() || self.format == DatasetFormat::Kto,
                &format!("{selected} of {ranked} decisions are selected by their advantage"),
            ),
            (
                self.format == DatasetFormat::Sft && self.top.is_none(),
                "rows are not selected by their advantage; to train on the best, add --top 0.25",
            ),
            (
                test_rows == 0 && self.test_share > 0.0,
                "too few agents have rows for any to be in the test split",
            ),
            (
                starts.len() < runs.len(),
                "some runs have the same world and seed, so their rows may repeat",
            ),
            (
                counts.has_lost_minds,
                "this version's mind cannot follow a run, so in its rollouts a student from another \
                 tick answered, or the rules where no saved student fits",
            ),
        ];
        notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.into()).collect()
    }
}
