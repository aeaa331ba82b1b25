//! Answers from a stored run's tables, so that a tick can be run again without the mind that
//! first answered it.

use std::collections::BTreeMap;

use sim_core::{
    Answer, Call, CallId, CallPurpose, CallResult, Catalog, DecisionId, Line, LineRequest, Mind,
    MindError, Question, QuestionId, RecordedLine, RecordedLines, Round, SpeechForm, Verdict,
};

use super::{rating, referee};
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
        // The table has the call of the person who was picked, and an answer has the first person's.
        for (decision, answer) in answers.iter_mut().filter(|(_, answer)| answer.call.is_some()) {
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

    fn line(&self, request: &LineRequest) -> Option<&RecordedLine> {
        self.lines.get(&(request.conversation, request.decision))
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
        let Some(RecordedLine { line, .. }) = self.record.line(request) else { return Ok(None) };
        // An external agent's story has no call, and no numbers.
        let Some(names) = names.filter(|_| line.call.is_some()) else {
            return Ok(Some(line.clone()));
        };
        let text = line.call.and_then(|call| self.record.generated_text(call));
        let (_, numbers) = text
            .and_then(|text| story::read(names, text))
            .ok_or("`calls` lacks a story's numbers")?;
        Ok(Some(Line { numbers, ..line.clone() }))
    }

    /// Returns the referee's verdict on a request, if it gave one. The verb is the move of the
    /// action's utterance, and the vector is in a call.
    fn verdict(&self, referee: QuestionId, request: &LineRequest) -> Option<Line> {
        let own =
            |call: &&Call| call.question == referee && call.subject == referee::subject(request);
        let mut calls = self.record.calls.iter().filter(own);
        let call = Some(calls.next()?.id);
        let vector = calls.find_map(|call| match &call.exchange.result {
            CallResult::Vector(vector) => Some(vector.clone()),
            _ => None,
        });
        let name = &self.record.line(request)?.option;
        let mut options = self.catalog.question(referee).options.iter();
        let verb = options.position(|option| option.name == *name && name != "none");
        let verdict = Verdict { verb, vector: vector.unwrap_or_default() };
        Some(Line { verdict: Some(Box::new(verdict)), call, ..Line::default() })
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
            SpeechForm::Line | SpeechForm::Action { .. } => self.line(request, None),
            SpeechForm::Verdict(_) => Ok(self.verdict(round.kind, request)),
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
