//! A questionnaire, put to a sample of a stored run's agents.

mod questionnaire;

use std::path::Path;

use rand::RngExt;
use serde::Serialize;
use sim_agents::{InquiryPrompter, PilotRun, RulesMind};
use sim_core::{AgentId, Engine, Inquiry, RngDomain, RngKey, SocietyView, weighted_index};
use sim_data::{ResponseFile, SurveyResponse};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher};
use sim_worlds::InquiryItem;

use self::questionnaire::Questionnaire;
use crate::restored_run::RestoredRun;

/// The prompts in one call of the model.
const BATCH: usize = 32;
/// How long the panel's people live before they are asked, if their world lasts so long.
const PANEL_TICKS: u32 = 120;

pub struct Survey<'a> {
    visit: &'a RestoredRun,
    questionnaire: Questionnaire,
    sample: Vec<AgentId>,
    seed: u64,
    file: ResponseFile,
    out: String,
}

/// The model, and a count of its work so far.
struct MeteredModel<'a> {
    model: &'a mut dyn LanguageModel,
    watcher: &'a dyn Watcher,
    prompts: u32,
    tokens: usize,
}

impl MeteredModel<'_> {
    /// Takes the tokens of each prompt of a batch.
    fn count(&mut self, batch: impl ExactSizeIterator<Item = usize>) {
        self.prompts += batch.len() as u32;
        self.tokens += batch.sum::<usize>();
        self.watcher.ticked(self.prompts);
    }
}

#[derive(Debug, Serialize)]
pub struct SurveyReport {
    pub out: String,
    pub tick: u32,
    pub sample: usize,
    pub model: String,
    pub model_tokens: usize,
    pub calibrated: bool,
    pub items: Vec<ItemSummary>,
}

#[derive(Debug, Serialize)]
pub struct ItemSummary {
    pub name: String,
    pub answers: usize,
    /// Each option, with its mean probability.
    pub shares: Vec<(String, f64)>,
    /// On a scale, the mean of `expected`.
    pub mean: Option<f64>,
    /// The first few answers in words.
    pub examples: Vec<String>,
}

impl RestoredRun {
    /// Checks all that can be checked without a model. `out` is the table's new file.
    pub fn survey(
        &self,
        path: &Path,
        agents: usize,
        seed: u64,
        out: &Path,
    ) -> Result<Survey<'_>, Error> {
        let questionnaire = Questionnaire::read(path, &self.source)?;
        questionnaire.remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let (society, tick) = (self.engine.society().view(), self.engine.tick());
        let sample = questionnaire.sample(&society, tick, seed, agents)?;
        if sample.is_empty() {
            return Err(Error::Usage(format!(
                "at tick {tick} there is nobody whom the questionnaire is for"
            )));
        }
        let (file, out) = (ResponseFile::new(out)?, out.display().to_string());
        Ok(Survey { visit: self, questionnaire, sample, seed, file, out })
    }
}

