//! What a platform measures of itself: its cascades, its adoption, and who is at its core.

use sim_core::{AgentId, Metric, Post, Stat, StatId, Tick};

use crate::compile::Compiler;
use crate::config::{FEED_STATS, FeedConfig, Spanned};
use crate::expr::{EvalError, Expr};
use crate::runtime::{EvalContext, note};

/// Showings are counted by whether they are a first, a second and so on. The last has all later ones.
pub(super) const EXPOSURES: usize = 4;

pub(super) fn declare(c: &mut Compiler<'_>, file: &FeedConfig) {
    for name in FEED_STATS {
        c.claim(&Spanned::new(file.online.span(), name.into()));
        c.names.add_stat(name, c.catalog.stats.len().into());
        c.catalog.stats.push(Stat::for_mechanism(name.into(), false));
    }
}

pub(super) struct FeedMetrics {
    first_metric: usize,
    stats: [StatId; 2],
    count_every: u32,
}

impl FeedMetrics {
    pub(super) fn compile(c: &mut Compiler<'_>, file: &FeedConfig) -> Self {
        let names =
            ["online", "posts", "cascade_mean", "cascade_max", "periphery"].map(String::from);
        let names = names.into_iter().chain((1..=EXPOSURES).map(|it| format!("adoption_{it}")));
        Self {
            first_metric: c.metrics(names.map(|name| format!("feed.{name}"))),
            stats: FEED_STATS.map(|name| c.stat(name)),
            count_every: c.count_or(&file.count_every, 24, 1..=u32::MAX),
        }
    }

    /// Counts everyone's followers and finds the core, if that is due.
    pub(super) fn count(&self, tick: &mut Tick<'_>, follows: &Expr) -> Result<(), EvalError> {
        if !tick.now().is_multiple_of(self.count_every) {
            return Ok(());
        }
        let moment = EvalContext::of(tick, sim_core::RngDomain::new("followers"));
        let (network, living) = (moment.society.network, moment.society.living().to_vec());
        let does = |agent, other| match network.tie(agent, other) {
            Some(tie) => follows.holds(&mut moment.scope(agent).with_tie(other, Some(tie))),
            None => Ok(false),
        };
        let links = moment.for_everyone(|own, out| {
            for &other in network.others(own.me) {
                if does(own.me, other)? {
                    out.push((own.me, other, does(other, own.me)?));
                }
            }
            Ok(())
        })?;
        let mut counts = vec![(0, 0); moment.society.everyone().len()];
        for (agent, other, is_mutual) in links {
            counts[agent.index()].1 += 1;
            let theirs = &mut counts[other.index()];
            *theirs = (theirs.0 + 1, theirs.1 + u32::from(!is_mutual));
        }
        let least = least_in_core(living.iter().map(|agent| counts[agent.index()].1).collect());
        let notes = |agent: AgentId| {
            let (followers, degree) = counts[agent.index()];
            [
                note(agent, self.stats[0], followers.into()),
                note(agent, self.stats[1], (degree >= least).into()),
            ]
        };
        tick.apply(living.into_iter().flat_map(notes));
        Ok(())
    }

    pub(super) fn log(&self, tick: &mut Tick<'_>, online: usize, retired: &[Post]) {
        let (society, ratio) = (tick.society().view(), |a: f64, b: f64| (b > 0.0).then(|| a / b));
        let (board, living) = (&society.registry.board, society.living());
        let core: f64 = living.iter().map(|&it| society.stats(it)[self.stats[1].index()]).sum();
        let sizes = retired.iter().map(|post| f64::from(post.reposts) + 1.0);
        let mut values = vec![
            ratio(online as f64, living.len() as f64),
            Some(board.posts.iter().filter(|post| !post.is_removed).count() as f64),
            ratio(sizes.clone().sum(), retired.len() as f64),
            sizes.reduce(f64::max),
            ratio(living.len() as f64 - core, living.len() as f64),
        ];
        let adoption =
            |at| board.adoption.get(at).and_then(|it: &(u64, u64)| ratio(it.0 as f64, it.1 as f64));
        values.extend((0..EXPOSURES).map(adoption));
        for (name, value) in (self.first_metric..).zip(values) {
            tick.log_metric(Metric { name: name.into(), value });
        }
    }
}

/// Borgatti and Everett's discrete model: the split with the fewest links missing within the core
/// and present within the periphery. The best core is some of the best linked (Lip 2011), so this
/// finds the least degree in it. Those of equal degree stay together.
fn least_in_core(mut degrees: Vec<u32>) -> u32 {
    degrees.sort_unstable_by(|a, b| b.cmp(a));
    let (mut best, mut size, mut gain) = ((0, u32::MAX), 0, 0);
    for equals in degrees.chunk_by(|a, b| a == b) {
        for &degree in equals {
            gain += i64::from(degree) - size;
            size += 1;
        }
        best = best.max((gain, equals[0]));
    }
    best.1
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_core_is_the_split_with_the_fewest_misfits() {
        // A triangle, each of whose corners has two leaves of its own.
        assert_eq!(super::least_in_core(vec![1, 4, 1, 4, 1, 1, 4, 1, 1]), 4);
        assert_eq!(super::least_in_core(vec![5, 1, 1, 1, 1, 1]), 5);
        assert_eq!(super::least_in_core(vec![2; 10]), u32::MAX, "a ring has no core");
        assert_eq!(super::least_in_core(vec![3; 4]), 3);
    }
}
