//! Revises personas as PersonaEvolve does: in each round, some of those who behave in a way that is
//! too common are rewritten towards one that is too rare. A revision is a sentence that they say of
//! themselves.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{AgentId, QuestionKind, RngDomain, RngKey, RngStream, weighted_index};
use sim_llm::{GenerateRequest, LanguageModel, OutputFormat, Prompt};
use sim_runner::Error;

use super::shares::{ObservedShares, shares};
use super::targets::CalibrationTarget;

/// For each class of each target.
const DRAFTS: usize = 8;
const OPENING: &str = "I am";
/// A revision is drawn from this many of the best, so that the revised do not all say the same.
const BEST: usize = 2;

/// Who says which of the sentences.
pub(super) type SentenceByAgent = BTreeMap<AgentId, usize>;

/// What a writer has people say of themselves, who behave in each of the target's ways. None names
/// an option or a number, which would be an order and no persona.
pub(super) fn draft(
    writer: &mut dyn LanguageModel,
    (setting, kind): (&str, &QuestionKind),
    target: &CalibrationTarget,
    seed: u64,
) -> Result<Vec<String>, Error> {
    let (mut stream, mut requests) =
        (RngKey::new(seed, RngDomain::new("drafts").and(&target.name), 0).stream(), Vec::new());
    let (ask, lead) = (kind.ask.words(), kind.lead.words());
    for option in target.classes.iter().flat_map(|it| it.options.iter().cycle().take(DRAFTS)) {
        let others: Vec<&str> = kind.options.iter().map(|it| &*it.text).collect();
        let user = format!(
            "Someone was asked: \"{ask}\" They could choose: {}. They said: \"{lead} {}.\" What sort of person does that? \
             Write one short sentence in which they describe their own character.",
            others.join(", "),
            kind.options[*option].text
        );
        let prompt = Prompt {
            system: setting.into(),
            user,
            begun: format!("\"{OPENING}"),
            steering: Vec::new(),
        };
        let (stop, seed) = (&['"', '”', '\n'], stream.random());
        requests.push(GenerateRequest {
            prompt,
            max_tokens: 28,
            enough_tokens: 3,
            stop,
            format: OutputFormat::FreeText,
            temperature: 1.0,
            seed,
        });
    }
    let drafts = writer.generate(&requests)?.into_iter().filter(|it| it.finished);
    let sentence =
        |text: &str| format!("{OPENING}{}.", text.trim_end().trim_end_matches(['.', ',', '!']));
    Ok(drafts.map(|it| sentence(&it.text)).filter(|it| is_persona(it, kind)).collect())
}

fn is_persona(sentence: &str, kind: &QuestionKind) -> bool {
    let spaced = |text: &str| {
        format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " ").trim())
    };
    let (is_odd, words) =
        (|c: char| c.is_numeric() || c.is_control() || "{}$".contains(c), spaced(sentence));
    words.split_whitespace().count() > 2
        && !sentence.contains(is_odd)
        && kind.options.iter().all(|it| !words.contains(&spaced(&it.text)))
}

/// `shifts` has, for each target and each sentence, how far that moves each option's log-probability.
/// Only the first `founders` can be revised.
pub(super) fn revise(
    targets: &[CalibrationTarget],
    (observed, shifts): (&ObservedShares, &[Vec<Vec<f64>>]),
    (revised, founders): (&mut SentenceByAgent, usize),
    stream: &mut RngStream,
) {
    let mut done = BTreeSet::new();
    for ((CalibrationTarget { classes, .. }, (all, each)), shifts) in
        targets.iter().zip(&observed.groups).zip(shifts)
    {
        let gaps: Vec<f64> = classes
            .iter()
            .zip(shares(classes, &all.means()))
            .map(|(class, it)| it - class.share)
            .collect();
        let lacks: Vec<f64> = gaps.iter().map(|gap| (-gap).max(0.0)).collect();
        let mut quotas: Vec<usize> =
            gaps.iter().map(|gap| (gap * each.len() as f64) as usize).collect();
        let mut agents: Vec<_> = each.iter().filter(|it| it.0.index() < founders).collect();
        agents.shuffle(stream);
        for (&agent, own) in agents {
            let probs = own.means();
            let from = weighted_index(&shares(classes, &probs), stream.random())
                .filter(|&it| quotas[it] > 0);
            let Some((from, to)) = from
                .zip(weighted_index(&lacks, stream.random()))
                .filter(|_| !done.contains(&agent))
            else {
                continue;
            };
            let old = revised.get(&agent).map(|&it| &shifts[it]);
            let chance = |shift: &Vec<f64>| {
                let moved: Vec<f64> = (0..probs.len())
                    .map(|at| probs[at] * libm::exp(shift[at] - old.map_or(0.0, |it| it[at])))
                    .collect();
                shares(classes, &moved)[to] / moved.iter().sum::<f64>()
            };
            let now = shares(classes, &probs)[to];
            let mut better: Vec<_> =
                shifts.iter().map(chance).enumerate().filter(|it| it.1 > now + 1e-9).collect();
            better.sort_by(|a, b| b.1.total_cmp(&a.1));
            if !better.is_empty() {
                revised.insert(agent, better[stream.random_range(0..better.len().min(BEST))].0);
                done.insert(agent);
                quotas[from] -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::shares::tests::target;

    #[test]
    fn a_round_revises_the_gap_times_the_agents_towards_what_is_lacking() {
        let (mut observed, mut revised) = (ObservedShares::new(1, 0), SentenceByAgent::new());
        for agent in 0..20 {
            let (all, each) = &mut observed.groups[0];
            [all, each.entry(AgentId(agent)).or_default()]
                .into_iter()
                .for_each(|it| it.add(&[0.9, 0.1]));
        }
        let (shifts, mut stream) = (
            [vec![vec![2.0, 0.0], vec![0.0, 2.0]]],
            RngKey::new(1, RngDomain::new(""), 0).stream(),
        );
        revise(&[target(0.53)], (&observed, &shifts), (&mut revised, 20), &mut stream);
        // The gap is 0.37, and 0.37 of 20 is 7.4. Only the second sentence helps.
        assert_eq!(Vec::from_iter(revised.into_values()), [1; 7]);
    }
}
