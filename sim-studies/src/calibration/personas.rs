//! Revises personas as PersonaEvolve does. In each round, some agents whose behaviour is too common
//! are rewritten towards a behaviour that is too rare. A revision is a sentence that an agent says
//! about itself.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;
use sim_core::{AgentId, QuestionKind, RngDomain, RngKey, RngStream, weighted_index};
use sim_llm::{GenerateRequest, LanguageModel, OutputFormat, Prompt};
use sim_runner::Error;

use super::shares::{ObservedShares, shares};
use super::targets::CalibrationTarget;

/// This many sentences are drafted for each class of each target.
const DRAFTS_PER_CLASS: usize = 8;
/// Every drafted sentence starts with these words.
const OPENING: &str = "I am";
/// A revision is drawn from this many of the best sentences, so that the revised agents do not all
/// say the same.
const TOP_SENTENCES: usize = 2;

/// The index of the sentence that each revised agent says.
pub(super) type SentenceByAgent = BTreeMap<AgentId, usize>;

/// A sentence, with the agents that say it about themselves.
#[derive(Debug, Serialize)]
pub struct PersonaRevision {
    pub text: String,
    pub agents: Vec<u32>,
}

impl PersonaRevision {
    /// Lists each of the `sentences` that at least one agent says.
    pub(super) fn list(sentences: &[String], revised: &SentenceByAgent) -> Vec<Self> {
        let revision = |(index, text): (usize, &String)| {
            let speakers = revised.iter().filter(|&(_, &sentence)| sentence == index);
            let agents: Vec<u32> = speakers.map(|(agent, _)| agent.0).collect();
            (!agents.is_empty()).then(|| Self { text: text.clone(), agents })
        };
        sentences.iter().enumerate().filter_map(revision).collect()
    }
}

/// Has the `writer` draft what people might say about themselves if they chose each of the target's
/// classes of options.
pub(super) fn draft(
    writer: &mut dyn LanguageModel,
    setting: &str,
    kind: &QuestionKind,
    target: &CalibrationTarget,
    seed: u64,
) -> Result<Vec<String>, Error> {
    let mut stream = RngKey::new(seed, RngDomain::new("drafts").and(&target.name), 0).stream();
    let mut requests = Vec::new();
    let ask = kind.ask.words();
    let lead = kind.lead.words();
    for option in
        target.classes.iter().flat_map(|class| class.options.iter().cycle().take(DRAFTS_PER_CLASS))
    {
        let option_texts: Vec<&str> = kind.options.iter().map(|option| &*option.text).collect();
        let user = format!(
            "Someone was asked: \"{ask}\" They could choose: {}. They said: \"{lead} {}.\" What sort of person does that? \
             Write one short sentence in which they describe their own character.",
            option_texts.join(", "),
            kind.options[*option].text
        );
        let prompt = Prompt {
            system: setting.into(),
            user,
            begun: format!("\"{OPENING}"),
            steering: Vec::new(),
        };
        let stop = &['"', '”', '\n'];
        let seed = stream.random();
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
    let drafts = writer.generate(&requests)?.into_iter().filter(|draft| draft.finished);
    let sentence =
        |text: &str| format!("{OPENING}{}.", text.trim_end().trim_end_matches(['.', ',', '!']));
    Ok(drafts.map(|draft| sentence(&draft.text)).filter(|draft| is_persona(draft, kind)).collect())
}

/// Returns whether a drafted sentence can be used. It must not name an option or a number, because
/// it would then be an instruction and not a description.
fn is_persona(sentence: &str, kind: &QuestionKind) -> bool {
    let spaced = |text: &str| {
        format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " ").trim())
    };
    let is_forbidden = |c: char| c.is_numeric() || c.is_control() || "{}$".contains(c);
    let words = spaced(sentence);
    words.split_whitespace().count() > 2
        && !sentence.contains(is_forbidden)
        && kind.options.iter().all(|option| !words.contains(&spaced(&option.text)))
}

/// Revises some agents, in one round. `shifts[target][sentence][option]` is how far a sentence
/// moves an option's log-probability. Only the first `founders` agents can be revised.
pub(super) fn revise(
    targets: &[CalibrationTarget],
    observed: &ObservedShares,
    shifts: &[Vec<Vec<f64>>],
    revised: &mut SentenceByAgent,
    founders: usize,
    stream: &mut RngStream,
) {
    let mut already_revised = BTreeSet::new();
    for ((CalibrationTarget { classes, .. }, group), shifts) in
        targets.iter().zip(&observed.groups).zip(shifts)
    {
        let gaps: Vec<f64> = classes
            .iter()
            .zip(shares(classes, &group.total.means()))
            .map(|(class, share)| share - class.share)
            .collect();
        let deficits: Vec<f64> = gaps.iter().map(|gap| (-gap).max(0.0)).collect();
        let mut quotas: Vec<usize> =
            gaps.iter().map(|gap| (gap * group.by_agent.len() as f64) as usize).collect();
        let mut agents: Vec<_> =
            group.by_agent.iter().filter(|(agent, _)| agent.index() < founders).collect();
        agents.shuffle(stream);
        for (&agent, sums) in agents {
            let probs = sums.means();
            let from = weighted_index(&shares(classes, &probs), stream.random())
                .filter(|&class| quotas[class] > 0);
            let Some((from, to)) = from
                .zip(weighted_index(&deficits, stream.random()))
                .filter(|_| !already_revised.contains(&agent))
            else {
                continue;
            };
            let old_shift = revised.get(&agent).map(|&sentence| &shifts[sentence]);
            let chance = |shift: &Vec<f64>| {
                let moved: Vec<f64> = (0..probs.len())
                    .map(|option| {
                        probs[option]
                            * libm::exp(shift[option] - old_shift.map_or(0.0, |old| old[option]))
                    })
                    .collect();
                shares(classes, &moved)[to] / moved.iter().sum::<f64>()
            };
            let current_chance = shares(classes, &probs)[to];
            let mut better: Vec<_> = shifts
                .iter()
                .map(chance)
                .enumerate()
                .filter(|&(_, chance)| chance > current_chance + 1e-9)
                .collect();
            better.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            if !better.is_empty() {
                let (sentence, _) = better[stream.random_range(0..better.len().min(TOP_SENTENCES))];
                revised.insert(agent, sentence);
                already_revised.insert(agent);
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
        let mut observed = ObservedShares::new(1, 0);
        let mut revised = SentenceByAgent::new();
        for agent in 0..20 {
            observed.groups[0].add(AgentId(agent), &[0.9, 0.1]);
        }
        let shifts = [vec![vec![2.0, 0.0], vec![0.0, 2.0]]];
        let mut stream = RngKey::new(1, RngDomain::new(""), 0).stream();
        revise(&[target(0.53)], &observed, &shifts, &mut revised, 20, &mut stream);
        // The gap is 0.37, and 0.37 of 20 is 7.4. Only the second sentence helps.
        assert_eq!(Vec::from_iter(revised.into_values()), [1; 7]);
    }
}
