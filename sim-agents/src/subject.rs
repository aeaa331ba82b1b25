//! One kind of question, as a mind knows it: its panel, its calibration and its student.

use serde::{Deserialize, Serialize};
use sim_core::{
    Audit, Call, CallPurpose, Catalog, People, Question, QuestionId, QuestionKind, Shares,
};
use sim_llm::ScoreRequest;
use smallvec::SmallVec;

use crate::budget::affordable;
use crate::calibration::{Calibration, total_variation};
use crate::features::{Features, Sparse};
use crate::oracle::{Errand, Oracle};
use crate::prompt::Wording;
use crate::rehearsal::{Case, Rehearsal};
use crate::rules::normalised;
use crate::student::Student;
use crate::{Error, Settings, lessons};

/// The most opening lessons for one kind. Past these, a budget is better spent on live audits.
const MAX_LESSONS: usize = 256;

/// What is fixed about a kind of question.
pub(crate) struct Subject {
    pub(crate) id: QuestionId,
    features: Features,
    /// Of each rehearsed case.
    case_features: Vec<Sparse>,
    /// Indices of rehearsed cases.
    panel: Vec<usize>,
}

/// What has been learned about a kind of question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub(crate) calibration: Calibration,
    student: Student,
    /// For each option, its summed probability over the questions where it was legal, and their
    /// number: the model's average answer, which the student must beat.
    average: Vec<(f64, f64)>,
}

/// What a subject is taught from and in.
#[derive(Clone, Copy)]
pub(crate) struct Classroom<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) rehearsal: &'a Rehearsal,
    pub(crate) settings: &'a Settings,
}

impl<'a> Classroom<'a> {
    pub(crate) fn wording(self, kind: QuestionId, people: &'a dyn People) -> Wording<'a> {
        Wording {
            catalog: self.catalog,
            kind: self.catalog.question(kind),
            people,
            chat: self.settings.chat,
        }
    }
}

impl Subject {
    pub(crate) fn new(room: Classroom<'_>, id: QuestionId) -> Result<Self, Error> {
        let Classroom { catalog, rehearsal, settings } = room;
        let features = Features::new(catalog, catalog.question(id))?;
        let of = |case: &Case| features.of(catalog, &rehearsal.people, case.agent, &case.situation);
        let case_features: Vec<Sparse> = rehearsal.cases(id).iter().map(of).collect();
        let panel = lessons::representative(&case_features, features.count(), settings.panel);
        Ok(Self { id, features, case_features, panel })
    }

    pub(crate) fn panel_requests(&self, room: Classroom<'_>) -> Vec<ScoreRequest> {
        self.requests(room, &self.panel)
    }

    /// Scores the panel, which gives the calibration and is the student's first lesson. Returns the
    /// tokens used as well.
    pub(crate) fn open(
        &self,
        room: Classroom<'_>,
        oracle: &mut Oracle,
        calls: &mut Vec<Call>,
    ) -> Result<(Knowledge, usize), Error> {
        let kind = room.catalog.question(self.id);
        if self.panel.is_empty() {
            return Err(Error::NoCases(kind.name.clone()));
        }
        let mut knowledge = self.untaught(kind);
        let errand =
            Errand { calls, question: self.id, purpose: CallPurpose::Panel, subjects: &[] };
        let reply = oracle.score(&self.panel_requests(room), errand)?;
        if room.settings.calibrate {
            knowledge.calibration = Calibration::from_panel(kind, &reply.results);
        }
        knowledge.student.learn(self.features_of(&self.panel).zip(&reply.results));
        if !kind.among_people {
            let legal = (0..kind.options.len()).collect();
            for (&case, scores) in self.panel.iter().zip(reply.results) {
                let Case { agent, situation } = room.rehearsal.cases(self.id)[case].clone();
                let question = Question {
                    agent,
                    situations: [situation].into(),
                    legal,
                    weights: Shares::new(),
                };
                knowledge
                    .count(&question, &knowledge.calibration.probs(kind, &question, &[scores]));
            }
        }
        Ok((knowledge, reply.tokens))
    }

