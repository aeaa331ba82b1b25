//! What a mind needs to know of a question that has been fitted to people's choices.

/// The part that a language model has in a fit. Its scores were tested on one model, in one form of
/// prompt, and say nothing about any other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FitPrior {
    /// The name of the model that the fit was made with, if it had one.
    pub model: Option<String>,
    /// Whether that model was asked in the chat form.
    pub is_chat: bool,
    /// The factor of that model's log-probabilities.
    pub scale: f64,
    /// Whether the fit has no condition, and so answers for every agent.
    pub is_for_everyone: bool,
}

impl FitPrior {
    /// Returns whether the fit was made with this model, in this form.
    pub fn is_for(&self, model: &str, is_chat: bool) -> bool {
        self.model.as_deref() == Some(model) && self.is_chat == is_chat
    }

    /// Returns whether the fit leaves this model nothing to answer, so that no student is needed.
    pub fn answers_without(&self, model: &str, is_chat: bool) -> bool {
        self.is_for_everyone && self.scale_for(model, is_chat).is_none()
    }

    /// Returns the factor of a model's log-probabilities, or `None` if they have no part in the fit.
    pub fn scale_for(&self, model: &str, is_chat: bool) -> Option<f64> {
        (self.scale > 0.0 && self.is_for(model, is_chat)).then_some(self.scale)
    }
}
