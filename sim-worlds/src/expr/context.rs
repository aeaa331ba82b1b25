//! Describes which values are available where an expression is written.

use std::ops::BitOr;

/// A set of flags for the values that are available to an expression, or that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExprContext(u32);

impl ExprContext {
    pub(crate) const NONE: Self = Self(0);
    /// There is an agent, with its name and attributes.
    pub(crate) const AGENT: Self = Self(32);
    /// There is an agent, with its stats, picks, ties and memories as well as its attributes.
    pub(crate) const STATE: Self = Self(1 | Self::AGENT.0);
    /// There is another person, `other`.
    pub(crate) const OTHER: Self = Self(2);
    /// There is a conversation, with its `turn` and `heard`.
    pub(crate) const CONVERSATION: Self = Self(4);
    /// Random draws are allowed.
    pub(crate) const RANDOM: Self = Self(8);
    /// There is an `amount`.
    pub(crate) const AMOUNT: Self = Self(16);
    /// The expression uses a parameter. Parameters are available everywhere.
    pub(crate) const PARAMS: Self = Self(64);
    /// There is a post in a feed.
    pub(crate) const POST: Self = Self(128);
    /// There are the `deduced` values of a game.
    pub(crate) const DEDUCED: Self = Self(256);
    /// There is a person whom the agent has just picked.
    pub(crate) const PICKED: Self = Self(512);
    /// There is a `place`, such as one that is weighed in a choice.
    pub(crate) const PLACE: Self = Self(1 << 16);

    /// There is an open action, with its verb.
    pub(crate) const ACTION: Self = Self(1 << 17);
    /// The agents exist, but have no stats or ties yet. No expression has this flag.
    pub(crate) const BEFORE_STATS: Self = Self(1024);
    /// The expression reads others' stats or ties, and no agent's own. Only an expression has this
    /// flag, and the next two.
    pub(crate) const OTHERS_STATE: Self = Self(2048);
    /// The expression goes through an agent's ties or family.
    pub(crate) const CIRCLE: Self = Self(4096);
    /// The expression goes through the whole population.
    pub(crate) const POPULATION: Self = Self(8192);
    /// The first ties are being made. No expression has this flag.
    pub(crate) const BEFORE_TIES: Self = Self(16384);
    /// The expression measures the network, or sums up ties or family.
    pub(crate) const NETWORK: Self = Self(32768);

    /// Returns whether agents have no stats or ties yet in a place with this context.
    pub(crate) fn is_before_stats(self) -> bool {
        self.has(Self::BEFORE_STATS) || self.has(Self::AGENT) && !self.has(Self::STATE)
    }

    /// Returns what an aggregate needs because the expression for its members has these needs.
    pub(super) fn passed_outward(self) -> Self {
        let state = if self.has(Self::STATE) { Self::OTHERS_STATE } else { Self::NONE };
        let kept = Self::PARAMS | Self::OTHERS_STATE | Self::POPULATION | Self::NETWORK;
        self.within(kept | Self::PLACE) | state
    }

    /// Returns the flags that both sets have.
    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Returns the union of two sets. Unlike `|`, it can be used in a constant.
    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn has(self, needs: Self) -> bool {
        self.0 & needs.0 == needs.0
    }

    /// Returns the reason why something with these `needs` cannot be used here, or `None` if it
    /// can.
    pub(crate) fn lacks(self, needs: Self) -> Option<&'static str> {
        let reasons = [
            (Self::AGENT, "is about one agent, and there is none here"),
            (Self::STATE, "is not known yet when agents are created"),
            (Self::OTHER, "is about another person, and there is none here"),
            (Self::CONVERSATION, "is about a conversation, and there is none here"),
            (
                Self::PLACE,
                "is about a place that is picked or described, and there is none here; the agent's own is `here`",
            ),
            (Self::POST, "is about a post in a feed, and there is none here"),
            (Self::ACTION, "is only known in the `again` and `accept` of a story with verbs"),
            (Self::DEDUCED, "is only known in the steps of a game that has a `deduction`"),
            (
                Self::PICKED,
                "is about someone who was picked, so it belongs in the `audience` of a step that has `among`",
            ),
            (Self::RANDOM, "makes a random draw, which cannot be done here"),
            (Self::AMOUNT, "is only known in the effects of something that has an `amount`"),
        ];
        let missing = reasons.into_iter().find(|&(need, _)| needs.has(need) && !self.has(need));
        let is_early = needs.has(Self::OTHERS_STATE) && self.is_before_stats();
        missing
            .map(|(_, reason)| reason)
            .or(is_early.then_some("is not known yet when agents are created"))
            .or((needs.has(Self::NETWORK) && self.has(Self::BEFORE_TIES))
                .then_some("is not known yet while the first ties are made"))
    }
}

impl BitOr for ExprContext {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.and(other)
    }
}
