//! The settings of a mind that uses a language model.

use sim_core::AgentId;

use crate::budget::Budget;

#[derive(Clone, Debug)]
pub struct ModelMindSettings {
    pub seed: u64,
    /// With a budget the mind is `hybrid`. Without one the model answers everything.
    pub budget: Option<Budget>,
    /// Agents that the model answers for ahead of any audit.
    pub focal: Vec<AgentId>,
    /// Ask in plain chat form, rather than begin the answer for the model.
    pub chat: bool,
    pub calibrate: bool,
    /// The cases in each question's reference panel.
    pub panel: usize,
    /// Speech's share of the allowance. At 0 nothing is voiced, even without a budget.
    pub speech: f64,
    /// The student learns from no live question, so audits only measure.
    pub frozen: bool,
}
