//! Puts a questionnaire to a sample of a stored run's agents, and writes their answers to a table.

mod questionnaire;
pub(crate) mod report;

use std::path::Path;

use rand::RngExt;
use sim_agents::{Calibration, OptionOrder, PilotRun, ReferenceCase, RulesMind};
use sim_core::{AgentId, Engine, Inquiry, RngDomain, RngKey, SocietyView, weighted_index};
use sim_data::{ResponseFile, SurveyResponse};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher};
use sim_worlds::InquiryItem;

use self::questionnaire::Questionnaire;
use self::report::{ItemSummary, SurveyReport};
use crate::restored_run::RestoredRun;

/// The model is given this many prompts in one call.
const BATCH_SIZE: usize = 32;
/// The calibration panel's society runs for this many ticks before it is asked, or for all of the
/// world's ticks if there are fewer.
const PANEL_TICKS: u32 = 120;
/// The number of cases in a panel, if the world sets none.
const PANEL_SIZE: usize = 24;

/// A survey that has been checked and is ready to run.
pub struct Survey<'a> {
    restored: &'a RestoredRun,
    questionnaire: Questionnaire,
    sample: Vec<AgentId>,
    seed: u64,
    file: ResponseFile,
    out: String,
}

/// A model, with a count of the prompts and tokens that it has evaluated.
struct MeteredModel<'a> {
    model: &'a mut dyn LanguageModel,
    watcher: &'a dyn Watcher,
    prompts: u32,
    tokens: usize,
}

impl MeteredModel<'_> {
    /// Counts a batch of prompts, given the number of tokens in each, and reports the progress.
    fn count(&mut self, batch: impl ExactSizeIterator<Item = usize>) {
        self.prompts += batch.len() as u32;
        self.tokens += batch.sum::<usize>();
        self.watcher.ticked(self.prompts);
    }
}

impl<'a> Survey<'a> {
    /// Reads the questionnaire at `path`, draws up to `agents` respondents, and checks all that can
    /// be checked without a model. `out` is the new file for the table of answers.
    pub fn new(
        restored: &'a RestoredRun,
        path: &Path,
        agents: usize,
        seed: u64,
        out: &Path,
    ) -> Result<Self, Error> {
        let questionnaire = Questionnaire::read(path, &restored.source)?;
        questionnaire.remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let society = restored.engine.society();
        let tick = restored.engine.tick();
        let sample = questionnaire.sample(&society, tick, seed, agents)?;
        if sample.is_empty() {
            return Err(Error::Usage(format!(
                "at tick {tick} there is nobody whom the questionnaire is for"
            )));
        }
        let file = ResponseFile::new(out)?;
        let out = out.display().to_string();
        Ok(Self { restored, questionnaire, sample, seed, file, out })
    }

