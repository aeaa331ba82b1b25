//! The section for a feed's live posts, and what each agent has shared and been shown.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sim_core::{
    AgentId, Board, BoardMember, ConversationId, Engine, EngineState, Impression, Post,
};

use super::EngineSection;
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FeedSection {
    pub(crate) posts: Vec<StoredPost>,
    pub(crate) retired: u64,
    pub(crate) members: Vec<StoredBoardMember>,
    pub(crate) adoption: Vec<(u64, u64)>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredPost {
    pub(crate) id: u64,
    pub(crate) author: u32,
    pub(crate) tick: u32,
    pub(crate) values: Vec<f64>,
    pub(crate) words: [Option<(u32, Arc<str>)>; 2],
    pub(crate) likes: u32,
    pub(crate) dislikes: u32,
    pub(crate) comments: u32,
    pub(crate) reposts: u32,
    pub(crate) is_removed: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredBoardMember {
    pub(crate) shared: Vec<(u64, u32)>,
    pub(crate) shown: Vec<StoredImpression>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredImpression {
    pub(crate) post: u64,
    pub(crate) tick: u32,
    pub(crate) times: u16,
    pub(crate) has_acted: bool,
}

impl Section for FeedSection {
    const NAME: &str = "feed";
    const VERSION: u32 = 1;
}

impl EngineSection for FeedSection {
    fn save(engine: &Engine) -> Self {
        let board = &engine.society().view().registry.board;
        let impression = |&Impression { post, tick, times, has_acted }| StoredImpression {
            post,
            tick,
            times,
            has_acted,
        };
        let members = board.members.iter().map(|member| StoredBoardMember {
            shared: member.shared.clone(),
            shown: member.shown.iter().map(impression).collect(),
        });
        let posts = board.posts.iter().map(|post| StoredPost {
            id: post.id.0,
            author: post.author.0,
            tick: post.tick,
            values: post.values.clone(),
            words: post.words.clone().map(|line| line.map(|(writer, text)| (writer.0, text))),
            likes: post.likes,
            dislikes: post.dislikes,
            comments: post.comments,
            reposts: post.reposts,
            is_removed: post.is_removed,
        });
        Self {
            posts: posts.collect(),
            retired: board.retired,
            members: members.collect(),
            adoption: board.adoption.clone(),
        }
    }

    fn restore(self, state: &mut EngineState) {
        let impression = |StoredImpression { post, tick, times, has_acted }| Impression {
            post,
            tick,
            times,
            has_acted,
        };
        let members = self.members.into_iter().map(|member| BoardMember {
            shared: member.shared,
            shown: member.shown.into_iter().map(impression).collect(),
        });
        let posts = self.posts.into_iter().map(|post| Post {
            id: ConversationId(post.id),
            author: AgentId(post.author),
            tick: post.tick,
            values: post.values,
            words: post.words.map(|line| line.map(|(writer, text)| (AgentId(writer), text))),
            likes: post.likes,
            dislikes: post.dislikes,
            comments: post.comments,
            reposts: post.reposts,
            is_removed: post.is_removed,
        });
        state.registry.board = Board {
            posts: posts.collect(),
            retired: self.retired,
            members: members.collect(),
            adoption: self.adoption,
        };
    }
}