impl Survey<'_> {
    pub fn run(
        self,
        model: &mut dyn LanguageModel,
        watcher: &dyn Watcher,
    ) -> Result<SurveyReport, Error> {
        let Questionnaire { calibrate, items, .. } = &self.questionnaire;
        let (engine, mut all, mut summaries) = (&self.visit.engine, Vec::new(), Vec::new());
        let needs_panel = *calibrate && items.iter().any(|item| item.kind.is_choice());
        let reference = needs_panel.then(|| self.reference()).transpose()?;
        // Before the model works, so that a faulty condition wastes none of its time.
        let prepare = |item: &InquiryItem| -> Result<_, Error> {
            let inquiries = self.inquiries(item, engine, &self.sample)?;
            let its = reference.as_ref().filter(|_| item.kind.is_choice() && !inquiries.is_empty());
            let cases = its.map(|reference| self.panel_cases(item, reference)).transpose()?;
            Ok((inquiries, cases.unwrap_or_default()))
        };
        let prepared: Vec<_> = items.iter().map(prepare).collect::<Result<_, _>>()?;
        let prompts = prepared.iter().map(|(inquiries, cases)| inquiries.len() + cases.len()).sum();
        watcher.started(Stage::all_or_nothing("surveying", "prompt", prompts));
        let sitting = &mut MeteredModel { model, watcher, prompts: 0, tokens: 0 };
        for (item, (inquiries, cases)) in items.iter().zip(prepared) {
            let responses = match &reference {
                _ if !item.kind.is_choice() => self.in_words(sitting, &inquiries)?,
                Some(reference) => {
                    let panel = self.scores(sitting, &reference.society().view(), &cases)?;
                    let panel: Vec<_> = panel.into_iter().map(|(_, scores)| scores).collect();
                    self.chosen(sitting, item, &panel, &inquiries)?
                }
                None => self.chosen(sitting, item, &[], &inquiries)?,
            };
            summaries.push(summary(item, &responses));
            all.extend(responses);
        }
        all.sort_by_key(|response| response.agent);
        self.file.write(&all)?;
        Ok(SurveyReport {
            out: self.out,
            tick: engine.tick(),
            sample: self.sample.len(),
            model: sitting.model.info().reference.clone(),
            model_tokens: sitting.tokens,
            calibrated: needs_panel,
            items: summaries,
        })
    }

    fn inquiries(
        &self,
        item: &InquiryItem,
        engine: &Engine,
        agents: &[AgentId],
    ) -> Result<Vec<Inquiry>, Error> {
        let society = engine.society().view();
        let put = |&agent| self.visit.world.put(item, &society, engine.tick(), agent).transpose();
        Ok(agents.iter().filter_map(put).collect::<Result<_, _>>()?)
    }

    /// People who owe nothing to this run. A panel of its own would erase whatever moved them all.
    fn reference(&self) -> Result<Engine, Error> {
        let world = &self.visit.world;
        self.visit.pool.install(|| {
            let mut engine =
                world.left_alone().with_agents(PilotRun::AGENTS).start(PilotRun::PANEL_SEED)?;
            engine.open(&mut RulesMind)?;
            for _ in 0..PANEL_TICKS.min(world.ticks) {
                engine.step(&mut RulesMind)?;
            }
            Ok(engine)
        })
    }

    fn panel_cases(&self, item: &InquiryItem, reference: &Engine) -> Result<Vec<Inquiry>, Error> {
        let (society, tick) = (reference.society().view(), reference.tick());
        let agents = self.questionnaire.sample(&society, tick, PilotRun::PANEL_SEED, usize::MAX)?;
        let mut cases = self.inquiries(item, reference, &agents)?;
        cases.truncate(self.visit.world.mind.panel);
        if cases.is_empty() {
            return Err(Error::Usage(format!(
                "`{}` is for nobody in the world's first {tick} ticks, so there is no panel to \
                 calibrate it on; set `calibrate = false`",
                item.kind.name
            )));
        }
        Ok(cases)
    }

    /// Each prompt, with its options' log-probabilities.
    fn scores(
        &self,
        sitting: &mut MeteredModel<'_>,
        society: &SocietyView<'_>,
        inquiries: &[Inquiry],
    ) -> Result<Vec<(String, Vec<f32>)>, Error> {
        let (inquirer, mut all) = (self.visit.inquirer(society), Vec::new());
        for batch in inquiries.chunks(BATCH) {
            let requests: Vec<_> = batch.iter().map(|inquiry| inquirer.choice(inquiry)).collect();
            let scored = sitting.model.score(&requests)?;
            sitting.count(scored.iter().map(|it| it.tokens));
            let prompts = requests.iter().map(|it| sitting.model.render(&it.prompt));
            all.extend(prompts.zip(scored.into_iter().map(|it| it.logprobs)));
        }
        Ok(all)
    }

    fn chosen(
        &self,
        sitting: &mut MeteredModel<'_>,
        item: &InquiryItem,
        panel: &[Vec<f32>],
        inquiries: &[Inquiry],
    ) -> Result<Vec<SurveyResponse>, Error> {
        let scores = self.scores(sitting, &self.visit.engine.society().view(), inquiries)?;
        let options: Vec<String> = item.kind.options.iter().map(|it| it.name.clone()).collect();
        let response = |(inquiry, (prompt, logprobs)): (&Inquiry, (String, Vec<f32>))| {
            let probs = InquiryPrompter::probs(&item.kind, panel, &logprobs).to_vec();
            let pick = weighted_index(&probs, self.rng_key(inquiry).stream().random());
            let expected =
                probs.iter().zip(1..).map(|(&it, place)| f64::from(it) * f64::from(place)).sum();
            SurveyResponse {
                answer: pick.map(|pick| options[pick].clone()),
                value: pick.filter(|_| item.is_scale).map(|pick| (pick as u32 + 1, expected)),
                options: options.clone(),
                probs,
                logprobs,
                ..self.response(sitting.model, inquiry, prompt)
            }
        };
        Ok(inquiries.iter().zip(scores).map(response).collect())
    }

    fn in_words(
        &self,
        sitting: &mut MeteredModel<'_>,
        inquiries: &[Inquiry],
    ) -> Result<Vec<SurveyResponse>, Error> {
        let society = self.visit.engine.society().view();
        let (inquirer, mut responses) = (self.visit.inquirer(&society), Vec::new());
        for batch in inquiries.chunks(BATCH) {
            let request = |it| inquirer.text_request(it, &[], self.rng_key(it).stream().random());
            let requests: Vec<_> = batch.iter().map(request).collect();
            let generated = sitting.model.generate(&requests)?;
            sitting.count(generated.iter().map(|it| it.tokens));
            let model = &*sitting.model;
            for ((inquiry, request), words) in batch.iter().zip(&requests).zip(generated) {
                let response = self.response(model, inquiry, model.render(&request.prompt));
                responses.push(SurveyResponse {
                    answer: inquirer.answer_text(inquiry, &words),
                    ..response
                });
            }
        }
        Ok(responses)
    }

    fn rng_key(&self, inquiry: &Inquiry) -> RngKey {
        let engine = &self.visit.engine;
        RngKey::new(self.seed, RngDomain::new("survey").and(&inquiry.kind.name), engine.tick())
            .agent(engine.society().view().key(inquiry.agent))
    }

    fn response(
        &self,
        model: &dyn LanguageModel,
        inquiry: &Inquiry,
        prompt: String,
    ) -> SurveyResponse {
        let engine = &self.visit.engine;
        SurveyResponse {
            tick: engine.tick(),
            agent: inquiry.agent.0,
            name: engine.society().view().persona(inquiry.agent).name.clone(),
            item: inquiry.kind.name.clone(),
            prompt,
            model: model.info().reference.clone(),
            ..SurveyResponse::default()
        }
    }
}

fn summary(item: &InquiryItem, responses: &[SurveyResponse]) -> ItemSummary {
    let mean = |of: &dyn Fn(&SurveyResponse) -> Option<f64>| {
        let total: Option<f64> = responses.iter().map(of).sum();
        total.filter(|_| !responses.is_empty()).map(|total| total / responses.len() as f64)
    };
    let share = |(at, option): (usize, &sim_core::OptionKind)| {
        Some((option.name.clone(), mean(&|response| Some(response.probs[at].into()))?))
    };
    let answers = responses.iter().filter_map(|response| response.answer.clone());
    ItemSummary {
        name: item.kind.name.clone(),
        answers: answers.clone().count(),
        shares: item.kind.options.iter().enumerate().filter_map(share).collect(),
        mean: mean(&|response| Some(response.value?.1)),
        examples: answers.take(if item.kind.is_choice() { 0 } else { 3 }).collect(),
    }
}
