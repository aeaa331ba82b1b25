//! `[judge]`: a model reads a table's conversation, and rates each player on each dimension. A
//! score is the mean of the ratings, weighted by their probabilities.

use sim_core::{
    LineRequest, Metric, OptionKind, Readership, Reward, RngDomain, SpeechForm, Template, Tick,
    TickError, Voice,
};

use super::TABLE_CONTEXT;
use super::table::GameTable;
use crate::compile::Compiler;
use crate::config::{JudgeConfig, Spanned};
use crate::decision::observation::{ObservationBuilder, PromptKeys};
use crate::metrics::life_reward;
use crate::runtime::{EvalContext, parallel_collect};

/// The judge reads no more lines than this.
const MAX_LINES: usize = 64;
const MAX_DIMENSIONS: usize = 16;

/// These are the reasons that the `rewards` table gives for a missing score.
const UNVOICED: &str = "a turn of the talk had no words";
const TOO_LONG: &str = "the talk had over 64 lines";
const UNASKED: &str = "the judge had no model, or no budget left";
const OFF_SCALE: &str = "the judge's answer was not one of the ratings";

pub(crate) struct GameJudge {
    observation: ObservationBuilder,
    /// A score is missing if the ratings together have less probability than this.
    min_probability: f64,
    /// Each dimension's name, with its lowest and highest score.
    dimensions: Vec<(String, [f64; 2])>,
    first_reward: usize,
}

impl GameJudge {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &JudgeConfig) -> Self {
        let JudgeConfig { ask, lead, cues, ratings, .. } = config;
        let name = &Spanned::new(ask.span(), "judge".into());
        let keys = PromptKeys {
            name,
            persona: &None,
            ask,
            lead,
            cues,
            recall: &None,
            history: &None,
            is_own: false,
        };
        let mut observation = ObservationBuilder::compile(compiler, &keys, TABLE_CONTEXT);
        let texts: Vec<_> =
            ratings.get_ref().iter().take(65).map(|rating| compiler.plain_text(rating)).collect();
        let is_scale = (2..=64).contains(&texts.len())
            && texts
                .iter()
                .enumerate()
                .all(|(index, text)| !text.is_empty() && !texts[..index].contains(text));
        compiler.diagnostics.require(
            is_scale,
            ratings.span(),
            "a judge needs from 2 to 64 different ratings",
        );
        let message = format!("a judge needs from 1 to {MAX_DIMENSIONS} dimensions");
        let fits = (1..=MAX_DIMENSIONS).contains(&config.dimensions.len());
        compiler.diagnostics.require(fits, ask.span(), message);
        let first_reward = compiler.catalog.rewards.len();
        let mut dimensions = vec![];
        let mut directions = vec![];
        for (name, dimension) in compiler.entries(&config.dimensions) {
            let is_free = !life_reward::NAMES.contains(&&**name.get_ref());
            compiler.diagnostics.require(
                is_free,
                name.span(),
                "the life reward has a part of this name",
            );
            let min = compiler.bounded(&dimension.min, -1e6..=1e6);
            dimensions.push((name.to_string(), [min, compiler.bounded(&dimension.max, min..=1e6)]));
            directions.push(compiler.request_sentence(&dimension.ask, TABLE_CONTEXT));
            compiler.catalog.rewards.push(name.to_string());
        }
        let kind = &mut compiler.catalog.questions[observation.id.index()];
        let option = |text: String| OptionKind { name: text.clone(), text, base: 1.0 };
        kind.options = texts.into_iter().map(option).collect();
        let voice = Voice {
            scene: Template::default(),
            directions,
            form: SpeechForm::Ratings,
            readership: Readership::Few,
        };
        observation.set_voice(compiler, voice);
        Self {
            observation,
            min_probability: compiler.bounded_or(&config.min_probability, 0.001, 1e-30..=1.0),
            dimensions,
            first_reward,
        }
    }

    /// Returns the names of a game's metrics, which are the mean scores on each dimension.
    pub(super) fn metrics(&self, game: &str) -> impl Iterator<Item = String> {
        self.dimensions.iter().map(move |(name, _)| format!("{game}.{name}"))
    }

    /// Rates every player, and logs the rewards and their means. `first_metric` is the index of the
    /// first of the game's [`metrics`](Self::metrics).
    pub(super) fn score(
        &self,
        tick: &mut Tick<'_>,
        tables: &[GameTable],
        first_metric: usize,
    ) -> Result<(), TickError> {
        let context = EvalContext::new(tick, RngDomain::new("judge"));
        let cases = parallel_collect(tables.len(), |index, out| {
            let table @ GameTable { talk, .. } = &tables[index];
            let problem = (talk.has_gap || talk.lines.is_empty()).then_some(UNVOICED);
            let problem = problem.or((talk.lines.len() > MAX_LINES).then_some(TOO_LONG));
            let words = talk.latest(MAX_LINES).filter(|_| problem.is_none());
            for (seat, mut scope) in table.scopes(&context) {
                let mut situation = self.observation.situation(&mut scope)?;
                situation.words.clone_from(&words);
                let conversation = talk.conversation.unwrap_or_default();
                let request = LineRequest {
                    is_narrator: true,
                    ..LineRequest::new(scope.me(), situation, conversation)
                };
                out.push((request, (table.seat(seat), problem)));
            }
            Ok(())
        })?;
        let (requests, cases): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        let verdicts = tick.speak(self.observation.id, 0, &requests)?;
        let ratings = tick.catalog().question(self.observation.id).options.len();
        let mut sums = vec![(0.0, 0.0); self.dimensions.len()];
        for ((request, (seat, problem)), verdict) in requests.iter().zip(cases).zip(verdicts) {
            for (index, (&(_, range), (sum, count))) in
                self.dimensions.iter().zip(&mut sums).enumerate()
            {
                let probs =
                    verdict.as_ref().and_then(|verdict| verdict.numbers.chunks(ratings).nth(index));
                let value = probs
                    .ok_or(problem.unwrap_or(UNASKED))
                    .and_then(|probs| expected_score(probs, self.min_probability, range));
                if let Ok(value) = value {
                    *sum += value;
                    *count += 1.0;
                }
                let name = (self.first_reward + index).into();
                tick.log_rewards([Reward { agent: request.agent, name, value, raw: None, seat }]);
            }
        }
        for (name, (sum, count)) in (first_metric..).zip(sums) {
            tick.log_metric(Metric::new(name.into(), (count > 0.0).then(|| sum / count)));
        }
        Ok(())
    }
}

/// Returns the expected score, with the ratings spaced evenly from `min` to `max`.
fn expected_score(
    probs: &[f64],
    min_probability: f64,
    [min, max]: [f64; 2],
) -> Result<f64, &'static str> {
    let total = probs.iter().sum::<f64>();
    let last_step = (probs.len() - 1) as f64;
    let steps: f64 = probs.iter().zip(0..).map(|(prob, step)| prob * f64::from(step)).sum();
    (total >= min_probability)
        .then(|| min + (max - min) * steps / total / last_step)
        .ok_or(OFF_SCALE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_is_the_mean_rating_and_an_answer_off_the_scale_has_none() {
        assert_eq!(expected_score(&[0.125, 0.0, 0.375], 0.01, [-10.0, 0.0]), Ok(-2.5));
        assert_eq!(expected_score(&[0.001, 0.0, 0.003], 0.01, [0.0, 10.0]), Err(OFF_SCALE));
    }
}
