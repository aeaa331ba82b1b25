//! The `model` and `hybrid` minds. They differ only in whether there is a budget.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sim_core::{
    AgentId, Answer, CallId, CallPurpose, Catalog, DecisionId, Dice, Line, LineRequest, Mind,
    MindError, Purpose, Question, QuestionId, Round, Source,
};
use sim_llm::LanguageModel;

use crate::budget::{Budget, Claim, Purse, Purses, affordable};
use crate::oracle::{Errand, Oracle};
use crate::speech::Speaker;
use crate::subject::{Classroom, Knowledge, Subject};
use crate::{Error, Rehearsal, RulesMind};

/// The tokens that a purse saves up before an audit, so that the batch has text to share.
const AUDIT_BATCH: usize = 600;

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// With a budget the mind is `hybrid`. Without one the model answers everything.
    pub budget: Option<Budget>,
    /// Agents that the model answers for ahead of any audit.
    pub focal: Vec<AgentId>,
    /// Ask in plain chat form, rather than begin the answer for the model.
    pub chat: bool,
    pub calibrate: bool,
    /// The cases in each question's reference panel.
    pub panel: usize,
    /// Speech's share of the allowance.
    pub speech: f64,
}

/// All that a mind has learned and spent. Its next batches are a pure function of this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MindSnapshot {
    state: State,
    next_call: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct State {
    purses: Option<Purses>,
    /// By kind of question; `None` until its panel is scored.
    knowledge: Vec<Option<Knowledge>>,
    sampling: Vec<Sampling>,
}

/// How one kind's audits are drawn. Every question of a tick has the same chance, whichever round
/// it comes in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sampling {
    tick: u32,
    /// The chance of an audit in this tick.
    chance: f64,
    /// The questions so far in this tick.
    asked: usize,
    panel_cost: usize,
    /// The tokens and the number of the audits so far, which give the likely cost of the next.
    spent: (usize, usize),
}

pub struct ModelMind {
    catalog: Arc<Catalog>,
    rehearsal: Rehearsal,
    settings: Settings,
    subjects: Vec<Subject>,
    oracle: Oracle,
    state: State,
}

impl ModelMind {
    pub fn new(
        catalog: Arc<Catalog>,
        rehearsal: Rehearsal,
        model: Box<dyn LanguageModel>,
        mut settings: Settings,
    ) -> Result<Self, Error> {
        settings.focal.sort_unstable();
        settings.focal.dedup();
        let room = Classroom { catalog: &catalog, rehearsal: &rehearsal, settings: &settings };
        let (mut subjects, mut claims, mut sampling) = (Vec::new(), Vec::new(), Vec::new());
        for id in (0..catalog.questions.len()).map(QuestionId::from) {
            let subject = Subject::new(room, id)?;
            let panel = subject.panel_requests(room);
            let panel_cost = model.score_cost(&panel)?;
            claims.push(Claim { rate: rehearsal.rate(id), panel_cost });
            sampling.push(Sampling { panel_cost, ..Sampling::default() });
            subjects.push(subject);
        }
        let has_speech = catalog.questions.iter().any(|kind| kind.voice.is_some());
        let speech = if has_speech { settings.speech } else { 0.0 };
        let purses = settings
            .budget
            .map(|budget| Purses::new(budget, &claims, settings.focal.len(), speech));
        let state = State { purses, knowledge: vec![None; subjects.len()], sampling };
        Ok(Self {
            catalog,
            rehearsal,
            settings,
            subjects,
            oracle: Oracle { model, next_call: 0 },
            state,
        })
    }

    pub fn snapshot(&self) -> MindSnapshot {
        MindSnapshot { state: self.state.clone(), next_call: self.oracle.next_call }
    }

    /// The snapshot must be of a mind with the same world and settings.
    pub fn restore(&mut self, snapshot: MindSnapshot) {
        (self.state, self.oracle.next_call) = (snapshot.state, snapshot.next_call);
    }

