//! Picks and ranks the posts that an agent is shown. The number of candidates is bounded, so a feed
//! costs the same however long the run has gone on.

use rand::RngExt;
use sim_core::{AgentId, SlotOwner};
use smallvec::SmallVec;

use super::board::{Board, BoardMember, Post};
use crate::compile::Compiler;
use crate::config::FeedConfig;
use crate::expr::{EvalError, Expr, ExprContext, ExprType, Scope, or_none};
use crate::runtime::EvalContext;

/// The properties of a post that expressions read as `post.NAME`. In [`PostFacts`] they are
/// followed by the post's `kind` and the values that it carries.
const FACTS: [&str; 9] = [
    "tick",
    "shared_at",
    "likes",
    "dislikes",
    "comments",
    "reposts",
    "hot",
    "sharers",
    "exposures",
];
/// The context of an expression about a post.
pub(super) const POST_CONTEXT: ExprContext =
    ExprContext::STATE.and(ExprContext::POST).and(ExprContext::RANDOM);

/// Declares the `post.NAME` names.
pub(super) fn declare(compiler: &mut Compiler<'_>, config: &FeedConfig) {
    for (index, name) in FACTS.into_iter().enumerate() {
        compiler.names.add_local(
            &format!("post.{name}"),
            index,
            ExprType::Number,
            ExprContext::POST,
        );
    }
    compiler.names.add_local(
        "post.kind",
        FACTS.len(),
        or_none(&config.write.keys().option_names()),
        ExprContext::POST,
    );
    for ((name, _), index) in compiler.entries(&config.carries).into_iter().zip(FACTS.len() + 1..) {
        let is_free = compiler.names.add_local(
            &format!("post.{name}"),
            index,
            ExprType::Number,
            ExprContext::POST,
        );
        compiler.diagnostics.require(is_free, name.span(), format!("`post.{name}` is taken"));
        compiler
            .catalog
            .layouts
            .entry("values that posts carry")
            .or_default()
            .push(name.to_string());
    }
}

/// A post, as one reader sees it.
#[derive(Clone, Copy, Default)]
pub(super) struct FeedItem {
    /// The post's number on the board.
    pub(super) post: u64,
    /// The number of agents whom the reader follows that have posted or reposted it.
    sharers: u16,
    /// The latest tick at which one of those agents shared it.
    shared_at: u32,
    /// The number of times that the reader has been shown it, including this time.
    pub(super) exposures: u16,
}

pub(super) type FeedItems = SmallVec<[FeedItem; 4]>;
pub(super) type PostFacts = SmallVec<[f64; 16]>;

pub(super) struct FeedRanking {
    pub(super) seconds: u32,
    pub(super) follows: Expr,
    hottest: usize,
    random: u32,
    shows: Expr,
    rank: Expr,
    pub(super) length: usize,
}

/// Returns a post's score by Reddit's "hot" formula. `seconds` is the time of posting.
fn hot(post: &Post, seconds: f64) -> f64 {
    let score = f64::from(post.likes) - f64::from(post.dislikes);
    libm::log10(score.abs().max(1.0)).copysign(score) + seconds / 45_000.0
}

/// Makes a post's properties available to the expressions that are evaluated in `scope`.
pub(super) fn with_facts<'a>(mut scope: Scope<'a>, facts: &'a PostFacts) -> Scope<'a> {
    scope.local = facts;
    scope
}

impl FeedRanking {
    pub(super) fn compile(compiler: &mut Compiler<'_>, config: &FeedConfig) -> Self {
        Self {
            seconds: compiler.count_or(&config.seconds, 3600, 1..=31_622_400),
            follows: compiler
                .condition_or_true(&config.follows_when, ExprContext::STATE | ExprContext::OTHER),
            hottest: compiler.count_or(&config.hottest, 0, 0..=256) as usize,
            random: compiler.count_or(&config.random, 0, 0..=256),
            shows: compiler
                .condition_or_true(&config.shows_when, POST_CONTEXT | ExprContext::OTHER),
            rank: compiler.number(&config.rank, POST_CONTEXT | ExprContext::OTHER),
            length: compiler.count_or(&config.length, 3, 1..=32) as usize,
        }
    }

    /// Returns the time, in seconds, at which a tick starts.
    pub(super) fn time(&self, tick: u32) -> u64 {
        u64::from(tick.saturating_sub(1)) * u64::from(self.seconds)
    }

