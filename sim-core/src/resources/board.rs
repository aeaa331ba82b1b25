//! What a social platform holds: its live posts, and what each agent has shared and been shown.
//! Posts leave when they are old, so none of it grows with the length of a run.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::ids::{AgentId, ConversationId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Board {
    /// Oldest first. A post's *number* counts all that came before it.
    pub posts: VecDeque<Post>,
    /// How many have left.
    pub retired: u64,
    /// By agent.
    pub members: Vec<BoardMember>,
    /// For a first showing to someone, a second and so on: the reposts, and the showings.
    pub adoption: Vec<(u64, u64)>,
}

impl Board {
    /// Nothing, once it has left or been removed.
    #[inline]
    pub fn post(&self, number: u64) -> Option<&Post> {
        let post = self.posts.get(number.checked_sub(self.retired)? as usize)?;
        (!post.is_removed).then_some(post)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    /// A post and its comments are one conversation.
    pub id: ConversationId,
    pub author: AgentId,
    pub tick: u32,
    /// What the world has it carry, such as a stance.
    pub values: Vec<f64>,
    /// Its own words and the latest comment's, as far as a model voiced them.
    pub words: [Option<(AgentId, Arc<str>)>; 2],
    pub likes: u32,
    pub dislikes: u32,
    pub comments: u32,
    pub reposts: u32,
    pub is_removed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoardMember {
    /// The numbers of its latest posts and reposts, each with the tick of sharing, oldest first.
    pub shared: Vec<(u64, u32)>,
    /// By number.
    pub shown: Vec<Impression>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Impression {
    pub post: u64,
    /// Of the latest.
    pub tick: u32,
    pub times: u16,
    /// Whether it did more than pass the post over.
    pub has_acted: bool,
}
