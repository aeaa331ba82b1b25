//! Measures a platform: the size of its cascades, the rate of reposting, and who is in its core.

use sim_core::{AgentId, Metric, RngDomain, Stat, StatId, Tick};

use super::board::{Board, Post};
use crate::compile::Compiler;
use crate::config::{FEED_STATS, FeedConfig, Spanned};
use crate::expr::{EvalError, Expr};
use crate::runtime::{EvalContext, set_stat};

/// Impressions are counted by whether they are a first exposure, a second, and so on up to this
/// number. The last count includes all later exposures.
pub(super) const EXPOSURES: usize = 4;

/// Declares the stats `followers` and `core`.
pub(super) fn declare(compiler: &mut Compiler<'_>, config: &FeedConfig) {
    for name in FEED_STATS {
        compiler.require_free_name(&Spanned::new(config.online.span(), name.into()));
        compiler.names.add_stat(name, compiler.catalog.stats.len().into());
        compiler.catalog.stats.push(Stat::for_mechanism(name.into(), false));
    }
}

pub(super) struct FeedMetrics {
    first_metric: usize,
    followers: StatId,
    core: StatId,
    count_every: u32,
}

impl FeedMetrics {
    pub(super) fn compile(compiler: &mut Compiler<'_>, config: &FeedConfig) -> Self {
        let names =
            ["online", "posts", "cascade_mean", "cascade_max", "periphery"].map(String::from);
        let names =
            names.into_iter().chain((1..=EXPOSURES).map(|exposure| format!("adoption_{exposure}")));
        let [followers, core] = FEED_STATS.map(|name| compiler.stat_id(name));
        Self {
            first_metric: compiler.add_metrics(names.map(|name| format!("feed.{name}"))),
            followers,
            core,
            count_every: compiler.count_or(&config.count_every, 24, 1..=u32::MAX),
        }
    }

    /// Counts everyone's followers and finds the core, if that is due in this tick.
    pub(super) fn count_followers(
        &self,
        tick: &mut Tick<'_>,
        follows: &Expr,
    ) -> Result<(), EvalError> {
        if !tick.now().is_multiple_of(self.count_every) {
            return Ok(());
        }
        let context = EvalContext::new(tick, RngDomain::new("followers"));
        let network = context.society.network;
        let living = context.society.living().to_vec();
        let is_following = |agent, other| match network.tie(agent, other) {
            Some(_) => follows.holds(&mut context.scope(agent).with(other)),
            None => Ok(false),
        };
        let links = context.for_each(&living, |scope, out| {
            for &other in network.others(scope.me()) {
                if is_following(scope.me(), other)? {
                    out.push((scope.me(), other, is_following(other, scope.me())?));
                }
            }
            Ok(())
        })?;
        let mut counts = vec![(0, 0); context.society.everyone().len()];
        for (agent, other, is_mutual) in links {
            let (_, own_degree) = &mut counts[agent.index()];
            *own_degree += 1;
            let (followers, degree) = &mut counts[other.index()];
            *followers += 1;
            *degree += u32::from(!is_mutual);
        }
        let degrees = living.iter().map(|agent| counts[agent.index()]).map(|(_, degree)| degree);
        let core_degree = min_core_degree(degrees.collect());
        let notes = |agent: AgentId| {
            let (followers, degree) = counts[agent.index()];
            [
                set_stat(agent, self.followers, followers.into()),
                set_stat(agent, self.core, (degree >= core_degree).into()),
            ]
        };
        tick.apply(living.into_iter().flat_map(notes));
        Ok(())
    }

    /// Logs the platform's metrics. `retired` holds the posts that left the board in this tick.
    pub(super) fn log(&self, tick: &mut Tick<'_>, online: usize, retired: &[Post]) {
        let society = tick.society();
        let ratio = |a: f64, b: f64| (b > 0.0).then(|| a / b);
        let board = society.resource::<Board>();
        let living = society.living();
        let core: f64 = living.iter().map(|&agent| society.stat(agent, self.core)).sum();
        let sizes = retired.iter().map(|post| f64::from(post.reposts) + 1.0);
        let mut values = vec![
            ratio(online as f64, living.len() as f64),
            Some(board.posts.iter().filter(|post| !post.is_removed).count() as f64),
            ratio(sizes.clone().sum(), retired.len() as f64),
            sizes.reduce(f64::max),
            ratio(living.len() as f64 - core, living.len() as f64),
        ];
        let adoption = |index| {
            board
                .adoption
                .get(index)
                .and_then(|&(reposts, shown): &(u64, u64)| ratio(reposts as f64, shown as f64))
        };
        values.extend((0..EXPOSURES).map(adoption));
        for (name, value) in (self.first_metric..).zip(values) {
            tick.log_metric(Metric::new(name.into(), value));
        }
    }
}

/// Returns the lowest degree in the core, or `u32::MAX` if there is no core.
///
/// It follows Borgatti and Everett's discrete model, which picks the split with the fewest links
/// that are missing within the core or present within the periphery. The best core consists of the
/// nodes of highest degree (Lip 2011). Nodes of equal degree stay together.
fn min_core_degree(mut degrees: Vec<u32>) -> u32 {
    degrees.sort_unstable_by(|a, b| b.cmp(a));
    let mut best = (0, u32::MAX);
    let mut size = 0;
    let mut gain = 0;
    for equals in degrees.chunk_by(|a, b| a == b) {
        for &degree in equals {
            gain += i64::from(degree) - size;
            size += 1;
        }
        best = best.max((gain, equals[0]));
    }
    let (_, min_degree) = best;
    min_degree
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_core_is_the_split_with_the_fewest_errors() {
        // This is a triangle, each of whose corners has two leaves of its own.
        assert_eq!(super::min_core_degree(vec![1, 4, 1, 4, 1, 1, 4, 1, 1]), 4);
        assert_eq!(super::min_core_degree(vec![5, 1, 1, 1, 1, 1]), 5);
        assert_eq!(super::min_core_degree(vec![2; 10]), u32::MAX, "a ring has no core");
        assert_eq!(super::min_core_degree(vec![3; 4]), 3);
    }
}
