//! The state of a social platform: its live posts, and what each agent has shared and been shown.
//! Old posts are retired, so none of it grows with the length of a run.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::ids::{AgentId, ConversationId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Board {
    /// The live posts, oldest first. A post's *number* is the count of all the posts before it.
    pub posts: VecDeque<Post>,
    /// The number of posts that have been retired.
    pub retired: u64,
    /// Each agent's history on the platform, indexed by id.
    pub members: Vec<BoardMember>,
    /// The number of reposts and the number of showings, for the first time that a post is shown to
    /// someone, the second time, and so on.
    pub adoption: Vec<(u64, u64)>,
}

impl Board {
    /// Returns the post with this number, unless it has been retired or removed.
    #[inline]
    pub fn post(&self, number: u64) -> Option<&Post> {
        let post = self.posts.get(number.checked_sub(self.retired)? as usize)?;
        (!post.is_removed).then_some(post)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    /// The id of the conversation that the post and its comments make up.
    pub id: ConversationId,
    pub author: AgentId,
    pub tick: u32,
    /// The values that the world has the post carry, such as a stance.
    pub values: Vec<f64>,
    /// The post's own words and its latest comment's, each with its author, if a model voiced them.
    pub words: [Option<(AgentId, Arc<str>)>; 2],
    pub likes: u32,
    pub dislikes: u32,
    pub comments: u32,
    pub reposts: u32,
    pub is_removed: bool,
}

/// What one agent has shared and been shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoardMember {
    /// The numbers of the agent's latest posts and reposts, each with the tick of sharing, oldest
    /// first.
    pub shared: Vec<(u64, u32)>,
    /// The posts that the agent has been shown, sorted by number.
    pub shown: Vec<Impression>,
}

/// The record of one post being shown to one agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Impression {
    pub post: u64,
    /// The tick of the latest showing.
    pub tick: u32,
    pub times: u16,
    /// Whether the agent did more than pass the post over.
    pub has_acted: bool,
}
