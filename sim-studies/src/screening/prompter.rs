//! Puts questions to a sample of personas, in the form that their world's own questions have.

use serde::Deserialize;
use sim_agents::InquiryPrompter;
use sim_core::{
    AgentId, Catalog, Inquiry, OptionKind, Persona, Personas, QuestionKind, SocietyView, Template,
    TemplatePiece,
};
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher};

use super::ScreenPart;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct BatteryItem {
    /// What the table of answers calls it.
    pub(super) item: String,
    /// What the persona says of itself first.
    pub(super) aside: String,
    /// In place of its own.
    pub(super) age: Option<f64>,
    pub(super) ask: String,
    pub(super) lead: String,
    pub(super) options: Vec<String>,
    /// Whether the question lists them, as the chat form always does.
    pub(super) is_listed: bool,
}

/// Everyone's scores for one question.
pub(super) struct ItemScores {
    kind: QuestionKind,
    logprobs: Vec<Vec<f32>>,
}

/// For each persona, each option's.
pub(super) type ProbsByPersona = Vec<Vec<f64>>;

impl ItemScores {
    /// The model's own.
    pub(super) fn raw(&self) -> ProbsByPersona {
        self.against(&[])
    }

    /// Calibrated to even base rates, with these sheets as the panel.
    pub(super) fn against(&self, panel: &[&Self]) -> ProbsByPersona {
        let panel: Vec<_> = panel.iter().flat_map(|it| it.logprobs.clone()).collect();
        let probs = |scores: &Vec<f32>| {
            InquiryPrompter::probs(&self.kind, &panel, scores).into_iter().map(f64::from).collect()
        };
        self.logprobs.iter().map(probs).collect()
    }
}

pub(super) struct ScreenAnswer {
    pub(super) part: ScreenPart,
    pub(super) item: String,
    pub(super) agent: AgentId,
    pub(super) prompt: String,
    pub(super) options: Vec<String>,
    pub(super) logprobs: Vec<f32>,
}

pub(super) struct BatteryPrompter<'a> {
    pub(super) society: &'a SocietyView<'a>,
    pub(super) portraits: Vec<Inquiry>,
    pub(super) chat: bool,
    pub(super) calibrate: bool,
    pub(super) model: &'a mut dyn LanguageModel,
    pub(super) watcher: &'a dyn Watcher,
    pub(super) answers: Vec<ScreenAnswer>,
    pub(super) tokens: u64,
}

/// A portrait mentions nobody else.
struct SinglePersona(Persona);

impl Personas for SinglePersona {
    fn persona(&self, _: AgentId) -> &Persona {
        &self.0
    }
}

impl BatteryPrompter<'_> {
    /// Asks the first `count` personas. One's questions go together, since they share its words.
    pub(super) fn put(
        &mut self,
        part: ScreenPart,
        count: usize,
        asks: &[BatteryItem],
    ) -> Result<Vec<ItemScores>, Error> {
        self.watcher.started(Stage { unit: "persona", ..Stage::new(part.task(), 0, count as u32) });
        let sheet = |ask| ItemScores {
            kind: self.worded(&self.portraits[0], ask).kind,
            logprobs: Vec::new(),
        };
        let (mut sheets, catalog): (Vec<_>, _) =
            (asks.iter().map(sheet).collect(), self.society.catalog);
        for (portrait, done) in self.portraits[..count].iter().zip(1..) {
            let request = |ask: &BatteryItem| {
                let people = &aged(catalog, self.society.persona(portrait.agent), ask.age);
                InquiryPrompter { catalog, people, chat: self.chat }
                    .choice(&self.worded(portrait, ask))
            };
            let requests: Vec<_> = asks.iter().map(request).collect();
            let scores = self.model.score(&requests)?;
            for (((ask, request), scored), sheet) in
                asks.iter().zip(requests).zip(scores).zip(&mut sheets)
            {
                if !scored.logprobs.iter().all(|score| score.is_finite()) {
                    return Err(sim_llm::Error::Backend(
                        "it gave an option no finite score".into(),
                    )
                    .into());
                }
                self.tokens += scored.tokens as u64;
                sheet.logprobs.push(scored.logprobs.clone());
                self.answers.push(ScreenAnswer {
                    part,
                    item: ask.item.clone(),
                    agent: portrait.agent,
                    prompt: self.model.render(&request.prompt),
                    options: ask.options.clone(),
                    logprobs: scored.logprobs,
                });
            }
            self.watcher.ticked(done);
            if self.watcher.stopping() {
                return Err(Error::Interrupted);
            }
        }
        Ok(sheets)
    }

    /// Whether everyone gets the same prompts.
    pub(super) fn are_alike(&self) -> bool {
        let inquirer = InquiryPrompter {
            catalog: self.society.catalog,
            people: self.society,
            chat: self.chat,
        };
        let first = inquirer.choice(&self.portraits[0]).prompt;
        self.portraits.iter().all(|it| inquirer.choice(it).prompt == first)
    }

    /// As the world's mind would answer, if the `panel` were its panel.
    pub(super) fn answered(&self, sheet: &ItemScores, panel: &[&ItemScores]) -> ProbsByPersona {
        sheet.against(if self.calibrate { panel } else { &[] })
    }

    fn worded(
        &self,
        portrait: &Inquiry,
        BatteryItem { aside, ask, lead, options, is_listed, .. }: &BatteryItem,
    ) -> Inquiry {
        let (mut inquiry, plain) =
            (portrait.clone(), |text| Template(vec![TemplatePiece::Text(text)]));
        let menu = if *is_listed {
            format!("Answer with just one of: {}.", options.join(", "))
        } else {
            String::new()
        };
        inquiry.kind.ask =
            plain(if self.chat { format!("{aside} {ask}") } else { format!("{ask} {menu}") });
        inquiry.kind.lead = plain(format!("{aside} {lead}"));
        let option =
            |text: &String| OptionKind { name: text.clone(), text: text.clone(), base: 1.0 };
        inquiry.kind.options = options.iter().map(option).collect();
        inquiry
    }
}

fn aged(catalog: &Catalog, persona: &Persona, age: Option<f64>) -> SinglePersona {
    let mut persona = persona.clone();
    if let Some((at, age)) = super::number(catalog, "age").zip(age) {
        persona.attributes[at] = age;
    }
    SinglePersona(persona)
}
