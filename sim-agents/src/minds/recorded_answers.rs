//! Answers from a stored run's tables, so that a tick can be run again without the mind that
//! first answered it.

use std::collections::BTreeMap;

use sim_core::{
    Answer, Call, CallId, CallPurpose, CallResult, Catalog, DecisionId, Line, LineRequest, Mind,
    MindError, Question, RecordedLines, Round, Source, SpeechForm,
};

use super::rating;
use crate::prompt::story;

/// What a run's minds answered and said in one tick.
pub struct RecordedAnswers {
    /// The answers, in the order of their decisions, which are numbered with no gap.
    answers: Vec<(DecisionId, Answer)>,
    lines: RecordedLines,
    calls: Vec<Call>,
}

impl RecordedAnswers {
    /// Links each of the model's answers to the first of its calls.
    pub fn new(
        mut answers: Vec<(DecisionId, Answer)>,
        lines: RecordedLines,
        calls: Vec<Call>,
    ) -> Self {
        let mut first_calls = BTreeMap::new();
        for call in &calls {
            if let (_, Some(decision)) = call.subject {
                first_calls.entry(decision).or_insert(call.id);
            }
        }
        for (decision, answer) in
            answers.iter_mut().filter(|(_, answer)| answer.source == Source::Model)
        {
            answer.call = first_calls.get(decision).copied();
        }
        Self { answers, lines, calls }
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Returns a mind that repeats the tick. It logs no calls. `catalog` is that of the tick's
    /// world.
    pub fn mind<'a>(&'a self, catalog: &'a Catalog) -> RecordedMind<'a> {
        let judgements = self.calls.iter().filter(|call| call.purpose == CallPurpose::Judgement);
        RecordedMind { record: self, catalog, judgements: judgements.collect() }
    }

    fn answer(&self, decision: DecisionId) -> Option<&Answer> {
        let (first, _) = self.answers.first()?;
        let (_, answer) = self.answers.get(decision.0.checked_sub(first.0)? as usize)?;
        Some(answer)
    }

    fn generated_text(&self, id: CallId) -> Option<&str> {
        let at = self.calls.binary_search_by_key(&id, |call| call.id).ok()?;
        match &self.calls[at].exchange.result {
            CallResult::Text { text, .. } => Some(text),
            _ => None,
        }
    }
}

/// A mind that gives a tick's recorded answers.
pub struct RecordedMind<'a> {
    record: &'a RecordedAnswers,
    catalog: &'a Catalog,
    /// The judge's calls that no request has had yet, in order.
    judgements: Vec<&'a Call>,
}

impl RecordedMind<'_> {
    /// Returns a line with its words as they were stored. With `names` it is a story, which has
    /// numbers.
    fn line(
        &self,
        request: &LineRequest,
        names: Option<&[String]>,
    ) -> Result<Option<Line>, MindError> {
        let Some(line) = self.record.lines.get(&(request.conversation, request.decision)) else {
            return Ok(None);
        };
        let Some(names) = names else { return Ok(Some(line.clone())) };
        let text = line.call.and_then(|call| self.record.generated_text(call));
        let (_, numbers) = text
            .and_then(|text| story::read(names, text))
            .ok_or("`calls` lacks a story's numbers")?;
        Ok(Some(Line { numbers, ..line.clone() }))
    }

    /// Returns the next `count` of the judge's calls as ratings, if they were for this request.
    ///
    /// The `utterances` table has no ratings, and a budget may have left any request unanswered. So
    /// a call is matched to a request by its agent, and by the conversation that its prompt quotes.
    fn ratings(&mut self, request: &LineRequest, count: usize) -> Option<Line> {
        let talk = request.situation.words.as_ref()?;
        let first = self.judgements.get(..count)?.first()?;
        let has_talk = talk.iter().all(|(_, text)| first.exchange.prompt.contains(&**text));
        if first.subject != (Some(request.agent), None) || !has_talk {
            return None;
        }
        let call = first.id;
        let scores =
            self.judgements.drain(..count).filter_map(|call| match &call.exchange.result {
                CallResult::Scores(scores) => Some(scores),
                _ => None,
            });
        Some(rating::line(scores.flatten(), call))
    }
}

impl Mind for RecordedMind<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let answer = |decision: DecisionId| {
            let answer = self.record.answer(decision).cloned();
            answer.ok_or_else(|| {
                format!("`decisions` has no row for decision {} in that tick", decision.0).into()
            })
        };
        (0..questions.len()).map(|at| round.decision(at)).map(answer).collect()
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let Some(voice) = &self.catalog.question(round.kind).voice else {
            return Ok(vec![None; requests.len()]);
        };
        let line = |request| match &voice.form {
            SpeechForm::Line => self.line(request, None),
            SpeechForm::Story(names) => self.line(request, Some(names)),
            SpeechForm::Ratings => Ok(self.ratings(request, voice.directions.len())),
        };
        requests.iter().map(line).collect()
    }
}

/// A mind that gives the recorded answers, and shows every round to a `follower` too, so that the
/// follower learns and spends as it did then.
pub struct FollowedMind<'a> {
    pub recorded: RecordedMind<'a>,
    /// The follower is dropped when it fails, as it does on asking for a call that was not
    /// recorded.
    pub follower: Option<&'a mut dyn Mind>,
}

impl Mind for FollowedMind<'_> {
    fn choose(
        &mut self,
        mut round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        self.follower.take_if(|follower| follower.choose(round.part(None), questions).is_err());
        self.recorded.choose(round, questions)
    }

    fn speak(
        &mut self,
        mut round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.follower.take_if(|follower| follower.speak(round.part(None), requests).is_err());
        self.recorded.speak(round, requests)
    }
}

/// A mind that gives the recorded answers up to the end of one decision's round, and then lets
/// another mind answer.
pub struct BranchingMind<'a> {
    pub recorded: RecordedMind<'a>,
    pub until: DecisionId,
    pub afterwards: &'a mut dyn Mind,
}

impl BranchingMind<'_> {
    fn mind_for(&mut self, round: &Round<'_>) -> &mut dyn Mind {
        if round.first_decision <= self.until { &mut self.recorded } else { self.afterwards }
    }
}

impl Mind for BranchingMind<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        self.mind_for(&round).choose(round, questions)
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.mind_for(&round).speak(round, requests)
    }
}