    fn hot(&self, post: &Post) -> f64 {
        hot(post, self.time(post.tick) as f64)
    }

    /// Returns the values of the `post.NAME` names, in the order of their declaration.
    pub(super) fn facts(&self, post: &Post, item: FeedItem) -> PostFacts {
        let Post { tick, likes, dislikes, comments, reposts, .. } = *post;
        let counts = [tick, item.shared_at.max(tick), likes, dislikes, comments, reposts];
        let mut facts = PostFacts::from_slice(&counts.map(f64::from));
        facts.extend([self.hot(post), item.sharers.into(), item.exposures.into()]);
        facts.extend_from_slice(&post.values);
        facts
    }

    /// Returns the numbers of the whole platform's hottest posts.
    pub(super) fn hottest(&self, board: &Board) -> Vec<u64> {
        let live = board.posts.iter().zip(board.retired..).filter(|(post, _)| !post.is_removed);
        let mut posts: Vec<_> = live.map(|(post, number)| (self.hot(post), number)).collect();
        if self.hottest < posts.len() {
            posts.select_nth_unstable_by(self.hottest, |(a, a_number), (b, b_number)| {
                b.total_cmp(a).then(b_number.cmp(a_number))
            });
        }
        posts.iter().take(self.hottest).map(|&(_, number)| number).collect()
    }

    /// Returns an agent's feed, with the highest rank first.
    pub(super) fn feed(
        &self,
        context: &EvalContext<'_>,
        hottest: &[u64],
        agent: AgentId,
    ) -> Result<FeedItems, EvalError> {
        let society = &context.society;
        let board = society.resource::<Board>();
        let members = society.agents::<BoardMember>();
        // Each candidate has the tick at which a followed agent shared it, or else 0.
        let mut candidates: SmallVec<[(u64, u32); 64]> =
            hottest.iter().map(|&number| (number, 0)).collect();
        if self.random > 0 && !board.posts.is_empty() {
            let stream = &mut context.round(u32::MAX).stream(agent);
            let count = board.posts.len() as u64;
            candidates.extend(
                (0..self.random).map(|_| (board.retired + stream.random_range(0..count), 0)),
            );
        }
        let scope = &mut context.batch::<16>();
        let ties = &mut society.network.others(agent).iter().map(|&other| (agent, Some(other)));
        while scope.load(ties) {
            for lane in self.follows.holds_in(scope, scope.lanes)?.iter() {
                let shared = &members.get(scope.people(SlotOwner::Other)[lane]).shared;
                candidates
                    .extend(shared.iter().copied().filter(|&(number, _)| number >= board.retired));
            }
        }
        candidates.sort_unstable();
        let shown = &members.get(agent).shown;
        let mut ranked = SmallVec::<[_; 64]>::new();
        for (shares, index) in candidates.chunk_by(|(a, _), (b, _)| a == b).zip(0..) {
            let (number, shared_at) = shares[shares.len() - 1];
            let last_shown = shown
                .binary_search_by_key(&number, |impression| impression.post)
                .ok()
                .map(|index| shown[index]);
            // A post that the reader passed over comes back only if it has been shared since.
            let is_exhausted = last_shown
                .is_some_and(|impression| impression.has_acted || shared_at < impression.tick);
            let is_showable = |post: &&Post| post.author != agent && !society.is_gone(post.author);
            let Some(post) = board.post(number).filter(|_| !is_exhausted).filter(is_showable)
            else {
                continue;
            };
            let sharers = shares.iter().filter(|&&(_, tick)| tick > 0).count() as u16;
            let exposures = last_shown.map_or(1, |impression| impression.times.saturating_add(1));
            let item = FeedItem { post: number, sharers, shared_at, exposures };
            let facts = self.facts(post, item);
            let context = context.round(index);
            let scope = &mut with_facts(context.scope(agent).with(post.author), &facts);
            if self.shows.holds(scope)? {
                ranked.push((self.rank.value(scope)? + 0.0, item));
            }
        }
        ranked.sort_unstable_by(|(a, a_item), (b, b_item)| {
            b.total_cmp(a).then(b_item.post.cmp(&a_item.post))
        });
        Ok(ranked.iter().take(self.length).map(|&(_, item)| item).collect())
    }
}
