//! Which posts an agent is shown. The candidates are a bounded few, so a feed costs the same however
//! long the run has gone on.

use rand::RngExt;
use sim_core::{AgentId, Board, Post};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::FeedConfig;
use crate::expr::{EvalError, Expr, ExprContext, ExprType, Scope, or_none};
use crate::runtime::EvalContext;

/// What expressions know of a post, as `post.NAME`. Its `kind` and what it carries follow.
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
pub(super) const OF_A_POST: ExprContext =
    ExprContext::STATE.and(ExprContext::POST).and(ExprContext::DICE);

pub(super) fn declare(c: &mut Compiler<'_>, file: &FeedConfig) {
    for (at, name) in FACTS.into_iter().enumerate() {
        c.names.add_local(&format!("post.{name}"), at, ExprType::Number, ExprContext::POST);
    }
    c.names.add_local(
        "post.kind",
        FACTS.len(),
        or_none(&file.write.keys().option_names()),
        ExprContext::POST,
    );
    for ((name, _), at) in c.entries(&file.carries).into_iter().zip(FACTS.len() + 1..) {
        let is_free =
            c.names.add_local(&format!("post.{name}"), at, ExprType::Number, ExprContext::POST);
        c.diagnostics.require(is_free, name.span(), format!("`post.{name}` is taken"));
        c.catalog.carried.push(name.to_string());
    }
}

/// A post, as it stands to one reader.
#[derive(Clone, Copy, Default)]
pub(super) struct FeedItem {
    pub(super) post: u64,
    /// How many of those whom the reader follows have posted or reposted it, and the latest tick.
    sharers: u16,
    shared: u32,
    /// How often the reader will have been shown it, with this time.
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

/// Reddit's rank. `seconds` is the time of posting.
fn hot(post: &Post, seconds: f64) -> f64 {
    let score = f64::from(post.likes) - f64::from(post.dislikes);
    libm::log10(score.abs().max(1.0)).copysign(score) + seconds / 45_000.0
}

pub(super) fn with_facts<'a>(mut scope: Scope<'a>, facts: &'a PostFacts) -> Scope<'a> {
    scope.local = facts;
    scope
}

impl FeedRanking {
    pub(super) fn compile(c: &mut Compiler<'_>, file: &FeedConfig) -> Self {
        Self {
            seconds: c.count_or(&file.seconds, 3600, 1..=31_622_400),
            follows: c.when(&file.follows_when, ExprContext::STATE | ExprContext::OTHER),
            hottest: c.count_or(&file.hottest, 0, 0..=256) as usize,
            random: c.count_or(&file.random, 0, 0..=256),
            shows: c.when(&file.shows_when, OF_A_POST | ExprContext::OTHER),
            rank: c.number(&file.rank, OF_A_POST | ExprContext::OTHER),
            length: c.count_or(&file.length, 3, 1..=32) as usize,
        }
    }

    /// The time at which a tick starts.
    pub(super) fn time(&self, tick: u32) -> u64 {
        u64::from(tick.saturating_sub(1)) * u64::from(self.seconds)
    }

    fn hot(&self, post: &Post) -> f64 {
        hot(post, self.time(post.tick) as f64)
    }

    pub(super) fn facts(&self, post: &Post, item: FeedItem) -> PostFacts {
        let Post { tick, likes, dislikes, comments, reposts, .. } = *post;
        let counts = [tick, item.shared.max(tick), likes, dislikes, comments, reposts];
        let mut facts = PostFacts::from_slice(&counts.map(f64::from));
        facts.extend([self.hot(post), item.sharers.into(), item.exposures.into()]);
        facts.extend_from_slice(&post.values);
        facts
    }

    /// The numbers of the whole platform's hottest posts.
    pub(super) fn hottest(&self, board: &Board) -> Vec<u64> {
        let live = board.posts.iter().zip(board.retired..).filter(|it| !it.0.is_removed);
        let mut posts: Vec<_> = live.map(|(post, number)| (self.hot(post), number)).collect();
        if self.hottest < posts.len() {
            posts.select_nth_unstable_by(self.hottest, |a, b| {
                b.0.total_cmp(&a.0).then(b.1.cmp(&a.1))
            });
        }
        posts.iter().take(self.hottest).map(|it| it.1).collect()
    }

    pub(super) fn feed(
        &self,
        moment: &EvalContext<'_>,
        hottest: &[u64],
        agent: AgentId,
    ) -> Result<FeedItems, EvalError> {
        let (society, board) = (&moment.society, &moment.society.registry.board);
        // Each with the tick at which someone who is followed shared it, or else 0.
        let mut candidates: SmallVec<[(u64, u32); 64]> =
            hottest.iter().map(|&it| (it, 0)).collect();
        if self.random > 0 && !board.posts.is_empty() {
            let (stream, count) =
                (&mut moment.round(u32::MAX).stream(agent), board.posts.len() as u64);
            candidates.extend(
                (0..self.random).map(|_| (board.retired + stream.random_range(0..count), 0)),
            );
        }
        for (other, tie) in society.network.ties_of(agent) {
            if self.follows.holds(&mut moment.scope(agent).with_tie(other, Some(tie)))? {
                let shared = &board.members[other.index()].shared;
                candidates.extend(shared.iter().copied().filter(|it| it.0 >= board.retired));
            }
        }
        candidates.sort_unstable();
        let (shown, mut ranked) = (&board.members[agent.index()].shown, SmallVec::<[_; 64]>::new());
        for (same, at) in candidates.chunk_by(|a, b| a.0 == b.0).zip(0..) {
            let (number, shared) = same[same.len() - 1];
            let before = shown.binary_search_by_key(&number, |it| it.post).ok().map(|at| shown[at]);
            // One that was passed over comes back only when it has been shared since.
            let is_spent = before.is_some_and(|it| it.has_acted || shared < it.tick);
            let is_open = |post: &&Post| post.author != agent && !society.life(post.author).is_gone;
            let Some(post) = board.post(number).filter(|_| !is_spent).filter(is_open) else {
                continue;
            };
            let sharers = same.iter().filter(|it| it.1 > 0).count() as u16;
            let exposures = before.map_or(1, |it| it.times.saturating_add(1));
            let item = FeedItem { post: number, sharers, shared, exposures };
            let (facts, moment) = (self.facts(post, item), moment.round(at));
            let scope = &mut with_facts(moment.scope(agent).with(post.author), &facts);
            if self.shows.holds(scope)? {
                ranked.push((self.rank.value(scope)? + 0.0, item));
            }
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.post.cmp(&a.1.post)));
        Ok(ranked.iter().take(self.length).map(|it| it.1).collect())
    }
}
