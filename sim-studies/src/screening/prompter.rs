//! Puts the battery's items to the sampled personas, in the same form as their world's own
//! questions.

use sim_agents::{Calibration, InquiryPrompter, OptionOrder, ReferenceCase};
use sim_core::{
    AgentId, Catalog, Inquiry, OptionKind, Persona, Personas, QuestionKind, SocietyView, Template,
    TemplatePiece,
};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher};

use super::battery::BatteryItem;
use super::options::ScreenPart;
use super::sample::numeric_attribute;

/// Every persona's log-probabilities for the options of one item.
pub(super) struct ItemScores {
    kind: QuestionKind,
    logprobs: Vec<Vec<f32>>,
}

/// The probability of each option, with a row for each persona.
pub(super) type ProbsByPersona = Vec<Vec<f64>>;

impl ItemScores {
    /// Returns the model's own probabilities, without calibration.
    pub(super) fn raw(&self) -> ProbsByPersona {
        self.calibrated(&[])
    }

    /// Returns the probabilities calibrated to even base rates, with the scores in `panel` as the
    /// calibration panel.
    pub(super) fn calibrated(&self, panel: &[&Self]) -> ProbsByPersona {
        let cases = panel.iter().flat_map(|scores| &scores.logprobs);
        let reference: Vec<_> = cases.map(|scores| ReferenceCase::with_all_legal(scores)).collect();
        let calibration = Calibration::new(&self.kind, &reference);
        let probs = |scores: &Vec<f32>| {
            calibration.probs_of_all_options(scores).into_iter().map(f64::from).collect()
        };
        self.logprobs.iter().map(probs).collect()
    }
}

/// One persona's answer to one item, which is a row of `answers.parquet`.
pub(super) struct ScreenAnswer {
    pub(super) part: ScreenPart,
    pub(super) item: String,
    pub(super) agent: AgentId,
    pub(super) prompt: String,
    pub(super) options: Vec<String>,
    pub(super) logprobs: Vec<f32>,
}

/// Asks the model the items, and keeps every answer.
pub(super) struct BatteryPrompter<'a> {
    pub(super) society: &'a SocietyView<'a>,
    /// Each persona has an inquiry that describes it, to which an item's words are added.
    pub(super) portraits: Vec<Inquiry>,
    pub(super) chat: bool,
    pub(super) calibrate: bool,
    pub(super) model: &'a mut dyn LanguageModel,
    pub(super) watcher: &'a dyn Watcher,
    pub(super) answers: Vec<ScreenAnswer>,
    pub(super) tokens: u64,
}

/// Gives the same persona for every id, which is enough because a portrait mentions nobody else.
struct SinglePersona(Persona);

impl Personas for SinglePersona {
    fn persona(&self, _: AgentId) -> &Persona {
        &self.0
    }
}

impl BatteryPrompter<'_> {
    /// Puts the `items` to the first `count` personas. One persona's items go in one call, because
    /// their prompts share a prefix.
    pub(super) fn ask_personas(
        &mut self,
        part: ScreenPart,
        count: usize,
        items: &[BatteryItem],
    ) -> Result<Vec<ItemScores>, Error> {
        self.watcher.started(Stage { unit: "persona", ..Stage::new(part.task(), 0, count as u32) });
        let no_scores = |item| ItemScores {
            kind: self.inquiry(&self.portraits[0], item).kind,
            logprobs: Vec::new(),
        };
        let mut all_scores: Vec<_> = items.iter().map(no_scores).collect();
        let catalog = self.society.catalog;
        for (portrait, done) in self.portraits[..count].iter().zip(1..) {
            let request = |item: &BatteryItem| {
                let people = &with_age(catalog, self.society.persona(portrait.agent), item.age);
                InquiryPrompter { catalog, people, chat: self.chat }
                    .choice(&self.inquiry(portrait, item), OptionOrder::default())
            };
            let requests: Vec<_> = items.iter().map(request).collect();
            let scores = self.model.score(&requests)?;
            for (((item, request), scored), item_scores) in
                items.iter().zip(requests).zip(scores).zip(&mut all_scores)
            {
                if !scored.logprobs.iter().all(|score| score.is_finite()) {
                    return Err(sim_llm::Error::Backend(
                        "it gave an option no finite score".into(),
                    )
                    .into());
                }
                self.tokens += scored.tokens as u64;
                item_scores.logprobs.push(scored.logprobs.clone());
                self.answers.push(ScreenAnswer {
                    part,
                    item: item.name.clone(),
                    agent: portrait.agent,
                    prompt: self.model.render(&request.prompt),
                    options: item.options.clone(),
                    logprobs: scored.logprobs,
                });
            }
            self.watcher.ticked(done);
            if self.watcher.stopping() {
                return Err(Error::Interrupted);
            }
        }
        Ok(all_scores)
    }

    /// Returns whether every persona gets the same prompts.
    pub(super) fn all_prompts_alike(&self) -> bool {
        let prompter = InquiryPrompter {
            catalog: self.society.catalog,
            people: self.society,
            chat: self.chat,
        };
        let prompt = |portrait| prompter.choice(portrait, OptionOrder::default()).prompt;
        let first = prompt(&self.portraits[0]);
        self.portraits.iter().all(|portrait| prompt(portrait) == first)
    }

    /// Returns the probabilities that the world's mind would give with this calibration `panel`.
    pub(super) fn mind_probs(
        &self,
        item_scores: &ItemScores,
        panel: &[&ItemScores],
    ) -> ProbsByPersona {
        item_scores.calibrated(if self.calibrate { panel } else { &[] })
    }

    /// Adds an item's words and options to a persona's portrait.
    fn inquiry(
        &self,
        portrait: &Inquiry,
        BatteryItem { aside, ask, lead, options, is_listed, .. }: &BatteryItem,
    ) -> Inquiry {
        let mut inquiry = portrait.clone();
        let template = |text| Template(vec![TemplatePiece::Text(text)]);
        let menu = if *is_listed {
            format!("Answer with just one of: {}.", options.join(", "))
        } else {
            String::new()
        };
        inquiry.kind.ask =
            template(if self.chat { format!("{aside} {ask}") } else { format!("{ask} {menu}") });
        inquiry.kind.lead = template(format!("{aside} {lead}"));
        let option =
            |text: &String| OptionKind { name: text.clone(), text: text.clone(), base: 1.0 };
        inquiry.kind.options = options.iter().map(option).collect();
        inquiry
    }
}

/// Copies a persona, and changes its age if `age` is given.
fn with_age(catalog: &Catalog, persona: &Persona, age: Option<f64>) -> SinglePersona {
    let mut persona = persona.clone();
    if let Some((index, age)) = numeric_attribute(catalog, "age").zip(age) {
        persona.attributes[index] = age;
    }
    SinglePersona(persona)
}
