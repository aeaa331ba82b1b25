//! `[feed]`: on a social platform, the agents who are online read a few posts, and may write one.
//! Following is a tie, and a post with its comments is a conversation.

mod board;
pub(crate) mod metrics;
mod ranking;

use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::system::ResMut;
use rand::RngExt;
use sim_core::{
    AgentId, AgentsMut, Change, Changes, ConversationId, EngineBuilder, Event, EventKindId,
    Outcome, Plugin, RngDomain, Tick, TickError, tick_system,
};

use self::board::{Board, BoardMember, Impression, Post};
use self::metrics::{EXPOSURES, FeedMetrics};
use self::ranking::{FeedItem, FeedItems, FeedRanking, POST_CONTEXT, with_facts};
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{FeedAction, FeedConfig, OptionKeys, QuestionKeys, Spanned};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, parallel_collect, parallel_parts};

const RNG_DOMAIN: RngDomain = RngDomain::new("feed");
/// The number of an agent's latest posts and reposts that its followers can be shown.
const MAX_SHARED: usize = 8;

pub(crate) fn declare(compiler: &mut Compiler<'_>, config: &FeedConfig) {
    metrics::declare(compiler, config);
    ranking::declare(compiler, config);
}

type BoardState = (ResMut<'static, Board>, AgentsMut<'static, 'static, BoardMember>);

pub(crate) struct Feed {
    online: Expr,
    /// The factor on the chance of being online, for each hour of the day.
    hours: Vec<f64>,
    lifetime: u32,
    ranking: FeedRanking,
    carries: Vec<Expr>,
    removes: Option<Expr>,
    /// The question about a post, with the action of each of its options.
    read: (QuestionBuilder, Vec<Option<FeedAction>>),
    /// The question of whether to post, with the action of each of its options.
    write: (QuestionBuilder, Vec<Option<FeedAction>>),
    removed: EventKindId,
    cascade: EventKindId,
    metrics: FeedMetrics,
}

/// Compiles `read` or `write`, and returns the action of each option too.
fn compile_question<'a>(
    compiler: &mut Compiler<'_>,
    config: &QuestionKeys<'_>,
    does: impl Iterator<Item = &'a Option<Spanned<FeedAction>>>,
    role: QuestionRole,
) -> (QuestionBuilder, Vec<Option<FeedAction>>) {
    let writes = role == QuestionRole::Write;
    let action = |(option, does): (&OptionKeys<'_>, &Option<Spanned<FeedAction>>)| {
        let action = does.as_ref().map(|does| *does.get_ref());
        if let Some(does) = does {
            let message = "\"post\" belongs in `write`, and all else in `read`";
            compiler.diagnostics.require(
                (action == Some(FeedAction::Post)) == writes,
                does.span(),
                message,
            );
        }
        if let Some(direction) = option.direction {
            let has_words = matches!(action, Some(FeedAction::Post | FeedAction::Comment));
            compiler.diagnostics.require(
                has_words,
                direction.span(),
                "only a post or a comment has words",
            );
        }
        action
    };
    let actions: Vec<_> = config.options.values().zip(does).map(action).collect();
    let can_post = !writes || actions.contains(&Some(FeedAction::Post));
    compiler.diagnostics.require(
        can_post,
        config.options_span.clone(),
        "an option needs `does = \"post\"`",
    );
    let builder = QuestionBuilder::compile_step(
        compiler,
        config,
        if writes { "write" } else { "read" },
        role,
    );
    if writes {
        builder.mark_public(compiler);
    }
    (builder, actions)
}

/// Sets the amount of the latest event to the id of its post.
fn set_post_id(changes: &mut Changes, post: Option<ConversationId>) {
    if let Some(event) = changes.last_event_mut() {
        event.amount = post.map(|post| post.0 as f64);
    }
}

/// Adds a post to the latest ones that a member has shared.
fn share(member: &mut BoardMember, post: u64, tick: u32) {
    member.shared.drain(..member.shared.len().saturating_sub(MAX_SHARED - 1));
    member.shared.push((post, tick));
}

