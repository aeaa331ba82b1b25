//! Writes the warnings that a reader should see before trusting a run.

use sim_core::{FitPrior, Source};
use sim_data::{Leg, Manifest, ModelRecord};
use sim_worlds::{MindKind, World};

use super::counters::RunCounters;
use super::run_summary::QuestionSummary;
use super::world_health::no_decisions_warning;
use crate::minds::setup;

/// With fewer audits than this, the student's error is too uncertain to warn about.
const ENOUGH_AUDITS: u64 = 20;

impl RunCounters {
    pub(crate) fn warnings(&self, world: &World, manifest: &Manifest) -> Vec<String> {
        let mut warnings = self.health.warnings(world);
        if manifest.tick > 0 && self.questions.iter().all(|question| question.decisions == 0) {
            warnings.extend(no_decisions_warning(world));
        }
        for name in &world.catalog.interventions {
            let is_to_come = world
                .scheduled_interventions()
                .any(|(scheduled, at)| scheduled == name && at <= manifest.ticks);
            match self.treated.get(name) {
                Some(0) => warnings.push(format!("the intervention `{name}` applied to nobody")),
                None if manifest.tick > 0 && !is_to_come => {
                    warnings.push(format!(
                        "the intervention `{name}` had not begun by tick {}",
                        manifest.tick
                    ));
                }
                _ => {}
            }
        }
        for (name, (untold, due)) in self.stories.iter().filter(|(_, (untold, _))| *untold > 0) {
            if world
                .catalog
                .questions
                .iter()
                .any(|kind| kind.name == *name && kind.repertoire() > 0)
            {
                warnings.push(format!(
                    "{untold} of the {due} `{name}` actions had no effects, since the referee had no model or no tokens; raise --budget, or give `{name}_referee` a group with the mind `model`"
                ));
                continue;
            }
            let why = match world.mind.kind {
                MindKind::Rules => "; stories need a model",
                _ if self.is_shared => "; an experiment tells them only under --mind model",
                _ if world.mind.speech == 0.0 => "; mind.speech is 0",
                MindKind::Hybrid => "; raise --budget, or mind.speech",
                MindKind::Model => "",
            };
            warnings.push(format!(
                "{untold} of the {due} `{name}` stories were not told, and had no effects{why}"
            ));
        }
        for (reason, count) in &self.unjudged {
            warnings.push(format!("{count} of the judge's scores are null, since {reason}"));
        }
        warnings.extend(self.fits_of_other_models(world, manifest.last_leg()));
        if setup::count_minds(world, manifest.last_leg(), MindKind::Hybrid) > 0 {
            warnings.extend(self.shortfalls(world, manifest));
        }
        warnings
    }

    /// Returns a warning for each model that has no part in a fit, since the fit was not made with it.
    fn fits_of_other_models(&self, world: &World, leg: &Leg) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, mind) in world.minds().enumerate().filter(|(_, mind)| mind.calibrate) {
            let Some(model) = leg.model_of(world.catalog.group(index.into())) else { continue };
            let model = model.public_name();
            for (kind, summary) in world.catalog.questions.iter().zip(&self.questions) {
                if kind.fit.as_ref().is_some_and(|fit| !fit.is_for(model, mind.is_chat()))
                    && summary.sources.contains_key(&Source::Fit)
                {
                    let name = &kind.name;
                    warnings.push(format!(
                        "{model} had no part in `{name}`, whose fit to people's choices was not made with that model and form; fit it again with `populace calibrate --choices`, or let the model decide with --set fits.{name}.when=false"
                    ));
                }
            }
        }
        warnings.dedup();
        warnings
    }

    /// Returns warnings about what a hybrid run could not have its model answer, audit or voice.
    fn shortfalls(&self, world: &World, manifest: &Manifest) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut unaudited = Vec::new();
        let model = manifest.last_leg().model.as_ref().map(ModelRecord::public_name);
        for QuestionSummary { name, decisions, sources, audits, student_error, average_error } in
            &self.questions
        {
            let scripted = self.scripted.get(name).unwrap_or(&0);
            if let Some(count @ 1..) = sources.get(&Source::Rules).map(|all| all - scripted) {
                let why = if world.mind.only.is_some() {
                    "for the agents that `mind.only` leaves out, or while the student was untaught"
                } else if manifest
                    .legs
                    .iter()
                    .any(|leg| leg.models().next().is_none() && leg.budget_until > leg.after)
                {
                    "in a leg of the run that had no model, or while the student was untaught"
                } else {
                    "while the student was untaught; raise --budget"
                };
                warnings.push(format!(
                    "the rules answered {count} of the {decisions} `{name}` decisions, {why}"
                ));
            }
            let is_scaled = |fit: &FitPrior| {
                model.and_then(|model| fit.scale_for(model, world.mind.is_chat())).is_some()
            };
            let fit = world
                .catalog
                .questions
                .iter()
                .find(|kind| kind.name == *name)
                .and_then(|kind| kind.fit.as_ref());
            let has_student = sources.contains_key(&Source::Student)
                || (sources.contains_key(&Source::Fit) && fit.is_some_and(is_scaled));
            if has_student && *audits == 0 {
                unaudited.push(format!("`{name}`"));
            } else if *audits >= ENOUGH_AUDITS && student_error >= average_error {
                warnings.push(format!(
                    "on `{name}` the student is no closer to the model than its average answer is"
                ));
            }
        }
        // An experiment pools the audits of all its seeds, and voices no conversation.
        if self.is_shared {
            return warnings;
        }
        if !unaudited.is_empty() {
            let names = unaudited.join(", ");
            warnings.push(format!(
                "with no audit, the student's error is unknown on {names}; raise --budget"
            ));
        }
        if world.mind.speech > 0.0 && self.could_voice && self.voiced_turns == 0 {
            warnings.push("no conversation was voiced; raise --budget, or mind.speech".into());
        }
        if let (all, missed @ 1..) = self.focal_decisions {
            warnings.push(format!("the model did not answer {missed} of the focal agents' {all} decisions; raise --budget"));
        }
        warnings
    }
}
