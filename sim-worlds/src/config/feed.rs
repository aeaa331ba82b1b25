//! The keys of `[feed]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FeedConfig {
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
    pub(crate) read: ReadConfig,
    /// Asked of everyone who is online, after reading.
    pub(crate) write: WriteConfig,
}

/// The stats that a feed adds to every agent.
pub(crate) const FEED_STATS: [&str; 2] = ["followers", "core"];

question_config! {
    /// The question of what to do with a post.
    struct ReadConfig of ReadOptionConfig with [name, when, linked, scene] {}
}

option_config! {
    struct ReadOptionConfig with [base, when, ends, direction] {
        /// What it does to the platform.
        pub(crate) does: Option<Spanned<FeedAction>>,
    }
}

question_config! {
    /// The question of whether to write a post.
    struct WriteConfig of WriteOptionConfig with [name, when, scene] {}
}

option_config! {
    struct WriteOptionConfig with [base, when, direction] {
        /// What it does to the platform.
        pub(crate) does: Option<Spanned<FeedAction>>,
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FeedAction {
    Post,
    Like,
    Dislike,
    Comment,
    Repost,
}