    /// Asks every item, writes the table, and summarises the answers.
    pub fn run(
        self,
        model: &mut dyn LanguageModel,
        watcher: &dyn Watcher,
    ) -> Result<SurveyReport, Error> {
        let Questionnaire { calibrate, items, .. } = &self.questionnaire;
        let engine = &self.restored.engine;
        let mut all_responses = Vec::new();
        let mut summaries = Vec::new();
        let needs_panel = *calibrate && items.iter().any(|item| item.kind.is_choice());
        let panel_engine = needs_panel.then(|| self.simulate_panel()).transpose()?;
        let lists_options = self.restored.world.mind.is_chat() || model.info().has_relative_scores;
        // Every prompt is prepared first, so that a faulty condition wastes none of the model's
        // time.
        let prepare = |item: &InquiryItem| -> Result<_, Error> {
            let inquiries = self.inquiries(item, engine, &self.sample)?;
            let panel =
                panel_engine.as_ref().filter(|_| item.kind.is_choice() && !inquiries.is_empty());
            let cases = panel.map(|panel| self.panel_cases(item, panel)).transpose()?;
            let mut cases = cases.unwrap_or_default();
            if lists_options {
                OptionOrder::balance(
                    &mut cases,
                    if item.is_scale { 2 } else { item.kind.options.len() },
                );
            }
            Ok((inquiries, cases))
        };
        let prepared: Vec<_> = items.iter().map(prepare).collect::<Result<_, _>>()?;
        let prompts = prepared.iter().map(|(inquiries, cases)| inquiries.len() + cases.len()).sum();
        watcher.started(Stage::all_or_nothing("surveying", "prompt", prompts));
        let metered = &mut MeteredModel { model, watcher, prompts: 0, tokens: 0 };
        for (item, (inquiries, cases)) in items.iter().zip(prepared) {
            let responses = match &panel_engine {
                _ if !item.kind.is_choice() => self.ask_free_text(metered, &inquiries)?,
                Some(panel_engine) => {
                    let panel = self.scores(
                        metered,
                        &panel_engine.society(),
                        item,
                        &cases,
                        OptionOrder::nth,
                    )?;
                    let panel: Vec<_> = panel.into_iter().map(|(_, scores)| scores).collect();
                    self.ask_choices(metered, item, &panel, &inquiries)?
                }
                None => self.ask_choices(metered, item, &[], &inquiries)?,
            };
            summaries.push(ItemSummary::new(item, &responses));
            all_responses.extend(responses);
        }
        all_responses.sort_by_key(|response| response.agent);
        self.file.write(&all_responses)?;
        Ok(SurveyReport {
            out: self.out,
            tick: engine.tick(),
            sample: self.sample.len(),
            model: metered.model.info().reference.clone(),
            model_tokens: metered.tokens,
            calibrated: needs_panel,
            items: summaries,
        })
    }

    /// Builds an item's inquiry for each of the `agents` that it applies to.
    fn inquiries(
        &self,
        item: &InquiryItem,
        engine: &Engine,
        agents: &[AgentId],
    ) -> Result<Vec<Inquiry>, Error> {
        let society = engine.society();
        let put = |&agent| {
            self.restored.world.survey_inquiry(item, &society, engine.tick(), agent).transpose()
        };
        Ok(agents.iter().filter_map(put).collect::<Result<_, _>>()?)
    }

    /// Simulates a separate society for the calibration panel. A panel from the run itself would
    /// cancel any effect that moved all of its agents.
    fn simulate_panel(&self) -> Result<Engine, Error> {
        let world = &self.restored.world;
        self.restored.pool.install(|| {
            let mut engine = world
                .without_interventions()
                .with_agents(PilotRun::AGENTS)
                .start(PilotRun::PANEL_SEED)?;
            engine.open(&mut RulesMind)?;
            for _ in 0..PANEL_TICKS.min(world.ticks) {
                engine.step(&mut RulesMind)?;
            }
            Ok(engine)
        })
    }

    /// Builds the inquiries on which an item is calibrated.
    fn panel_cases(
        &self,
        item: &InquiryItem,
        panel_engine: &Engine,
    ) -> Result<Vec<Inquiry>, Error> {
        let society = panel_engine.society();
        let tick = panel_engine.tick();
        let agents = self.questionnaire.sample(&society, tick, PilotRun::PANEL_SEED, usize::MAX)?;
        let mut cases = self.inquiries(item, panel_engine, &agents)?;
        cases.truncate(self.restored.world.mind.panel.unwrap_or(PANEL_SIZE));
        if cases.is_empty() {
            return Err(Error::Usage(format!(
                "`{}` is for nobody in the world's first {tick} ticks, so there is no panel to \
                 calibrate it on; set `calibrate = false`",
                item.kind.name
            )));
        }
        Ok(cases)
    }

    /// Scores the inquiries, and returns each prompt with its options' log-probabilities. `order`
    /// gives the order of the options, if they are listed, from an inquiry's index.
    fn scores(
        &self,
        metered: &mut MeteredModel<'_>,
        society: &SocietyView<'_>,
        item: &InquiryItem,
        inquiries: &[Inquiry],
        order: impl Fn(usize) -> OptionOrder,
    ) -> Result<Vec<(String, Vec<f32>)>, Error> {
        let prompter = self.restored.prompter(society);
        let mut results = Vec::new();
        for batch in inquiries.chunks(BATCH_SIZE) {
            let request = |(inquiry, index)| {
                prompter.choice(
                    inquiry,
                    if item.is_scale { order(index).for_scale() } else { order(index) },
                )
            };
            let requests: Vec<_> = batch.iter().zip(results.len()..).map(request).collect();
            let scored = metered.model.score(&requests)?;
            metered.count(scored.iter().map(|scored| scored.tokens));
            let prompts = requests.iter().map(|request| metered.model.render(&request.prompt));
            results.extend(prompts.zip(scored.into_iter().map(|scored| scored.logprobs)));
        }
        Ok(results)
    }