impl Feed {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &FeedConfig) -> Self {
        let mut hours = vec![1.0; 24];
        if let Some(factors) = &config.hours {
            let message = "this needs 24 numbers, one for each hour from midnight";
            compiler.diagnostics.require(factors.get_ref().len() == 24, factors.span(), message);
            hours
                .iter_mut()
                .zip(factors.get_ref())
                .for_each(|(hour, factor)| *hour = compiler.bounded(factor, 0.0..=1e3));
        }
        let reads = config.read.options.get_ref().values().map(|option| &option.does);
        let writes = config.write.options.get_ref().values().map(|option| &option.does);
        let agent_context = ExprContext::STATE | ExprContext::RANDOM;
        Self {
            online: compiler.number(&config.online, ExprContext::STATE),
            hours,
            lifetime: compiler.count_or(&config.lifetime, 24, 1..=1000),
            ranking: FeedRanking::compile(compiler, config),
            carries: config
                .carries
                .values()
                .take(MAX_ENTRIES)
                .map(|code| compiler.number(code, agent_context))
                .collect(),
            removes: config
                .removes_when
                .as_ref()
                .map(|code| compiler.condition(code, POST_CONTEXT)),
            read: compile_question(compiler, &config.read.keys(), reads, QuestionRole::Read),
            write: compile_question(compiler, &config.write.keys(), writes, QuestionRole::Write),
            removed: compiler.event_kind("post_removed"),
            cascade: compiler.event_kind("cascade"),
            metrics: FeedMetrics::compile(compiler, config),
        }
    }

    /// Takes the old posts off the board, and logs the final size of each one's cascade.
    fn retire(&self, tick: &mut Tick<'_>) -> Vec<Post> {
        let now = tick.now();
        let board = tick.resource_mut::<Board>();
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

    /// Marks the posts for which `removes` holds as removed.
    fn moderate(&self, tick: &mut Tick<'_>, removes: &Expr) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("removes"));
        let posts = &context.society.resource::<Board>().posts;
        let removed = parallel_collect(posts.len(), |index, out| {
            // An author has at most one post from any tick, so each post gets its own random draws.
            let post = &posts[index];
            let context = context.round(posts[index].tick);
            let facts = self.ranking.facts(post, FeedItem::default());
            if !post.is_removed
                && removes.holds(&mut with_facts(context.scope(post.author), &facts))?
            {
                let amount = Some(post.id.0 as f64);
                out.push((index, Event { amount, ..Event::of(self.removed, post.author) }));
            }
            Ok(())
        })?;
        let (indices, events): (Vec<usize>, Vec<Event>) = removed.into_iter().unzip();
        indices
            .into_iter()
            .for_each(|index| tick.resource_mut::<Board>().posts[index].is_removed = true);
        tick.apply(events.into_iter().map(Change::Event));
        Ok(())
    }

    /// Draws the agents who are online in this tick.
    fn online(&self, tick: &Tick<'_>) -> Result<Vec<AgentId>, EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("online"));
        let hour = self.hours[(self.ranking.time(tick.now()) / 3600 % 24) as usize];
        context.for_each(context.society.living(), |scope, out| {
            let chance = hour * self.online.weight(scope)?;
            out.extend((context.stream(scope.me()).random::<f64>() < chance).then_some(scope.me()));
            Ok(())
        })
    }

    /// Shows each reader the post at this `position` in their feed. If a reader's answer ends their
    /// reading, the rest of their feed is dropped.
    fn read(
        &self,
        tick: &mut Tick<'_>,
        position: u32,
        feeds: &mut [(AgentId, FeedItems)],
    ) -> Result<(), TickError> {
        let (builder, actions) = &self.read;
        let _span = builder.span();
        let context = EvalContext::new(tick, builder.domain.and("when")).round(position);
        let asked = parallel_collect(feeds.len(), |index, out| {
            let (agent, items) = &feeds[index];
            let Some(&item) = items.get(position as usize) else { return Ok(()) };
            let post = post_of(context.society.resource(), item);
            let facts = self.ranking.facts(post, item);
            let scope = &mut with_facts(context.scope(*agent).with(post.author), &facts);
            if builder.when.holds(scope)? {
                let mut question = builder.question(scope)?;
                let words = post.words.iter().flatten();
                question.situations[0].words =
                    words.clone().next().map(|_| words.cloned().collect());
                out.push(((index, item), question));
            }
            Ok(())
        })?;
        let (shown, questions): (Vec<(usize, FeedItem)>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(builder.observation.id, position, questions)?;
        let mut comments = BTreeMap::new();
        let turn = |(outcome, &(_, item)): (&Outcome, &(usize, FeedItem))| {
            (actions[outcome.option] == Some(FeedAction::Comment)).then(|| {
                let post = post_of(tick.society().resource(), item);
                let count = comments.entry(item.post).or_insert(post.comments);
                *count += 1;
                ConversationTurn {
                    conversation: post.id,
                    number: *count,
                    turns_left: 0,
                    is_heard: true,
                }
            })
        };
        let turns: Vec<_> = outcomes.iter().zip(&shown).map(turn).collect();
        let lines = builder.speak(tick, position, &outcomes, &turns)?;

        let context = EvalContext::new(tick, builder.domain).round(position);
        let order = builder.fair_order(&context, &outcomes);
        let changes = parallel_parts(order.len(), |at, out| {
            let index = order[at];
            let (_, item) = shown[index];
            let post = post_of(context.society.resource(), item);
            let facts = self.ranking.facts(post, item);
            let scope = &mut with_facts(context.scope_of(&outcomes[index]), &facts);
            builder.changes(scope, &outcomes[index], lines[index].as_ref(), out)?;
            set_post_id(out, Some(post.id));
            Ok(())
        })?;
        let now = tick.now();
        tick.apply_lists(&changes);
        tick.edit::<BoardState, _>(|(mut board, mut members)| {
            let mut members = members.column();
            for ((outcome, (index, item)), line) in outcomes.iter().zip(shown).zip(lines) {
                let agent = outcome.agent;
                react(
                    &mut board,
                    (agent, &mut members[agent]),
                    now,
                    item,
                    actions[outcome.option],
                    line,
                );
                if builder.ends(outcome) {
                    let (_, items) = &mut feeds[index];
                    items.clear();
                }
            }
        });
        Ok(())
    }

    /// Asks each agent who is online whether to post, and adds the new posts to the board.
    fn write(&self, tick: &mut Tick<'_>, online: &[AgentId]) -> Result<(), TickError> {
        let (builder, actions) = &self.write;
        let _span = builder.span();
        let questions =
            EvalContext::new(tick, builder.domain.and("when")).for_each(online, |scope, out| {
                if builder.when.holds(scope)? {
                    out.push(builder.question(scope)?);
                }
                Ok(())
            })?;
        let outcomes = tick.choose(builder.observation.id, 0, questions)?;
        let turn = |outcome: &Outcome| {
            actions[outcome.option].map(|_| ConversationTurn {
                conversation: tick.new_conversation(),
                number: 0,
                turns_left: 0,
                is_heard: true,
            })
        };
        let turns: Vec<_> = outcomes.iter().map(turn).collect();
        let lines = builder.speak(tick, 0, &outcomes, &turns)?;

        let context = EvalContext::new(tick, RNG_DOMAIN.and("carries"));
        let mut posts = parallel_collect(outcomes.len(), |index, out| {
            let Some(ConversationTurn { conversation: id, .. }) = turns[index] else {
                return Ok(());
            };
            let Outcome { agent: author, option, .. } = outcomes[index];
            let scope = &mut context.scope(author);
            let carried = self.carries.iter().map(|expr| expr.value(scope));
            let values =
                [Ok(option as f64 + 1.0)].into_iter().chain(carried).collect::<Result<_, _>>()?;
            let words = [lines[index].clone().map(|line| (author, line)), None];
            out.push(Post { id, author, tick: context.tick, values, words, ..Post::default() });
            Ok(())
        })?;
        let context = EvalContext::new(tick, builder.domain);
        let order = builder.fair_order(&context, &outcomes);
        let changes = parallel_parts(order.len(), |at, out| {
            let index = order[at];
            let scope = &mut context.scope_of(&outcomes[index]);
            builder.changes(scope, &outcomes[index], lines[index].as_ref(), out)?;
            set_post_id(out, turns[index].map(|turn| turn.conversation));
            Ok(())
        })?;
        // Among equal ranks the newest post comes first, so the order must not depend on ids.
        let draws = EvalContext::new(tick, RNG_DOMAIN.and("order"));
        posts.sort_by_cached_key(|post| draws.stream(post.author).random::<u64>());
        tick.apply_lists(&changes);
        tick.edit::<BoardState, _>(|(mut board, mut members)| {
            let mut members = members.column();
            for post in posts {
                share(
                    &mut members[post.author],
                    board.retired + board.posts.len() as u64,
                    post.tick,
                );
                board.posts.push_back(post);
            }
        });
        Ok(())
    }
}

/// Returns the post of a feed item. No post leaves the board between ranking and reading.
fn post_of(board: &Board, item: FeedItem) -> &Post {
    &board.posts[(item.post - board.retired) as usize]
}

/// Records on the board that an agent was shown a post, and any action that the agent took.
fn react(
    board: &mut Board,
    (agent, member): (AgentId, &mut BoardMember),
    tick: u32,
    item: FeedItem,
    action: Option<FeedAction>,
    line: Option<Arc<str>>,
) {
    let post = &mut board.posts[(item.post - board.retired) as usize];
    match action {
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
    let (reposts, impressions) =
        &mut board.adoption[usize::from(item.exposures).min(EXPOSURES) - 1];
    *reposts += u64::from(action == Some(FeedAction::Repost));
    *impressions += 1;
    member.shown.retain(|shown| shown.post >= board.retired && shown.post != item.post);
    let impression =
        Impression { post: item.post, tick, times: item.exposures, has_acted: action.is_some() };
    member.shown.insert(member.shown.partition_point(|shown| shown.post < item.post), impression);
}

impl Plugin for Feed {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_component::<BoardMember>();
        engine.add_saved_resource(Board::default());
        engine.add_opening_system(Phase::Feed, tick_system("feed", &self, Self::open));
        engine.add_system(Phase::Feed, tick_system("feed", &self, Self::run));
    }
}

impl Feed {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.metrics.count_followers(tick, &self.ranking.follows)?;
        self.metrics.log(tick, 0, &[]);
        Ok(())
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let retired = self.retire(tick);
        self.removes.as_ref().map_or(Ok(()), |removes| self.moderate(tick, removes))?;
        let online = self.online(tick)?;
        let context = EvalContext::new(tick, RNG_DOMAIN.and("rank"));
        let hottest = self.ranking.hottest(context.society.resource());
        let mut feeds = parallel_collect(online.len(), |index, out| {
            self.ranking
                .feed(&context, &hottest, online[index])
                .map(|items| out.push((online[index], items)))
        })?;
        for position in 0..self.ranking.length as u32 {
            self.read(tick, position, &mut feeds)?;
        }
        self.write(tick, &online)?;
        self.metrics.count_followers(tick, &self.ranking.follows)?;
        self.metrics.log(tick, online.len(), &retired);
        Ok(())
    }
}
