//! The probe, which tests an author's expectations. It scores the same agents' full prompts with
//! and without one cue or memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use sim_core::{Catalog, CueId, Expectation, Factor, PerOption, QuestionId, QuestionKind};
use sim_llm::{LanguageModel, Scored};

use crate::Error;
use crate::calibration::{Calibration, column_means};
use crate::distill::pilot_case::PilotCase;
use crate::distill::pilot_run::PilotRun;
use crate::distill::question_model::{DistillContext, QuestionModel};
use crate::prompt::PromptBuilder;
use crate::prompt::order::OptionOrder;
use crate::settings::ModelMindSettings;
use crate::tuned::{is_sft, sft_reference};

/// The median shift in log-odds, in the expected direction, at which an expectation passes.
pub const PASSING_SHIFT: f32 = 0.2;

/// The result of testing one expectation.
pub struct ProbeFinding {
    /// For each agent, the change in the option's log-odds when the cue or memory is added.
    pub shifts: Vec<f32>,
    pub median: f32,
    pub passed: bool,
}

/// Returns one finding for each expectation.
///
/// `panel_pilot` is the pilot run that a real run would calibrate on, and `agent_pilot` is the one
/// that the `agents` are drawn from. `on_progress` is told the number of findings so far.
pub fn probe(
    catalog: &Arc<Catalog>,
    expectations: &[Expectation],
    [panel_pilot, agent_pilot]: [PilotRun; 2],
    agents: usize,
    model: &mut dyn LanguageModel,
    settings: ModelMindSettings,
    on_progress: &dyn Fn(usize),
) -> Result<Vec<ProbeFinding>, Error> {
    // The probe tests the model, which a fit would leave with no panel.
    let mut unfitted = Catalog::clone(catalog);
    unfitted.questions.iter_mut().for_each(|kind| kind.fit = None);
    let context = &DistillContext::new(Arc::new(unfitted), panel_pilot, settings);
    let mut findings = Vec::new();
    for group in expectations.chunk_by(|a, b| a.question == b.question) {
        let id = group[0].question;
        let kind = catalog.question(id);
        let cases = varied_cases(&agent_pilot, id, kind, agents)?;
        // Between two options, offsets and base rates cancel out of a shift.
        let calibration = if context.settings.calibrate && kind.options.len() > 2 {
            let question_model = QuestionModel::new(context, id)?;
            let requests = question_model.panel_requests(context);
            let base = logprobs(model.score_with_base(&requests)?);
            let mut reference = question_model.reference_cases(&base);
            if context.settings.is_adapter {
                let own = logprobs(model.score(&requests)?);
                if is_sft(&context.settings, &reference, &own) {
                    reference = sft_reference(kind, reference, &own);
                }
            }
            Calibration::new(kind, &reference)
        } else {
            Calibration::off(kind)
        };

        let mut requests = Vec::new();
        for expectation in group {
            for (index, case) in cases.iter().enumerate() {
                let order = context.settings.order(OptionOrder::nth(index));
                let pair = case.contrast(catalog, kind, expectation.factor);
                let prompt_builder = context.prompt_builder(id, *case);
                requests.extend(
                    pair.map(|case| prompt_builder.choice(case.agent, &case.situation, order)),
                );
            }
        }
        let scores = model.score(&requests)?;
        for (expectation, scores) in group.iter().zip(scores.chunks(2 * agents)) {
            let log_odds =
                |scored: &Scored| calibration.log_odds(&scored.logprobs, expectation.option);
            let shifts: Vec<f32> =
                scores.chunks(2).map(|pair| log_odds(&pair[1]) - log_odds(&pair[0])).collect();
            let mut sorted = shifts.clone();
            sorted.sort_by(f32::total_cmp);
            let median = sorted[(agents - 1) / 2].midpoint(sorted[agents / 2]);
            let passed = (if expectation.raises { median } else { -median }) >= PASSING_SHIFT;
            findings.push(ProbeFinding { shifts, median, passed });
        }
        on_progress(findings.len());
    }
    Ok(findings)
}

/// Returns how far each of the `cues` moves each option's log-probability, as a mean over the
/// prompts of a few `agents` that lack it.
pub fn cue_shifts(
    (catalog, chat): (&Catalog, bool),
    id: QuestionId,
    cues: &[CueId],
    (pilot, agents): (&PilotRun, usize),
    model: &mut dyn LanguageModel,
) -> Result<Vec<Vec<f64>>, Error> {
    let kind = catalog.question(id);
    let mut requests = Vec::new();
    for (index, case) in varied_cases(pilot, id, kind, agents)?.into_iter().enumerate() {
        let with =
            |&cue: &CueId| case.contrast(catalog, kind, Factor::Cue(cue))[1].situation.clone();
        let prompt_builder = PromptBuilder { catalog, kind, people: case, chat };
        let situations = [case.situation.clone()].into_iter().chain(cues.iter().map(with));
        requests.extend(situations.map(|situation| {
            prompt_builder.choice(case.agent, &situation, OptionOrder::nth(index))
        }));
    }
    let scores = logprobs(model.score(&requests)?);
    let mean =
        |at| column_means(&scores.iter().skip(at).step_by(cues.len() + 1).collect::<Vec<_>>());
    let shift =
        |at| mean(at).into_iter().zip(mean(0)).map(|(with, without)| with - without).collect();
    Ok((1..=cues.len()).map(shift).collect())
}

fn logprobs(results: Vec<Scored>) -> Vec<PerOption> {
    results.into_iter().map(|scored| scored.logprobs.into()).collect()
}

/// Returns `needed` cases. An agent has more than one only if too few agents were asked.
fn varied_cases<'a>(
    pilot: &'a PilotRun,
    id: QuestionId,
    kind: &QuestionKind,
    needed: usize,
) -> Result<Vec<&'a PilotCase>, Error> {
    let mut seen = BTreeSet::new();
    let real = pilot.cases(id).iter().filter(|_| pilot.has_come_up(id));
    let (firsts, repeats): (Vec<_>, Vec<_>) = real.partition(|case| seen.insert(case.agent));
    let cases: Vec<&PilotCase> = firsts.into_iter().chain(repeats).take(needed).collect();
    if cases.len() < needed {
        return Err(Error::TooFewCases { question: kind.name.clone(), found: cases.len(), needed });
    }
    Ok(cases)
}
