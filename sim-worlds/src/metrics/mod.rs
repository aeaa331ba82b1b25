//! Measures a society: its rewards, its metrics and the life reward.

pub(crate) mod life_reward;
pub(crate) mod measures;
pub(crate) mod standing;
