//! Which values are available where an expression is written.

use std::ops::BitOr;

/// What is at hand where an expression is evaluated, or what an expression needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExprContext(u16);

impl ExprContext {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const AGENT: Self = Self(32);
    /// An agent with its stats, picks, ties and memories, and not just its attributes.
    pub(crate) const STATE: Self = Self(1 | Self::AGENT.0);
    pub(crate) const OTHER: Self = Self(2);
    pub(crate) const TALK: Self = Self(4);
    pub(crate) const DICE: Self = Self(8);
    pub(crate) const AMOUNT: Self = Self(16);
    /// These are at hand everywhere.
    pub(crate) const PARAMS: Self = Self(64);
    pub(crate) const POST: Self = Self(128);
    pub(crate) const DEDUCED: Self = Self(256);
    pub(crate) const PICKED: Self = Self(512);

    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn has(self, needs: Self) -> bool {
        self.0 & needs.0 == needs.0
    }

    /// Why something with these `needs` cannot be used here, if it cannot.
    pub(crate) fn lacks(self, needs: Self) -> Option<&'static str> {
        let reasons = [
            (Self::AGENT, "is about one agent, and there is none here"),
            (Self::STATE, "is not known yet when agents are created"),
            (Self::OTHER, "is about another person, and there is none here"),
            (Self::TALK, "is about a conversation, and there is none here"),
            (Self::POST, "is about a post in a feed, and there is none here"),
            (Self::DEDUCED, "is only known in the steps of a game that has a `deduction`"),
            (
                Self::PICKED,
                "is about someone who was picked, so it belongs in the `audience` of a step that has `among`",
            ),
            (Self::DICE, "rolls dice, which cannot be done here"),
            (Self::AMOUNT, "is only known in the effects of something that has an `amount`"),
        ];
        let missing = reasons.into_iter().find(|&(need, _)| needs.has(need) && !self.has(need));
        missing.map(|(_, reason)| reason)
    }
}

impl BitOr for ExprContext {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.and(other)
    }
}
