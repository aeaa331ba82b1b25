//! The keys of the blocks in which things spread: claims by word of mouth, and posts in a feed.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Question;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claim {
    /// The kind of memory that being told leaves, about the teller.
    pub(crate) memory: Text,
    /// How many people it starts with [0].
    pub(crate) seeds: Option<Code>,
    /// The tick at which they have it [1].
    pub(crate) seed_at: Option<Code>,
    /// Those with the highest value are the seeds, and equals draw lots [all are equal].
    pub(crate) seed_by: Option<Code>,
    /// Who, of those with any certainty, goes round their ties [all].
    pub(crate) when: Option<Code>,
    /// The most ties that one of them gets to in a tick [32].
    pub(crate) listeners: Option<Count>,
    /// Asked once about each tie. An option with `ends = true` keeps it back.
    pub(crate) tell: Question,
    /// Asked of the one who is told. An option's `amount` is the share of doubt that it removes.
    pub(crate) hear: Question,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Feed {
    /// The length of a tick, for the hour and the hot rank [3600].
    pub(crate) seconds: Option<Count>,
    /// An agent's chance of coming online in a tick.
    pub(crate) online: Code,
    /// What that is multiplied by in each of the 24 hours, from midnight.
    pub(crate) hours: Option<Spanned<Vec<Number>>>,
    /// The ticks that a post can be shown for [24].
    pub(crate) lifetime: Option<Count>,
    /// Which of an agent's ties it follows [all].
    pub(crate) follows_when: Option<Code>,
    /// How many of the whole platform's hottest posts are candidates for every feed [0].
    pub(crate) hottest: Option<Count>,
    /// How many posts are drawn by lot as candidates for each feed [0].
    pub(crate) random: Option<Count>,
    /// Which candidates may be shown, with the author as `other` [all].
    pub(crate) shows_when: Option<Code>,
    /// The highest come first, and of equals the newest.
    pub(crate) rank: Code,
    /// How many posts a feed has [3].
    pub(crate) length: Option<Count>,
    /// What a post takes from its author, as `post.NAME`.
    #[serde(default)]
    pub(crate) carries: Named<Code>,
    /// Moderation: tested each tick on each post, with its author as the agent.
    pub(crate) removes_when: Option<Code>,
    /// Ticks between counts of `followers` and the `core` [24].
    pub(crate) count_every: Option<Count>,
    /// Asked about each post in a feed.
    pub(crate) read: Question,
    /// Asked of everyone who is online, after reading.
    pub(crate) write: Question,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Act {
    Post,
    Like,
    Dislike,
    Comment,
    Repost,
}
