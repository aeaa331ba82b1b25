//! The settings of a mind that uses a language model.

use sim_core::{AgentId, FitPrior, QuestionKind};

use crate::budget::Budget;
use crate::prompt::order::OptionOrder;

#[derive(Clone, Debug)]
pub struct ModelMindSettings {
    pub seed: u64,
    /// The model's name, as a fit to people's choices records it.
    pub model: String,
    /// The budget. With one the mind is `hybrid`, and without one the model answers everything.
    pub budget: Option<Budget>,
    /// The focal agents, whom the model answers for ahead of any audit.
    pub focal: Vec<AgentId>,
    /// Whether to ask in plain chat form, rather than begin the answer for the model.
    pub chat: bool,
    /// Whether the order of the options is varied. It need be only if the model is shown a list.
    pub varies_order: bool,
    /// Whether to correct the model's scores with the panel's offsets and the options' base rates.
    pub calibrate: bool,
    /// Whether calibration only centres the scores. A run that 0.1.0 began goes on so, since its
    /// levels would otherwise jump.
    pub only_centres: bool,
    /// Whether the model is known to be tuned, so that its base model scores the panels too.
    pub is_adapter: bool,
    /// Whether that model's card says that SFT made it, though not from what data.
    pub has_sft_tag: bool,
    /// Whether SFT trained that model on a world's choices. If this is unset, its scores decide.
    pub is_sft: Option<bool>,
    /// The number of cases in each question's panel. By default a common question has more.
    pub panel: Option<usize>,
    /// The share of the allowance for speech. At 0 nothing is voiced, even without a budget.
    pub speech: f64,
    /// Whether the student is kept from learning from live questions, so that audits only measure.
    pub frozen: bool,
    /// The name of the sentence encoder, if the student uses one.
    pub encoder: Option<String>,
    /// Whether the model reads texts for the student.
    pub readings: bool,
}

impl ModelMindSettings {
    /// Returns whether a fit to people's choices gives all of a question's answers without the model.
    pub fn leaves_to_fit(&self, kind: &QuestionKind) -> bool {
        let answers = |fit: &FitPrior| fit.answers_without(&self.model, self.chat);
        self.calibrate && kind.fit.as_ref().is_some_and(answers)
    }

    /// Returns the seed that the orders of options are drawn with, if they are varied.
    pub(crate) fn order_seed(&self) -> Option<u64> {
        self.varies_order.then_some(self.seed)
    }

    /// Returns `order` if orders are varied, and otherwise the declared one.
    pub(crate) fn order(&self, order: OptionOrder) -> OptionOrder {
        if self.varies_order { order } else { OptionOrder::default() }
    }
}
