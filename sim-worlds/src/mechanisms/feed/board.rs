//! The state of a social platform: its live posts, and what each agent has shared and been shown.
//! Old posts are retired, so none of it grows with the length of a run.

use std::collections::VecDeque;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use sim_core::{AgentComponent, AgentId, ConversationId, Saved};

#[derive(Resource, Default)]
pub(super) struct Board {
    /// The live posts, oldest first. A post's *number* is the count of all the posts before it.
    pub(super) posts: VecDeque<Post>,
    /// The number of posts that have been retired.
    pub(super) retired: u64,
    /// The number of reposts and the number of showings, for the first time that a post is shown to
    /// someone, the second time, and so on.
    pub(super) adoption: Vec<(u64, u64)>,
}

impl Board {
    /// Returns the post with this number, unless it has been retired or removed.
    #[inline]
    pub(super) fn post(&self, number: u64) -> Option<&Post> {
        let post = self.posts.get(number.checked_sub(self.retired)? as usize)?;
        (!post.is_removed).then_some(post)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Post {
    /// The id of the conversation that the post and its comments make up.
    pub(super) id: ConversationId,
    pub(super) author: AgentId,
    pub(super) tick: u32,
    /// The values that the world has the post carry, such as a stance.
    pub(super) values: Vec<f64>,
    /// The post's own words and its latest comment's, each with its author, if a model voiced them.
    pub(super) words: [Option<(AgentId, Arc<str>)>; 2],
    pub(super) likes: u32,
    pub(super) dislikes: u32,
    pub(super) comments: u32,
    pub(super) reposts: u32,
    pub(super) is_removed: bool,
}

/// What one agent has shared and been shown.
#[derive(Component, Default, PartialEq)]
pub(super) struct BoardMember {
    /// The numbers of the agent's latest posts and reposts, each with the tick of sharing, oldest
    /// first.
    pub(super) shared: Vec<(u64, u32)>,
    /// The posts that the agent has been shown, sorted by number.
    pub(super) shown: Vec<Impression>,
}

/// The record of one post being shown to one agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Impression {
    pub(super) post: u64,
    /// The tick of the latest showing.
    pub(super) tick: u32,
    pub(super) times: u16,
    /// Whether the agent did more than pass the post over.
    pub(super) has_acted: bool,
}

/// A post's id, author, tick, values and words, its four counts, and whether it is removed.
type StoredPost = (u64, u32, u32, Vec<f64>, [Option<(u32, Arc<str>)>; 2], [u32; 4], bool);

impl Saved for Board {
    const SECTION: &str = "feed";
    type Stored = (Vec<StoredPost>, u64, Vec<(u64, u64)>);

    fn store(&self) -> Self::Stored {
        let stored = |post: &Post| {
            let words = post.words.clone().map(|line| line.map(|(writer, text)| (writer.0, text)));
            let counts = [post.likes, post.dislikes, post.comments, post.reposts];
            (
                post.id.0,
                post.author.0,
                post.tick,
                post.values.clone(),
                words,
                counts,
                post.is_removed,
            )
        };
        (self.posts.iter().map(stored).collect(), self.retired, self.adoption.clone())
    }

    fn load((posts, retired, adoption): Self::Stored) -> Self {
        let live = |(id, author, tick, values, words, counts, is_removed): StoredPost| {
            let words = words.map(|line| line.map(|(writer, text)| (AgentId(writer), text)));
            let [likes, dislikes, comments, reposts] = counts;
            Post {
                id: ConversationId(id),
                author: AgentId(author),
                tick,
                values,
                words,
                likes,
                dislikes,
                comments,
                reposts,
                is_removed,
            }
        };
        Self { posts: posts.into_iter().map(live).collect(), retired, adoption }
    }
}

impl AgentComponent for BoardMember {}

impl Saved for BoardMember {
    const SECTION: &str = "feed_members";
    type Stored = (Vec<(u64, u32)>, Vec<(u64, u32, u16, bool)>);

    fn store(&self) -> Self::Stored {
        let stored = |&Impression { post, tick, times, has_acted }| (post, tick, times, has_acted);
        (self.shared.clone(), self.shown.iter().map(stored).collect())
    }

    fn load((shared, shown): Self::Stored) -> Self {
        let live = |(post, tick, times, has_acted)| Impression { post, tick, times, has_acted };
        Self { shared, shown: shown.into_iter().map(live).collect() }
    }
}
