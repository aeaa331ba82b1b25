//! Puts a questionnaire to a sample of a stored run's agents, and writes their answers to a table.

mod answers;
pub(crate) mod item;
pub(crate) mod questionnaire;
pub(crate) mod report;

use std::path::Path;

use rand::RngExt;
use sim_agents::{Calibration, OptionOrder, PilotRun, ReferenceCase, RulesMind};
use sim_core::{AgentId, Engine, Inquiry, PerOption, RngDomain, RngKey, SocietyView, softmax};
use sim_data::{ResponseFile, SurveyResponse};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher, model_record};
use sim_worlds::{InquiryItem, WorldText};

use self::item::{ItemForm, ItemPart, SurveyItem};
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

/// One question of an item, with all that is needed to ask it.
struct PreparedPart {
    inquiries: Vec<Inquiry>,
    /// For each inquiry that a fit applies to, the logits that the scaled scores are added to.
    fitted: Vec<Option<PerOption>>,
    /// The factor of the model's scores in the fit.
    scale: f32,
    /// The cases that the other inquiries are calibrated on.
    panel: Vec<Inquiry>,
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
        let text = WorldText::read_as("questionnaire", path)?;
        let questionnaire = Questionnaire::check(&text, &restored.source)?;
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
        let items = &self.questionnaire.items;
        let engine = &self.restored.engine;
        let mut all_responses = Vec::new();
        let mut summaries = Vec::new();
        // Every prompt is prepared first, so that a faulty condition wastes none of the model's
        // time.
        let mut panel_engine = None;
        let prepare_item = |item: &SurveyItem| {
            item.parts.iter().map(|part| self.prepare(part, model, &mut panel_engine)).collect()
        };
        let prepared: Vec<Vec<_>> = items.iter().map(prepare_item).collect::<Result<_, _>>()?;
        let prompts =
            prepared.iter().flatten().map(|part| part.inquiries.len() + part.panel.len()).sum();
        watcher.started(Stage::all_or_nothing("surveying", "prompt", prompts));
        let metered = &mut MeteredModel { model, watcher, prompts: 0, tokens: 0 };
        for (item, parts) in items.iter().zip(prepared) {
            let responses = match item.form {
                ItemForm::Text => self.ask_free_text(metered, &parts[0].inquiries)?,
                _ => self.ask_choices(metered, item, &parts, panel_engine.as_ref())?,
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
            calibrated: panel_engine.is_some(),
            items: summaries,
        })
    }

    /// Builds a question's inquiries, and its panel if any of them needs one. The panel's society is
    /// simulated when it is first needed.
    fn prepare(
        &self,
        ItemPart { inquiry: item, fit }: &ItemPart,
        model: &dyn LanguageModel,
        panel_engine: &mut Option<Engine>,
    ) -> Result<PreparedPart, Error> {
        let RestoredRun { engine, world, .. } = self.restored;
        let calibrate = self.questionnaire.calibrate;
        let inquiries = self.inquiries(item, engine, &self.sample)?;
        let options = item.kind.options.len();
        let record = model_record(model);
        let (name, is_chat) = (record.public_name(), world.mind.is_chat());
        let fit = fit.as_ref().filter(|_| calibrate);
        if fit.is_some_and(|fit| !fit.prior.is_for(name, is_chat)) {
            tracing::warn!(
                "{name} has no part in `{}`, whose fit was not made with that model and form",
                item.kind.name
            );
        }
        let scale = fit.and_then(|fit| fit.prior.scale_for(name, is_chat));
        let society = engine.society();
        let logits = |inquiry: &Inquiry| {
            fit.map_or(Ok(None), |fit| {
                fit.survey_logits(&society, engine.tick(), inquiry.agent, options, scale.is_some())
            })
        };
        let fitted: Vec<_> = inquiries.iter().map(logits).collect::<Result<_, _>>()?;
        let mut panel = Vec::new();
        if calibrate && item.kind.is_choice() && fitted.contains(&None) {
            let simulated = panel_engine.take().map_or_else(|| self.simulate_panel(), Ok)?;
            panel = self.panel_cases(item, panel_engine.insert(simulated))?;
        }
        if is_chat || model.info().has_relative_scores {
            OptionOrder::balance(&mut panel, if item.is_scale { 2 } else { options });
        }
        Ok(PreparedPart { inquiries, fitted, scale: scale.unwrap_or(0.0) as f32, panel })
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

    /// Asks an item that has options.
    fn ask_choices(
        &self,
        metered: &mut MeteredModel<'_>,
        item: &SurveyItem,
        parts: &[PreparedPart],
        panel_engine: Option<&Engine>,
    ) -> Result<Vec<SurveyResponse>, Error> {
        let engine = &self.restored.engine;
        let society = engine.society();
        let blank = |inquiry| SurveyResponse {
            item: item.name.clone(),
            ..self.response(metered.model, inquiry, String::new())
        };
        let mut responses: Vec<_> = parts[0].inquiries.iter().map(blank).collect();
        for (ItemPart { inquiry: asked, .. }, part) in item.parts.iter().zip(parts) {
            let panel_society = panel_engine.unwrap_or(engine).society();
            let panel =
                self.scores(metered, &panel_society, asked, &part.panel, OptionOrder::nth)?;
            let reference: Vec<_> =
                panel.iter().map(|(_, scores)| ReferenceCase::with_all_legal(scores)).collect();
            let calibration = Calibration::new(&asked.kind, &reference);
            let order = |index: usize| {
                let agent = society.key(part.inquiries[index].agent);
                OptionOrder::drawn(self.seed, &asked.kind.name, (engine.tick(), 0), agent)
            };
            let scores = self.scores(metered, &society, asked, &part.inquiries, order)?;
            for ((response, (prompt, logprobs)), fitted) in
                responses.iter_mut().zip(scores).zip(&part.fitted)
            {
                let probs = match fitted {
                    Some(logits) => softmax(
                        logits
                            .iter()
                            .zip(&logprobs)
                            .map(|(logit, score)| logit + part.scale * score)
                            .collect(),
                    ),
                    None => calibration.probs_of_all_options(&logprobs),
                };
                // Of each of several options, the row keeps only "yes".
                let kept = if item.form == ItemForm::Several { 1 } else { probs.len() };
                response.probs.extend(&probs[..kept]);
                response.logprobs.extend(&logprobs[..kept]);
                response.is_fitted |= fitted.is_some();
                if response.prompt.is_empty() {
                    response.prompt = prompt;
                }
            }
        }
        for (response, inquiry) in responses.iter_mut().zip(&parts[0].inquiries) {
            answers::draw(item, response, self.rng_key(inquiry));
        }
        Ok(responses)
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
