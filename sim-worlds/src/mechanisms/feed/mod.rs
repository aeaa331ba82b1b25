//! `[feed]`: a social platform. Those who are online read a few posts, and may write one. Following
//! is a tie, and a post with its comments is a conversation.

pub(crate) mod metrics;
mod ranking;

use rand::RngExt;
use sim_core::{
    AgentId, Board, BoardMember, Change, ConversationId, Event, EventKindId, Impression, Mechanism,
    Outcome, Post, RngDomain, Tick, TickError,
};

use self::metrics::{EXPOSURES, FeedMetrics};
use self::ranking::{FeedItem, FeedItems, FeedRanking, OF_A_POST, with_facts};
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{FeedAction, FeedConfig, OptionKeys, QuestionKeys, Spanned};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, gather};

const PURPOSE: RngDomain = RngDomain::new("feed");
/// How many of an account's latest posts and reposts its followers can be shown.
const SHARED: usize = 8;

pub(crate) fn declare(c: &mut Compiler<'_>, file: &FeedConfig) {
    metrics::declare(c, file);
    ranking::declare(c, file);
}

pub(crate) struct Feed {
    online: Expr,
    hours: Vec<f64>,
    lifetime: u32,
    ranking: FeedRanking,
    carries: Vec<Expr>,
    removes: Option<Expr>,
    /// Each with what its options do.
    read: (QuestionBuilder, Vec<Option<FeedAction>>),
    write: (QuestionBuilder, Vec<Option<FeedAction>>),
    removed: EventKindId,
    cascade: EventKindId,
    figures: FeedMetrics,
}

fn question<'a>(
    c: &mut Compiler<'_>,
    file: &QuestionKeys<'_>,
    does: impl Iterator<Item = &'a Option<Spanned<FeedAction>>>,
    role: QuestionRole,
) -> (QuestionBuilder, Vec<Option<FeedAction>>) {
    let writes = role == QuestionRole::Write;
    let act = |(option, does): (&OptionKeys<'_>, &Option<Spanned<FeedAction>>)| {
        let act = does.as_ref().map(|it| *it.get_ref());
        if let Some(does) = does {
            let message = "\"post\" belongs in `write`, and all else in `read`";
            c.diagnostics.require((act == Some(FeedAction::Post)) == writes, does.span(), message);
        }
        if let Some(direction) = option.direction {
            let has_words = matches!(act, Some(FeedAction::Post | FeedAction::Comment));
            c.diagnostics.require(
                has_words,
                direction.span(),
                "only a post or a comment has words",
            );
        }
        act
    };
    let acts: Vec<_> = file.options.values().zip(does).map(act).collect();
    let can_post = !writes || acts.contains(&Some(FeedAction::Post));
    c.diagnostics.require(can_post, file.options_span.clone(), "an option needs `does = \"post\"`");
    (QuestionBuilder::step(c, file, if writes { "write" } else { "read" }, role), acts)
}

/// Has the event that starts `changes` name its post.
fn name_post(changes: &mut [Change], post: Option<ConversationId>) {
    if let [Change::Event(event), ..] = changes {
        event.amount = post.map(|post| post.0 as f64);
    }
}

fn share(member: &mut BoardMember, post: u64, tick: u32) {
    member.shared.drain(..member.shared.len().saturating_sub(SHARED - 1));
    member.shared.push((post, tick));
}

impl Feed {
    pub(crate) fn compile(c: &mut Compiler<'_>, file: &FeedConfig) -> Self {
        let mut hours = vec![1.0; 24];
        if let Some(given) = &file.hours {
            let message = "this needs 24 numbers, one for each hour from midnight";
            c.diagnostics.require(given.get_ref().len() == 24, given.span(), message);
            hours
                .iter_mut()
                .zip(given.get_ref())
                .for_each(|(own, it)| *own = c.bounded(it, 0.0..=1e3));
        }
        let reads = file.read.options.get_ref().values().map(|option| &option.does);
        let writes = file.write.options.get_ref().values().map(|option| &option.does);
        let alone = ExprContext::STATE | ExprContext::DICE;
        Self {
            online: c.number(&file.online, ExprContext::STATE),
            hours,
            lifetime: c.count_or(&file.lifetime, 24, 1..=1000),
            ranking: FeedRanking::compile(c, file),
            carries: file
                .carries
                .values()
                .take(MAX_ENTRIES)
                .map(|it| c.number(it, alone))
                .collect(),
            removes: file.removes_when.as_ref().map(|code| c.condition(code, OF_A_POST)),
            read: question(c, &file.read.keys(), reads, QuestionRole::Read),
            write: question(c, &file.write.keys(), writes, QuestionRole::Write),
            removed: c.event_kind("post_removed"),
            cascade: c.event_kind("cascade"),
            figures: FeedMetrics::compile(c, file),
        }
    }

