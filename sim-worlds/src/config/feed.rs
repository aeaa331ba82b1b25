//! The keys of `[feed]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FeedConfig {
    /// The length of a tick in seconds, which sets the hour of the day and `post.hot` [3600].
    pub(crate) seconds: Option<Count>,
    /// The chance that an agent comes online in a tick.
    pub(crate) online: Code,
    /// These 24 factors multiply `online`, one in each hour from midnight.
    pub(crate) hours: Option<Spanned<Vec<Number>>>,
    /// The number of ticks for which a post can be shown [24].
    pub(crate) lifetime: Option<Count>,
    /// An agent follows the ties for which this holds [all].
    pub(crate) follows_when: Option<Code>,
    /// The number of the platform's hottest posts that are candidates for every feed [0].
    pub(crate) hottest: Option<Count>,
    /// The number of posts that are drawn at random as candidates for each feed [0].
    pub(crate) random: Option<Count>,
    /// A candidate post may be shown if this holds, with its author as `other` [all].
    pub(crate) shows_when: Option<Code>,
    /// Posts with a higher value come first. Among equal values, the newest comes first.
    pub(crate) rank: Code,
    /// The number of posts in a feed [3].
    pub(crate) length: Option<Count>,
    /// A post takes these values from its author, and expressions read them as `post.NAME`.
    #[serde(default)]
    pub(crate) carries: Named<Code>,
    /// Moderators remove a post if this holds. It is tested in each tick, with the author as the
    /// agent.
    pub(crate) removes_when: Option<Code>,
    /// The stats `followers` and `core` are updated once in this many ticks [24].
    pub(crate) count_every: Option<Count>,
    /// An agent is asked this about each post in its feed.
    pub(crate) read: ReadConfig,
    /// Each agent who is online is asked this after reading.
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
        /// The action that the option takes on the platform.
        pub(crate) does: Option<Spanned<FeedAction>>,
    }
}

question_config! {
    /// The question of whether to write a post.
    struct WriteConfig of WriteOptionConfig with [name, when, scene] {}
}

option_config! {
    struct WriteOptionConfig with [base, when, direction] {
        /// The action that the option takes on the platform.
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
