//! An export's settings, checked against a run's worlds.

use indexmap::IndexSet;
use sim_core::AttributeKind;
use sim_data::StoredRun;
use sim_runner::Error;
use sim_worlds::World;

use super::Export;
use crate::credit::{Recipe, Term};

impl Export {
    pub(super) fn recipe(&self, run: &StoredRun) -> Result<Recipe, Error> {
        let load = |leg| Ok(World::load(&sim_runner::text(run, leg)?)?);
        let worlds: Vec<World> =
            run.manifest().legs.iter().map(load).collect::<Result<_, Error>>()?;
        let catalogs = || worlds.iter().map(|world| &world.catalog);
        let check = |what: &str, name: &str, known: IndexSet<&String>| {
            let names: Vec<&str> = known.into_iter().map(String::as_str).collect();
            let has = if names.is_empty() { "none".into() } else { names.join(", ") };
            let message = format!("{} has no {what} `{name}`; it has: {has}", run.path().display());
            names.contains(&name).then_some(()).ok_or(Error::Usage(message))
        };

        if worlds.iter().any(|world| !sim_runner::steering(world).is_empty()) {
            let run = run.path().display();
            tracing::warn!("{run} was steered, and an exported prompt shows nothing of that");
        }

        let usual: IndexSet<_> = worlds.iter().flat_map(World::usual_rewards).collect();
        let usual: Vec<_> = usual.into_iter().map(|name| (name.clone(), 1.0)).collect();
        let mut terms = Vec::new();
        for (name, weight) in if self.rewards.is_empty() { &usual } else { &self.rewards } {
            let (name, is_raw) =
                name.strip_suffix(".raw").map_or((&**name, false), |it| (it, true));
            check("reward", name, catalogs().flat_map(|it| &it.rewards).collect())?;
            if is_raw {
                let parts = catalogs().flat_map(|it| &it.rewards);
                check(
                    "raw reward",
                    name,
                    parts.filter(|&it| usual.iter().all(|its| its.0 != *it)).collect(),
                )?;
            }
            if terms.iter().any(|it: &Term| (&*it.name, it.is_raw) == (name, is_raw)) {
                return Err(Error::Usage(format!("the reward `{name}` is named twice")));
            }
            terms.push(Term { name: name.into(), is_raw, weight: *weight });
        }
        if terms.is_empty() {
            return Err(Error::Usage(format!(
                "the world of {} has no reward; give it [rewards], [life_reward] or a game",
                run.path().display()
            )));
        }

        let kinds = || catalogs().flat_map(|it| &it.questions).filter(|kind| kind.is_choice());
        let is_usable = |kind: &&sim_core::QuestionKind| {
            !(kind.among_people && self.format.has_counterfactuals())
        };
        let usable: IndexSet<_> = kinds().filter(is_usable).map(|kind| &kind.name).collect();
        for name in &self.questions {
            check(&format!("question for `{}` called", self.format.name()), name, usable.clone())?;
        }
        for rule in &self.labels {
            let options = kinds().filter(|kind| !kind.among_people).flat_map(|kind| &kind.options);
            check("option", &rule.option, options.map(|option| &option.name).collect())?;
            for (cue, _) in &rule.cues {
                check("cue", cue, catalogs().flat_map(|it| &it.cues).map(|it| &it.name).collect())?;
            }
        }
        if let Some(name) = &self.group {
            let attributes = catalogs().flat_map(|it| &it.attributes);
            let groups = attributes
                .filter(|it| !matches!(it.kind, AttributeKind::Number { integer: false, .. }));
            check("attribute to group by called", name, groups.map(|it| &it.name).collect())?;
        }
        Ok(Recipe {
            terms,
            exit_reward: self.exit_reward,
            discount: self.discount,
            baseline: self.baseline,
            turn_decay: self.turn_decay,
            group: self.group.clone(),
            labels: self.labels.clone(),
            shaping: self.shaping,
            top: self.top,
            by_situation: self.by_situation,
            sources: self.sources.clone(),
            questions: match self.questions.is_empty() {
                true => usable.into_iter().cloned().collect(),
                false => self.questions.clone(),
            },
            test_share: self.test_share,
        })
    }
}