    /// Takes the old posts off the board, and logs the size that each one's cascade came to.
    fn retire(&self, tick: &mut Tick<'_>) -> Vec<Post> {
        let (now, everyone) = (tick.now(), tick.society().view().everyone().len());
        let board = tick.board();
        board.members.resize_with(everyone, BoardMember::default);
        board.adoption.resize(EXPOSURES, (0, 0));
        let count = board.posts.partition_point(|post| now - post.tick > self.lifetime);
        let retired: Vec<Post> = board.posts.drain(..count).collect();
        board.retired += count as u64;
        tick.apply(retired.iter().map(|post| {
            let amount = Some(f64::from(post.reposts) + 1.0);
            Change::Event(Event { amount, ..Event::of(self.cascade, post.author) })
        }));
        retired
    }

    fn moderate(&self, tick: &mut Tick<'_>, removes: &Expr) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, PURPOSE.and("removes"));
        let posts = &moment.society.registry.board.posts;
        let removed = gather(posts.len(), |at, out| {
            // An author has at most one post of any tick.
            let (post, moment) = (&posts[at], moment.round(posts[at].tick));
            let facts = self.ranking.facts(post, FeedItem::default());
            if !post.is_removed
                && removes.holds(&mut with_facts(moment.scope(post.author), &facts))?
            {
                let amount = Some(post.id.0 as f64);
                out.push((at, Event { amount, ..Event::of(self.removed, post.author) }));
            }
            Ok(())
        })?;
        let (places, events): (Vec<usize>, Vec<Event>) = removed.into_iter().unzip();
        places.into_iter().for_each(|at| tick.board().posts[at].is_removed = true);
        tick.apply(events.into_iter().map(Change::Event));
        Ok(())
    }

    fn online(&self, tick: &Tick<'_>) -> Result<Vec<AgentId>, EvalError> {
        let moment = EvalContext::of(tick, PURPOSE.and("online"));
        let hour = self.hours[(self.ranking.time(tick.now()) / 3600 % 24) as usize];
        let online = moment.for_everyone(|scope, out| {
            let chance = hour * self.online.weight(scope)?;
            out.extend((moment.stream(scope.me).random::<f64>() < chance).then_some(scope.me));
            Ok(())
        })?;
        Ok(online.joined())
    }