    /// Asks an item that has options. The answers are calibrated on the `panel`, unless it is
    /// empty.
    fn ask_choices(
        &self,
        metered: &mut MeteredModel<'_>,
        item: &InquiryItem,
        panel: &[Vec<f32>],
        inquiries: &[Inquiry],
    ) -> Result<Vec<SurveyResponse>, Error> {
        let engine = &self.restored.engine;
        let society = engine.society();
        let order = |index: usize| {
            let agent = society.key(inquiries[index].agent);
            OptionOrder::drawn(self.seed, &item.kind.name, (engine.tick(), 0), agent)
        };
        let scores = self.scores(metered, &society, item, inquiries, order)?;
        let options: Vec<String> =
            item.kind.options.iter().map(|option| option.name.clone()).collect();
        let reference: Vec<_> =
            panel.iter().map(|scores| ReferenceCase::with_all_legal(scores)).collect();
        let calibration = Calibration::new(&item.kind, &reference);
        let response = |(inquiry, (prompt, logprobs)): (&Inquiry, (String, Vec<f32>))| {
            let probs = calibration.probs_of_all_options(&logprobs).to_vec();
            let pick = weighted_index(&probs, self.rng_key(inquiry).stream().random());
            let expected = probs
                .iter()
                .zip(1..)
                .map(|(&prob, point)| f64::from(prob) * f64::from(point))
                .sum();
            SurveyResponse {
                answer: pick.map(|pick| options[pick].clone()),
                value: pick.filter(|_| item.is_scale).map(|pick| (pick as u32 + 1, expected)),
                options: options.clone(),
                probs,
                logprobs,
                ..self.response(metered.model, inquiry, prompt)
            }
        };
        Ok(inquiries.iter().zip(scores).map(response).collect())
    }

    /// Asks an item that is answered in free text.
    fn ask_free_text(
        &self,
        metered: &mut MeteredModel<'_>,
        inquiries: &[Inquiry],
    ) -> Result<Vec<SurveyResponse>, Error> {
        let society = self.restored.engine.society();
        let prompter = self.restored.prompter(&society);
        let mut responses = Vec::new();
        for batch in inquiries.chunks(BATCH_SIZE) {
            let request = |inquiry| {
                prompter.text_request(inquiry, &[], self.rng_key(inquiry).stream().random())
            };
            let requests: Vec<_> = batch.iter().map(request).collect();
            let generated = metered.model.generate(&requests)?;
            metered.count(generated.iter().map(|generated| generated.tokens));
            let model = &*metered.model;
            for ((inquiry, request), words) in batch.iter().zip(&requests).zip(generated) {
                let response = self.response(model, inquiry, model.render(&request.prompt));
                responses.push(SurveyResponse {
                    answer: prompter.answer_text(inquiry, &words),
                    ..response
                });
            }
        }
        Ok(responses)
    }

    fn rng_key(&self, inquiry: &Inquiry) -> RngKey {
        let engine = &self.restored.engine;
        RngKey::new(self.seed, RngDomain::new("survey").and(&inquiry.kind.name), engine.tick())
            .agent(engine.society().key(inquiry.agent))
    }

    /// Returns a row with everything filled in except the answer.
    fn response(
        &self,
        model: &dyn LanguageModel,
        inquiry: &Inquiry,
        prompt: String,
    ) -> SurveyResponse {
        let engine = &self.restored.engine;
        SurveyResponse {
            tick: engine.tick(),
            agent: inquiry.agent.0,
            name: engine.society().persona(inquiry.agent).name.clone(),
            item: inquiry.kind.name.clone(),
            prompt,
            model: model.info().reference.clone(),
            ..SurveyResponse::default()
        }
    }
}