    /// Knowledge that owes nothing to a panel.
    pub(crate) fn untaught(&self, kind: &QuestionKind) -> Knowledge {
        Knowledge {
            calibration: Calibration::off(kind),
            student: Student::new(self.features.count(), kind.options.len()),
            average: vec![(0.0, 0.0); kind.options.len()],
        }
    }

    /// Spends up to `limit` tokens on the cases that teach most, and returns what it spent.
    pub(crate) fn drill(
        &self,
        room: Classroom<'_>,
        knowledge: &mut Knowledge,
        oracle: &mut Oracle,
        calls: &mut Vec<Call>,
        limit: usize,
    ) -> Result<usize, Error> {
        let mut cases =
            lessons::instructive(&self.case_features, knowledge.student.uncertainty(), MAX_LESSONS);
        cases.retain(|case| !self.panel.contains(case));
        let requests = self.requests(room, &cases);
        let count =
            affordable(requests.len(), limit, |count| oracle.model.score_cost(&requests[..count]))?;
        let errand =
            Errand { calls, question: self.id, purpose: CallPurpose::Lesson, subjects: &[] };
        let reply = oracle.score(&requests[..count], errand)?;
        knowledge.student.learn(self.features_of(&cases).zip(&reply.results));
        Ok(reply.tokens)
    }

    /// The student's answer.
    pub(crate) fn guess(
        &self,
        knowledge: &Knowledge,
        wording: &Wording<'_>,
        question: &Question,
    ) -> Shares {
        let scores: SmallVec<[Shares; 3]> = self
            .situations(wording, question)
            .map(|features| knowledge.student.predict(&features))
            .collect();
        knowledge.calibration.probs(wording.kind, question, &scores)
    }

    /// How far the student, and the average answer, are from the model's `probs`.
    pub(crate) fn audit(
        &self,
        knowledge: &Knowledge,
        wording: &Wording<'_>,
        question: &Question,
        probs: &[f32],
    ) -> Audit {
        let student_probs = self.guess(knowledge, wording, question);
        let average = (0..probs.len()).map(|alternative| {
            match knowledge.average[question.option(alternative)] {
                (sum, count) if count > 0.0 => (sum / count).max(1e-30) as f32,
                _ => 1.0,
            }
        });
        let average_error = total_variation(&normalised(average.collect()), probs);
        Audit {
            student_error: total_variation(&student_probs, probs),
            student_probs,
            average_error,
        }
    }

    /// `scores` has an entry for each situation of each question.
    pub(crate) fn learn(
        &self,
        knowledge: &mut Knowledge,
        wording: &Wording<'_>,
        questions: &[&Question],
        scores: &[Shares],
    ) {
        knowledge.student.learn(
            questions.iter().flat_map(|question| self.situations(wording, question)).zip(scores),
        );
    }

    fn situations(
        &self,
        wording: &Wording<'_>,
        question: &Question,
    ) -> impl Iterator<Item = Sparse> {
        let Wording { catalog, people, .. } = *wording;
        question
            .situations
            .iter()
            .map(move |situation| self.features.of(catalog, people, question.agent, situation))
    }

    fn features_of(&self, cases: &[usize]) -> impl Iterator<Item = Sparse> {
        cases.iter().map(|&case| self.case_features[case].clone())
    }

    fn requests(&self, room: Classroom<'_>, cases: &[usize]) -> Vec<ScoreRequest> {
        let wording = room.wording(self.id, &room.rehearsal.people);
        let cases = cases.iter().map(|&case| &room.rehearsal.cases(self.id)[case]);
        cases.map(|case| wording.choice(case.agent, &case.situation)).collect()
    }
}

impl Knowledge {
    /// Adds an answer of the model's to its average.
    pub(crate) fn count(&mut self, question: &Question, probs: &[f32]) {
        for (option, &prob) in question.legal.iter().zip(probs) {
            self.average[option].0 += f64::from(prob);
            self.average[option].1 += 1.0;
        }
    }
}