    /// Shows each reader the post at this `place` in their feed. One who ends their reading has the
    /// rest of it taken away.
    fn read(
        &self,
        tick: &mut Tick<'_>,
        place: u32,
        feeds: &mut [(AgentId, FeedItems)],
    ) -> Result<(), TickError> {
        let (asker, acts) = &self.read;
        let moment = EvalContext::of(tick, asker.purpose.and("when")).round(place);
        let asked = gather(feeds.len(), |index, out| {
            let (agent, items) = &feeds[index];
            let Some(&item) = items.get(place as usize) else { return Ok(()) };
            let post = post(&moment.society.registry.board, item);
            let facts = self.ranking.facts(post, item);
            let scope = &mut with_facts(moment.scope(*agent).with(post.author), &facts);
            if asker.when.holds(scope)? {
                let (mut question, words) = (asker.question(scope)?, post.words.iter().flatten());
                question.situations[0].words =
                    words.clone().next().map(|_| words.cloned().collect());
                out.push(((index, item), question));
            }
            Ok(())
        })?;
        let (shown, questions): (Vec<(usize, FeedItem)>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(asker.view.id, place, questions)?;
        let mut comments = std::collections::BTreeMap::new();
        let turn = |(outcome, &(_, item)): (&Outcome, &(usize, FeedItem))| {
            (acts[outcome.option] == Some(FeedAction::Comment)).then(|| {
                let post = post(&tick.society().view().registry.board, item);
                let count = comments.entry(item.post).or_insert(post.comments);
                *count += 1;
                ConversationTurn { conversation: post.id, number: *count, left: 0 }
            })
        };
        let turns: Vec<_> = outcomes.iter().zip(&shown).map(turn).collect();
        let lines = asker.say(tick, place, &outcomes, &turns)?;

        let moment = EvalContext::of(tick, asker.purpose).round(place);
        let changes = gather(outcomes.len(), |at, out| {
            let (post, start) = (post(&moment.society.registry.board, shown[at].1), out.len());
            let facts = self.ranking.facts(post, shown[at].1);
            let scope = &mut with_facts(moment.scope_of(&outcomes[at]), &facts);
            asker.changes(scope, &outcomes[at], lines[at].as_ref(), out)?;
            name_post(&mut out[start..], Some(post.id));
            Ok(())
        })?;
        let (changes, now) = (moment.fairly(asker.is_contested(), changes), tick.now());
        tick.apply(changes);
        for ((outcome, (index, item)), line) in outcomes.iter().zip(shown).zip(lines) {
            react(tick.board(), (outcome.agent, now), item, acts[outcome.option], line);
            if asker.ends(outcome) {
                feeds[index].1.clear();
            }
        }
        Ok(())
    }

    fn write(&self, tick: &mut Tick<'_>, online: &[AgentId]) -> Result<(), TickError> {
        let (asker, acts) = &self.write;
        let questions =
            EvalContext::of(tick, asker.purpose.and("when")).for_each(online, |scope, out| {
                if asker.when.holds(scope)? {
                    out.push(asker.question(scope)?);
                }
                Ok(())
            })?;
        let outcomes = tick.choose(asker.view.id, 0, questions.joined())?;
        let turn = |outcome: &Outcome| {
            acts[outcome.option].map(|_| ConversationTurn {
                conversation: tick.new_conversation(),
                number: 0,
                left: 0,
            })
        };
        let turns: Vec<_> = outcomes.iter().map(turn).collect();
        let lines = asker.say(tick, 0, &outcomes, &turns)?;

        let moment = EvalContext::of(tick, PURPOSE.and("carries"));
        let posts = gather(outcomes.len(), |at, out| {
            let Some(ConversationTurn { conversation: id, .. }) = turns[at] else { return Ok(()) };
            let Outcome { agent: author, option, .. } = outcomes[at];
            let scope = &mut moment.scope(author);
            let carried = self.carries.iter().map(|it| it.value(scope));
            let values =
                [Ok(option as f64 + 1.0)].into_iter().chain(carried).collect::<Result<_, _>>()?;
            let words = [lines[at].clone().map(|line| (author, line)), None];
            out.push(Post { id, author, tick: moment.tick, values, words, ..Post::default() });
            Ok(())
        })?;
        let moment = EvalContext::of(tick, asker.purpose);
        let changes = gather(outcomes.len(), |at, out| {
            let (scope, start) = (&mut moment.scope_of(&outcomes[at]), out.len());
            asker.changes(scope, &outcomes[at], lines[at].as_ref(), out)?;
            name_post(&mut out[start..], turns[at].map(|turn| turn.conversation));
            Ok(())
        })?;
        let changes = moment.fairly(asker.is_contested(), changes);
        // Of equals the newest is shown first, so their order must owe nothing to their authors' ids.
        let (mut posts, lots) = (posts.joined(), EvalContext::of(tick, PURPOSE.and("order")));
        posts.sort_by_cached_key(|post| lots.stream(post.author).random::<u64>());
        tick.apply(changes);
        let board = tick.board();
        for post in posts {
            let number = board.retired + board.posts.len() as u64;
            share(&mut board.members[post.author.index()], number, post.tick);
            board.posts.push_back(post);
        }
        Ok(())
    }
}

/// No post leaves between the making of a feed and its reading.
fn post(board: &Board, item: FeedItem) -> &Post {
    &board.posts[(item.post - board.retired) as usize]
}

fn react(
    board: &mut Board,
    (agent, tick): (AgentId, u32),
    item: FeedItem,
    act: Option<FeedAction>,
    line: Option<std::sync::Arc<str>>,
) {
    let post = &mut board.posts[(item.post - board.retired) as usize];
    let member = &mut board.members[agent.index()];
    match act {
        Some(FeedAction::Like) => post.likes += 1,
        Some(FeedAction::Dislike) => post.dislikes += 1,
        Some(FeedAction::Comment) => {
            post.comments += 1;
            post.words[1] = line.map(|line| (agent, line)).or(post.words[1].take());
        }
        Some(FeedAction::Repost) => {
            post.reposts += 1;
            share(member, item.post, tick);
        }
        Some(FeedAction::Post) | None => {}
    }
    let counts = &mut board.adoption[usize::from(item.exposures).min(EXPOSURES) - 1];
    *counts = (counts.0 + u64::from(act == Some(FeedAction::Repost)), counts.1 + 1);
    member.shown.retain(|it| it.post >= board.retired && it.post != item.post);
    let showing =
        Impression { post: item.post, tick, times: item.exposures, has_acted: act.is_some() };
    member.shown.insert(member.shown.partition_point(|it| it.post < item.post), showing);
}

impl Mechanism for Feed {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.figures.count(tick, &self.ranking.follows)?;
        self.figures.log(tick, 0, &[]);
        Ok(())
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let retired = self.retire(tick);
        self.removes.as_ref().map_or(Ok(()), |removes| self.moderate(tick, removes))?;
        let (online, moment) = (self.online(tick)?, EvalContext::of(tick, PURPOSE.and("rank")));
        let hottest = self.ranking.hottest(&moment.society.registry.board);
        let feeds = gather(online.len(), |at, out| {
            self.ranking
                .feed(&moment, &hottest, online[at])
                .map(|items| out.push((online[at], items)))
        })?;
        let mut feeds = feeds.joined();
        for place in 0..self.ranking.length as u32 {
            self.read(tick, place, &mut feeds)?;
        }
        self.write(tick, &online)?;
        self.figures.count(tick, &self.ranking.follows)?;
        self.figures.log(tick, online.len(), &retired);
        Ok(())
    }
}
