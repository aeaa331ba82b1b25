//! The keys of `[fits]`, in a world or a questionnaire.

use schemars::JsonSchema;
use serde::Deserialize;

use super::minds::PromptForm;
use super::values::{Code, Named, Number, Spanned, Text};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FitConfig {
    /// The fit answers for an agent if this holds when it is asked [everyone].
    pub(crate) when: Option<Code>,
    /// The language model that the fit was made with. No other has a part in it.
    pub(crate) model: Option<Text>,
    /// The form of prompt that this model was asked in [continuation].
    pub(crate) form: Option<PromptForm>,
    /// This model's log-probabilities are multiplied by this, and added to the logits [0].
    pub(crate) scale: Option<Number>,
    /// An option's logit is the sum of each term's value times its coefficient.
    pub(crate) terms: Spanned<Vec<FitTermConfig>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FitTermConfig {
    /// A number or a condition. The term with the value 1 sets the levels.
    pub(crate) value: Code,
    /// Each option's coefficient [0].
    #[serde(default)]
    pub(crate) logits: Named<Number>,
    /// Each option's coefficient where the model's scores count too [as `logits`].
    pub(crate) with_model: Option<Named<Number>>,
}
