//! Measures how a world's agents answer the targets' questions. A share is a mean of probabilities,
//! so it has none of the noise of drawing an option.

use std::collections::BTreeMap;

use sim_core::{AgentId, CueId, Decision, Expectation, QuestionId, Source};

use super::targets::{CalibrationTarget, OptionClass};

/// The sample of decisions on which base rates are fitted stays below this size.
const MAX_SAMPLE: usize = 20_000;
/// A share counts as at least this much, so that a divergence is finite.
const MIN_SHARE: f64 = 1e-9;
/// A fit needs no more rounds once its divergence is below this.
pub(super) const CLOSE_ENOUGH: f64 = 1e-4;

/// The sum of each option's probability over some decisions, and the number of those decisions.
#[derive(Clone, Default)]
pub(super) struct ProbabilitySums {
    options: Vec<f64>,
    pub(super) count: usize,
}

impl ProbabilitySums {
    pub(super) fn add(&mut self, probs: &[f64]) {
        self.options.resize(probs.len(), 0.0);
        self.options.iter_mut().zip(probs).for_each(|(sum, prob)| *sum += prob);
        self.count += 1;
    }

    pub(super) fn means(&self) -> Vec<f64> {
        self.options.iter().map(|sum| sum / self.count as f64).collect()
    }
}

/// Adds up the options' `probs` within each class.
pub(super) fn shares(classes: &[OptionClass], probs: &[f64]) -> Vec<f64> {
    classes.iter().map(|class| class.options.iter().map(|&option| probs[option]).sum()).collect()
}

/// Returns the KL divergence of the options' `probs` from the classes' target shares, in nats.
pub(super) fn divergence(classes: &[OptionClass], probs: &[f64]) -> f64 {
    let terms = classes.iter().zip(shares(classes, probs)).filter(|(class, _)| class.share > 0.0);
    terms
        .map(|(class, observed)| class.share * libm::log(class.share / observed.max(MIN_SHARE)))
        .sum::<f64>()
        .max(0.0)
}

/// Returns the total variation distance between the options' `probs` and the classes' target
/// shares.
pub(super) fn distance(classes: &[OptionClass], probs: &[f64]) -> f64 {
    classes
        .iter()
        .zip(shares(classes, probs))
        .map(|(class, observed)| (class.share - observed).abs())
        .sum::<f64>()
        / 2.0
}

/// The decisions of one target's group, summed in total and for each agent.
#[derive(Clone, Default)]
pub(super) struct GroupSums {
    pub(super) total: ProbabilitySums,
    pub(super) by_agent: BTreeMap<AgentId, ProbabilitySums>,
}

impl GroupSums {
    pub(super) fn add(&mut self, agent: AgentId, probs: &[f64]) {
        self.total.add(probs);
        self.by_agent.entry(agent).or_default().add(probs);
    }
}

#[derive(Clone)]
pub(super) struct GroupDecision {
    pub(super) probs: Vec<f64>,
    /// A bit is set for each target whose group made the decision.
    pub(super) target_bits: u64,
}

impl GroupDecision {
    pub(super) fn counts_for(&self, target: usize) -> bool {
        self.target_bits >> target & 1 == 1
    }
}

/// The answers to the targets' questions in some runs of one candidate world.
#[derive(Default)]
pub(super) struct ObservedShares {
    /// Each target has one group.
    pub(super) groups: Vec<GroupSums>,
    /// Each of the world's expectations has the sums of the decisions without its cue or memory,
    /// and then of those with it.
    pub(super) expectations: Vec<[ProbabilitySums; 2]>,
    /// An evenly spaced sample of the groups' decisions.
    pub(super) sample: Vec<GroupDecision>,
    /// The number of the groups' decisions.
    pub(super) seen: usize,
    /// The number of those decisions that the rules answered.
    pub(super) by_rules: usize,
    /// One decision in every `2^thinning` goes into the sample.
    thinning: u32,
}

impl ObservedShares {
    pub(super) fn new(targets: usize, expectations: usize) -> Self {
        Self {
            groups: vec![Default::default(); targets],
            expectations: vec![Default::default(); expectations],
            ..Self::default()
        }
    }

    /// Counts a decision that has this many `options`. Each of the `groups` is a target's question,
    /// with the cue that marks the target's agents.
    pub(super) fn add(
        &mut self,
        decision: Decision<'_>,
        options: usize,
        groups: &[(QuestionId, CueId)],
        expectations: &[Expectation],
    ) {
        let Decision { kind, question, answer, .. } = decision;
        if groups.iter().all(|&(asked, _)| asked != kind) {
            return;
        }
        let situation = &question.situations[0];
        let mut probs = vec![0.0; options];
        let mut target_bits = 0;
        question
            .legal
            .iter()
            .zip(&answer.probs)
            .for_each(|(option, &prob)| probs[option] = prob.into());
        for (target, _) in
            groups.iter().enumerate().filter(|(_, (_, cue))| situation.cues.contains(cue))
        {
            self.groups[target].add(question.agent, &probs);
            target_bits |= 1 << target;
        }
        for (expectation, sums) in expectations
            .iter()
            .zip(&mut self.expectations)
            .filter(|(expectation, _)| expectation.question == kind)
        {
            sums[usize::from(situation.has(expectation.factor))].add(&probs);
        }
        if target_bits == 0 {
            return;
        }
        if self.seen.is_multiple_of(1 << self.thinning) {
            self.sample.push(GroupDecision { probs, target_bits });
        }
        self.seen += 1;
        self.by_rules += usize::from(answer.source == Source::Rules);
        if self.sample.len() == MAX_SAMPLE {
            self.sample = self.sample.drain(..).step_by(2).collect();
            self.thinning += 1;
        }
    }

    /// Returns the mean over the targets of a `metric`, such as [`divergence`].
    pub(super) fn mean(
        &self,
        targets: &[CalibrationTarget],
        metric: fn(&[OptionClass], &[f64]) -> f64,
    ) -> f64 {
        let terms = targets
            .iter()
            .zip(&self.groups)
            .map(|(target, group)| metric(&target.classes, &group.total.means()));
        terms.sum::<f64>() / targets.len() as f64
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn class(options: &[usize], share: f64) -> OptionClass {
        OptionClass { name: String::new(), options: options.into(), share }
    }

    /// Makes a target for a question with two options, the first of which has this `share`.
    pub(crate) fn target(share: f64) -> CalibrationTarget {
        let classes = vec![class(&[0], share), class(&[1], 1.0 - share)];
        CalibrationTarget {
            name: String::new(),
            question: 0.into(),
            when: None,
            classes,
            sentences: Vec::new(),
        }
    }

    #[test]
    fn the_divergence_is_the_one_worked_out() {
        let classes = [class(&[0], 0.5), class(&[1, 2], 0.5), class(&[3], 0.0)];
        // ½ ln(0.5/0.25) + ½ ln(0.5/0.5), and half of 0.25 + 0 + 0.25.
        assert!((divergence(&classes, &[0.25; 4]) - 0.346574).abs() < 1e-6);
        assert_eq!(distance(&classes, &[0.25; 4]), 0.25);
        assert_eq!(divergence(&classes, &[0.5, 0.25, 0.25, 0.0]), 0.0);
    }
}
