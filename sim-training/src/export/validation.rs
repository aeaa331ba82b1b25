//! Checks an export's settings against a run's worlds, and fills in the defaults that depend on
//! them.

use indexmap::IndexSet;
use sim_core::{AttributeKind, QuestionKind, Source};
use sim_data::StoredRun;
use sim_runner::{Error, leg_world, world_steering};
use sim_worlds::{LIFE_INCREMENT, World};

use super::settings::Export;
use crate::credit::config::{CreditConfig, RewardTerm};

/// By default a rollout goes on for this many increments after its own, since a choice's effects
/// outlast the week that it is made in.
const ROLLOUT_INCREMENTS: u32 = 4;

impl Export {
    /// Returns the credit settings for `run`. Fails if a setting names a reward, question, option,
    /// cue or attribute that none of the run's worlds has.
    pub(super) fn credit_config(&self, run: &StoredRun) -> Result<CreditConfig, Error> {
        let load = |leg| Ok(World::load(&leg_world(run, leg)?)?);
        let worlds: Vec<World> =
            run.manifest().legs.iter().map(load).collect::<Result<_, Error>>()?;
        let catalogs = || worlds.iter().map(|world| &world.catalog);
        let check = |what: &str, name: &str, known: IndexSet<&String>| {
            let names: Vec<&str> = known.into_iter().map(String::as_str).collect();
            let listed = if names.is_empty() { "none".into() } else { names.join(", ") };
            let message =
                format!("{} has no {what} `{name}`; it has: {listed}", run.path().display());
            names.contains(&name).then_some(()).ok_or(Error::Usage(message))
        };

        if worlds.iter().any(|world| !world_steering(world).is_empty()) {
            let run = run.path().display();
            tracing::warn!("{run} was steered, and an exported prompt shows nothing of that");
        }

        let usual: IndexSet<_> = worlds.iter().flat_map(World::default_rewards).collect();
        let increments = worlds.last().and_then(World::life_increments);
        // Alone, increments count at their yearly rate, so that returns have the life reward's scale.
        let weight =
            increments.filter(|_| usual.len() == 1).map_or(1, |increments| increments.a_year);
        let usual: Vec<_> = usual.into_iter().map(|name| (name.clone(), weight.into())).collect();
        let mut terms = Vec::new();
        for (name, weight) in if self.rewards.is_empty() { &usual } else { &self.rewards } {
            let (name, is_raw) =
                name.strip_suffix(".raw").map_or((&**name, false), |stem| (stem, true));
            let rewards = || catalogs().flat_map(|catalog| &catalog.rewards);
            check("reward", name, rewards().collect())?;
            if is_raw {
                let parts = || worlds.iter().flat_map(World::life_reward_parts);
                let is_part = |reward: &&String| parts().any(|part| part == reward);
                check("raw reward", name, rewards().filter(is_part).collect())?;
            }
            if terms.iter().any(|term: &RewardTerm| term.name == name && term.is_raw == is_raw) {
                return Err(Error::Usage(format!("the reward `{name}` is named twice")));
            }
            terms.push(RewardTerm { name: name.into(), is_raw, weight: *weight });
        }
        if terms.is_empty() {
            return Err(Error::Usage(format!(
                "the world of {} has no reward; give it [rewards], [life_reward] or a game",
                run.path().display()
            )));
        }

        let kinds =
            || catalogs().flat_map(|catalog| &catalog.questions).filter(|kind| kind.is_choice());
        let is_usable = |kind: &&QuestionKind| !(kind.has_shortlist && self.format.has_payoffs());
        let usable: IndexSet<_> = kinds().filter(is_usable).map(|kind| &kind.name).collect();
        for name in &self.questions {
            check(&format!("question for `{}` called", self.format.name()), name, usable.clone())?;
        }
        for rule in &self.labels {
            let options = kinds().filter(|kind| !kind.has_shortlist).flat_map(|kind| &kind.options);
            check("option", &rule.option, options.map(|option| &option.name).collect())?;
            for (cue, _) in &rule.cues {
                let cues = catalogs().flat_map(|catalog| &catalog.cues);
                check("cue", cue, cues.map(|known| &known.name).collect())?;
            }
        }
        if let Some(name) = &self.group {
            let attributes = catalogs().flat_map(|catalog| &catalog.attributes);
            let groups = attributes.filter(|attribute| {
                !matches!(attribute.kind, AttributeKind::Number { integer: false, .. })
            });
            let names = groups.map(|attribute| &attribute.name);
            check("attribute to group by called", name, names.collect())?;
        }
        let increments =
            increments.filter(|_| terms.iter().all(|term| term.name == LIFE_INCREMENT));
        let horizon = increments.map_or(0, |increments| ROLLOUT_INCREMENTS * increments.every);
        Ok(CreditConfig {
            terms,
            horizon: self.horizon.unwrap_or(horizon),
            estimates_options: self.uses_log(),
            with_shortlists: kinds()
                .filter(|kind| kind.has_shortlist)
                .map(|kind| kind.name.clone())
                .collect(),
            exit_reward: self.exit_reward,
            discount: self.discount,
            baseline: self.baseline,
            turn_decay: self.turn_decay,
            group: self.group.clone(),
            labels: self.labels.clone(),
            shaping: self.shaping,
            top: self.top,
            by_situation: self.by_situation,
            sources: if self.sources.is_empty() {
                usual_sources(run)?
            } else {
                self.sources.clone()
            },
            questions: match self.questions.is_empty() {
                true => usable.into_iter().cloned().collect(),
                false => self.questions.clone(),
            },
            test_share: self.test_share,
        })
    }
}

/// Returns the sources that answered in a run, without the rules unless they answered everything.
fn usual_sources(run: &StoredRun) -> Result<Vec<Source>, Error> {
    let mut has_answered = [false; Source::ALL.len()];
    run.scan("decisions").each(["source"], |[name]| {
        let place = Source::ALL.iter().position(|source| name.text() == Some(source.name()));
        place.into_iter().for_each(|place| has_answered[place] = true);
    })?;
    let is_usual = |&source: &Source| has_answered[source as usize] && source != Source::Rules;
    let sources: Vec<_> = Source::ALL.into_iter().filter(is_usual).collect();
    Ok(if sources.is_empty() { vec![Source::Rules] } else { sources })
}
