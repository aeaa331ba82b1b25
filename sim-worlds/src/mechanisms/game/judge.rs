//! `[judge]`: a model reads a table's talk, and rates each player on each dimension. A score is the
//! mean of the ratings, by their probabilities.

use sim_core::{
    LineRequest, Metric, OptionKind, Reward, RngDomain, SpeechForm, Template, Tick, TickError,
    Voice,
};

use super::AT_TABLE;
use super::table::GameTable;
use crate::compile::Compiler;
use crate::config::{JudgeConfig, Spanned};
use crate::decision::observation::{ObservationBuilder, PromptKeys};
use crate::runtime::{EvalContext, gather};

/// The judge reads no more lines than this.
const MAX_LINES: usize = 64;
const MAX_DIMENSIONS: usize = 16;

const UNVOICED: &str = "a turn of the talk had no words";
const TOO_LONG: &str = "the talk had over 64 lines";
const UNASKED: &str = "the judge had no model, or no budget left";
const OFF_SCALE: &str = "the judge's answer was not one of the ratings";

pub(crate) struct GameJudge {
    view: ObservationBuilder,
    least: f64,
    /// Each one's name, and its lowest and highest score.
    dimensions: Vec<(String, [f64; 2])>,
    first_reward: usize,
}

impl GameJudge {
    pub(crate) fn compile(c: &mut Compiler<'_>, file: &JudgeConfig) -> Self {
        let JudgeConfig { ask, lead, cues, ratings, .. } = file;
        let name = &Spanned::new(ask.span(), "judge".into());
        let wording =
            PromptKeys { name, persona: &None, ask, lead, cues, recall: &None, is_own: false };
        let view = ObservationBuilder::compile(c, &wording, AT_TABLE);
        let texts: Vec<_> = ratings.get_ref().iter().take(65).map(|it| c.plain_text(it)).collect();
        let is_scale = (2..=64).contains(&texts.len())
            && texts.iter().enumerate().all(|(at, it)| !it.is_empty() && !texts[..at].contains(it));
        c.diagnostics.require(
            is_scale,
            ratings.span(),
            "a judge needs from 2 to 64 different ratings",
        );
        let message = format!("a judge needs from 1 to {MAX_DIMENSIONS} dimensions");
        let fits = (1..=MAX_DIMENSIONS).contains(&file.dimensions.len());
        c.diagnostics.require(fits, ask.span(), message);
        let (first_reward, mut dimensions, mut directions) =
            (c.catalog.rewards.len(), vec![], vec![]);
        for (name, dimension) in c.entries(&file.dimensions) {
            let is_free = !crate::metrics::life_reward::NAMES.contains(&&**name.get_ref());
            c.diagnostics.require(is_free, name.span(), "the life reward has a part of this name");
            let min = c.bounded(&dimension.min, -1e6..=1e6);
            dimensions.push((name.to_string(), [min, c.bounded(&dimension.max, min..=1e6)]));
            directions.push(c.sentence(&dimension.ask, AT_TABLE));
            c.catalog.rewards.push(name.to_string());
        }
        let kind = &mut c.catalog.questions[view.id.index()];
        let option = |text: String| OptionKind { name: text.clone(), text, base: 1.0 };
        kind.options = texts.into_iter().map(option).collect();
        kind.voice =
            Some(Voice { scene: Template::default(), directions, form: SpeechForm::Ratings });
        Self {
            view,
            least: c.bounded_or(&file.min_probability, 0.001, 1e-30..=1.0),
            dimensions,
            first_reward,
        }
    }

    /// A game's metrics: the mean score on each dimension.
    pub(super) fn metrics(&self, game: &str) -> impl Iterator<Item = String> {
        self.dimensions.iter().map(move |(name, _)| format!("{game}.{name}"))
    }

    /// `first_metric` is the first of the game's [`metrics`](Self::metrics).
    pub(super) fn score(
        &self,
        tick: &mut Tick<'_>,
        tables: &[GameTable],
        first_metric: usize,
    ) -> Result<(), TickError> {
        let moment = EvalContext::of(tick, RngDomain::new("judge"));
        let cases = gather(tables.len(), |index, out| {
            let table @ GameTable { talk, .. } = &tables[index];
            let flaw = (talk.has_gap || talk.lines.is_empty()).then_some(UNVOICED);
            let flaw = flaw.or((talk.lines.len() > MAX_LINES).then_some(TOO_LONG));
            let words = talk.latest(MAX_LINES).filter(|_| flaw.is_none());
            for (seat, mut scope) in table.scopes(&moment) {
                let mut situation = self.view.situation(&mut scope)?;
                situation.words.clone_from(&words);
                let request = LineRequest {
                    agent: scope.me,
                    is_narrator: true,
                    situation,
                    conversation: talk.conversation.unwrap_or_default(),
                    decision: None,
                    option: 0,
                    said: Vec::new(),
                    turns_left: 0,
                };
                out.push((request, (table.seat(seat), flaw)));
            }
            Ok(())
        })?;
        let (requests, cases): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        let verdicts = tick.speak(self.view.id, 0, &requests)?;
        let ratings = tick.society().catalog().question(self.view.id).options.len();
        let mut sums = vec![(0.0, 0.0); self.dimensions.len()];
        for ((request, (seat, flaw)), verdict) in requests.iter().zip(cases).zip(verdicts) {
            for (at, (&(_, range), sum)) in self.dimensions.iter().zip(&mut sums).enumerate() {
                let probs = verdict.as_ref().and_then(|it| it.numbers.chunks(ratings).nth(at));
                let value =
                    probs.ok_or(flaw.unwrap_or(UNASKED)).and_then(|it| mean(it, self.least, range));
                *sum = value.map_or(*sum, |value| (sum.0 + value, sum.1 + 1.0));
                let name = (self.first_reward + at).into();
                tick.log_rewards([Reward { agent: request.agent, name, value, raw: None, seat }]);
            }
        }
        for (name, (sum, count)) in (first_metric..).zip(sums) {
            tick.log_metric(Metric {
                name: name.into(),
                value: (count > 0.0).then(|| sum / count),
            });
        }
        Ok(())
    }
}

fn mean(probs: &[f64], least: f64, [min, max]: [f64; 2]) -> Result<f64, &'static str> {
    let (total, top) = (probs.iter().sum::<f64>(), (probs.len() - 1) as f64);
    let steps: f64 = probs.iter().zip(0..).map(|(prob, step)| prob * f64::from(step)).sum();
    (total >= least).then(|| min + (max - min) * steps / total / top).ok_or(OFF_SCALE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_is_the_mean_rating_and_an_answer_off_the_scale_has_none() {
        assert_eq!(mean(&[0.125, 0.0, 0.375], 0.01, [-10.0, 0.0]), Ok(-2.5));
        assert_eq!(mean(&[0.001, 0.0, 0.003], 0.01, [0.0, 10.0]), Err(OFF_SCALE));
    }
}