    /// Scores a kind's panel and first lessons, on first use or as soon as its purse allows.
    fn teach(&mut self, round: &mut Round<'_>) -> Result<(), Error> {
        let room = Classroom {
            catalog: &self.catalog,
            rehearsal: &self.rehearsal,
            settings: &self.settings,
        };
        let (index, purse) = (round.kind.index(), Purse::Subject(round.kind));
        let (subject, oracle) = (&self.subjects[index], &mut self.oracle);
        let (kind, panel_cost) =
            (self.catalog.question(round.kind), self.state.sampling[index].panel_cost);
        self.state.knowledge[index] = match &mut self.state.purses {
            // Comparing people cancels any offset, so there is nothing to calibrate.
            None if kind.among_people || !self.settings.calibrate => Some(subject.untaught(kind)),
            None => Some(subject.open(room, oracle, round.calls)?.0),
            Some(purses) => {
                if panel_cost == 0 || purses.balance(purse) < panel_cost {
                    return Ok(());
                }
                let (mut knowledge, spent) = subject.open(room, oracle, round.calls)?;
                purses.spend(purse, spent);
                let spent = subject.drill(
                    room,
                    &mut knowledge,
                    oracle,
                    round.calls,
                    purses.opening(round.kind),
                )?;
                purses.spend(purse, spent);
                Some(knowledge)
            }
        };
        Ok(())
    }

    /// A uniform sample of `open`, the questions that the model has not answered.
    fn audit_sample(
        &mut self,
        round: &Round<'_>,
        questions: &[Question],
        open: &[usize],
    ) -> Vec<usize> {
        let (Some(purses), Some(&first)) = (&mut self.state.purses, open.first()) else {
            return Vec::new();
        };
        let sampling = &mut self.state.sampling[round.kind.index()];
        if sampling.tick != round.tick {
            let balance = purses.balance(Purse::Subject(round.kind));
            let each = match sampling.spent {
                (tokens, count @ 1..) => tokens as f64 / count as f64,
                _ => {
                    (sampling.panel_cost * questions[first].situations.len()) as f64
                        / self.settings.panel as f64
                }
            };
            let is_due = balance >= AUDIT_BATCH || purses.is_closing();
            let expected = sampling.asked.max(open.len()) as f64;
            sampling.chance =
                if is_due { (balance as f64 / each / expected).min(1.0) } else { 0.0 };
            (sampling.tick, sampling.asked) = (round.tick, 0);
        }
        sampling.asked += open.len();
        let purpose = Purpose::new("audit").and(&self.catalog.question(round.kind).name);
        let mut stream =
            Dice::new(self.settings.seed, purpose, round.tick).round(round.number).stream();
        let count = (sampling.chance * open.len() as f64 + stream.random::<f64>()) as usize;
        // In random order, so that any start of the sample is a sample too.
        rand::seq::index::sample(&mut stream, open.len(), count.min(open.len()))
            .iter()
            .map(|at| open[at])
            .collect()
    }

