//! How a world's agents answer the targets' questions. Shares are mean probabilities, which leave out the dice.

use std::collections::BTreeMap;

use sim_core::{AgentId, CueId, Decision, Expectation, QuestionId, Source};

use super::targets::{CalibrationTarget, OptionClass};

/// The most decisions that are kept, to fit base rates on.
const KEPT: usize = 20_000;
/// A share counts as at least this, so that a divergence is finite.
const LEAST: f64 = 1e-9;

/// Each option's summed probability over some decisions, and their number.
#[derive(Clone, Default)]
pub(super) struct ProbabilitySums {
    options: Vec<f64>,
    pub(super) count: usize,
}

impl ProbabilitySums {
    pub(super) fn add(&mut self, probs: &[f64]) {
        self.options.resize(probs.len(), 0.0);
        self.options.iter_mut().zip(probs).for_each(|(sum, it)| *sum += it);
        self.count += 1;
    }

    pub(super) fn means(&self) -> Vec<f64> {
        self.options.iter().map(|it| it / self.count as f64).collect()
    }
}

/// Each class's part of the options' `probs`.
pub(super) fn shares(classes: &[OptionClass], probs: &[f64]) -> Vec<f64> {
    classes.iter().map(|class| class.options.iter().map(|&at| probs[at]).sum()).collect()
}

/// Kullback and Leibler's, of the options' `probs` from the classes' shares, in nats.
pub(super) fn divergence(classes: &[OptionClass], probs: &[f64]) -> f64 {
    let each = classes.iter().zip(shares(classes, probs)).filter(|it| it.0.share > 0.0);
    each.map(|(class, found)| class.share * libm::log(class.share / found.max(LEAST)))
        .sum::<f64>()
        .max(0.0)
}

/// The total variation distance.
pub(super) fn distance(classes: &[OptionClass], probs: &[f64]) -> f64 {
    classes
        .iter()
        .zip(shares(classes, probs))
        .map(|(class, found)| (class.share - found).abs())
        .sum::<f64>()
        / 2.0
}

#[derive(Default)]
pub(super) struct ObservedShares {
    /// For each target, over all of its group's decisions, and over each agent's.
    pub(super) groups: Vec<(ProbabilitySums, BTreeMap<AgentId, ProbabilitySums>)>,
    /// For each of the world's expectations, the decisions without its cue or memory, and those with it.
    pub(super) claims: Vec<[ProbabilitySums; 2]>,
    /// An even sample: each option's probability, and a bit for each target whose group it is in.
    pub(super) kept: Vec<(Vec<f64>, u64)>,
    pub(super) seen: usize,
    pub(super) by_rules: usize,
    /// One decision in two to this power is kept.
    thinning: u32,
}

impl ObservedShares {
    pub(super) fn new(targets: usize, expectations: usize) -> Self {
        Self {
            groups: vec![Default::default(); targets],
            claims: vec![Default::default(); expectations],
            ..Self::default()
        }
    }

    /// Each of the `groups` is a target's question, and the cue that marks its members.
    pub(super) fn add(
        &mut self,
        decision: Decision<'_>,
        options: usize,
        groups: &[(QuestionId, CueId)],
        claims: &[Expectation],
    ) {
        let Decision { kind, question, answer, .. } = decision;
        if groups.iter().all(|it| it.0 != kind) {
            return;
        }
        let (situation, mut probs, mut bits) = (&question.situations[0], vec![0.0; options], 0);
        question.legal.iter().zip(&answer.probs).for_each(|(at, &it)| probs[at] = it.into());
        for (at, _) in groups.iter().enumerate().filter(|(_, it)| situation.cues.contains(&it.1)) {
            let (all, each) = &mut self.groups[at];
            [all, each.entry(question.agent).or_default()]
                .into_iter()
                .for_each(|it| it.add(&probs));
            bits |= 1 << at;
        }
        for (claim, sums) in claims.iter().zip(&mut self.claims).filter(|it| it.0.question == kind)
        {
            sums[usize::from(situation.has(claim.factor))].add(&probs);
        }
        if bits == 0 {
            return;
        }
        if self.seen.is_multiple_of(1 << self.thinning) {
            self.kept.push((probs, bits));
        }
        (self.seen, self.by_rules) =
            (self.seen + 1, self.by_rules + usize::from(answer.source == Source::Rules));
        if self.kept.len() == KEPT {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.thinning += 1;
        }
    }

    /// The mean over the targets.
    pub(super) fn mean(
        &self,
        targets: &[CalibrationTarget],
        of: fn(&[OptionClass], &[f64]) -> f64,
    ) -> f64 {
        let each =
            targets.iter().zip(&self.groups).map(|(it, group)| of(&it.classes, &group.0.means()));
        each.sum::<f64>() / targets.len() as f64
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn class(options: &[usize], share: f64) -> OptionClass {
        OptionClass { name: String::new(), options: options.into(), share }
    }

    /// Of a question with two options, the first of which has this `share`.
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
