//! What a mind answered in one tick, so that a branch can live the tick again up to its decision.

use sim_core::{Answer, DecisionId, Line, LineRequest, Mind, MindError, Question, Round};

#[derive(Default)]
pub struct RecordedAnswers {
    answers: Vec<Vec<Answer>>,
    lines: Vec<Vec<Option<Line>>>,
}

impl RecordedAnswers {
    /// A mind that lets `mind` answer, and keeps what it says.
    pub fn recording<'a>(&'a mut self, mind: &'a mut dyn Mind) -> impl Mind {
        Recording { answers_of_tick: self, mind }
    }

    /// A mind that repeats the tape to the end of this decision's round, and then lets `mind` answer.
    pub fn playing<'a>(&'a self, until: DecisionId, mind: &'a mut dyn Mind) -> impl Mind {
        Playing { answers: self.answers.iter(), lines: self.lines.iter(), until, mind }
    }
}

struct Recording<'a> {
    answers_of_tick: &'a mut RecordedAnswers,
    mind: &'a mut dyn Mind,
}

impl Mind for Recording<'_> {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        self.mind
            .choose(round, asked)
            .inspect(|answers| self.answers_of_tick.answers.push(answers.clone()))
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.mind
            .speak(round, requests)
            .inspect(|lines| self.answers_of_tick.lines.push(lines.clone()))
    }
}

struct Playing<'a> {
    answers: std::slice::Iter<'a, Vec<Answer>>,
    lines: std::slice::Iter<'a, Vec<Option<Line>>>,
    until: DecisionId,
    mind: &'a mut dyn Mind,
}

impl Mind for Playing<'_> {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        match self.answers.next().filter(|_| round.first_decision <= self.until) {
            Some(answers) => Ok(answers.clone()),
            None => self.mind.choose(round, asked),
        }
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        match self.lines.next().filter(|_| round.first_decision <= self.until) {
            Some(lines) => Ok(lines.clone()),
            None => self.mind.speak(round, requests),
        }
    }
}