    /// Has the model answer the `wanted` questions, or as many of the first as `purse` pays for.
    fn consult(
        &mut self,
        round: &mut Round<'_>,
        questions: &[Question],
        wanted: &[usize],
        purse: Purse,
        answers: &mut [Option<Answer>],
    ) -> Result<(), Error> {
        let State { purses, knowledge, sampling } = &mut self.state;
        let index = round.kind.index();
        let Some(knowledge) = knowledge[index].as_mut().filter(|_| !wanted.is_empty()) else {
            return Ok(());
        };
        let room = Classroom {
            catalog: &self.catalog,
            rehearsal: &self.rehearsal,
            settings: &self.settings,
        };
        let wording = room.wording(round.kind, round.people);
        let (mut requests, mut subjects, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for &at in wanted {
            let Question { agent, situations, .. } = &questions[at];
            requests.extend(situations.iter().map(|situation| wording.choice(*agent, situation)));
            subjects
                .resize(requests.len(), (*agent, DecisionId(round.first_decision.0 + at as u64)));
            starts.push(requests.len());
        }
        let cost = |count: usize| self.oracle.model.score_cost(&requests[..starts[count]]);
        let count = match purses {
            Some(purses) => affordable(wanted.len(), purses.balance(purse), cost)?,
            None => wanted.len(),
        };

        let is_audit = matches!(purse, Purse::Subject(_));
        let purpose = if is_audit { CallPurpose::Audit } else { CallPurpose::Choice };
        let logged = round.calls.len();
        let errand =
            Errand { calls: round.calls, question: round.kind, purpose, subjects: &subjects };
        let reply = self.oracle.score(&requests[..starts[count]], errand)?;
        let (subject, mut asked) = (&self.subjects[index], Vec::new());
        for (&at, bounds) in wanted[..count].iter().zip(starts.windows(2)) {
            let question = &questions[at];
            let probs = knowledge.calibration.probs(
                wording.kind,
                question,
                &reply.results[bounds[0]..bounds[1]],
            );
            if is_audit {
                round.calls[logged + bounds[0]].audit =
                    Some(subject.audit(knowledge, &wording, question, &probs));
                knowledge.count(question, &probs);
            }
            let call = Some(CallId(reply.first.0 + bounds[0] as u64));
            answers[at] = Some(Answer { probs, source: Source::Model, call });
            asked.push(question);
        }
        if let Some(purses) = purses.as_mut().filter(|_| count > 0) {
            purses.spend(purse, reply.tokens);
            subject.learn(knowledge, &wording, &asked, &reply.results);
            if is_audit {
                sampling[index].spent.0 += reply.tokens;
                sampling[index].spent.1 += count;
            }
        }
        Ok(())
    }
}

impl Mind for ModelMind {
    fn choose(
        &mut self,
        mut round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        if let Some(purses) = &mut self.state.purses {
            purses.advance(round.tick);
        }
        let index = round.kind.index();
        if self.state.knowledge[index].is_none() {
            self.teach(&mut round)?;
        }
        let is_focal = |&at: &usize| {
            self.state.purses.is_none()
                || self.settings.focal.binary_search(&questions[at].agent).is_ok()
        };
        let (focal, others): (Vec<usize>, Vec<usize>) = (0..questions.len()).partition(is_focal);
        let mut answers = vec![None; questions.len()];
        let audited = self.audit_sample(&round, questions, &others);
        self.consult(&mut round, questions, &focal, Purse::Focal, &mut answers)?;
        let audits = Purse::Subject(round.kind);
        self.consult(&mut round, questions, &audited, audits, &mut answers)?;

        let room = Classroom {
            catalog: &self.catalog,
            rehearsal: &self.rehearsal,
            settings: &self.settings,
        };
        let wording = room.wording(round.kind, round.people);
        let (subject, knowledge) = (&self.subjects[index], &self.state.knowledge[index]);
        let answers =
            answers.into_par_iter().zip(questions).with_min_len(128).map(|(answer, question)| {
                answer.unwrap_or_else(|| match knowledge {
                    Some(knowledge) => Answer {
                        probs: subject.guess(knowledge, &wording, question),
                        source: Source::Student,
                        call: None,
                    },
                    None => RulesMind::answer(question),
                })
            });
        Ok(answers.collect())
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let room = Classroom {
            catalog: &self.catalog,
            rehearsal: &self.rehearsal,
            settings: &self.settings,
        };
        let wording = room.wording(round.kind, round.people);
        let Some(voice) = &wording.kind.voice else {
            return Ok(vec![None; requests.len()]);
        };
        let speaker =
            Speaker { wording, voice, seed: self.settings.seed, focal: &self.settings.focal };
        Ok(speaker.speak(&mut self.oracle, self.state.purses.as_mut(), round, requests)?)
    }
}
