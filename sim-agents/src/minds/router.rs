//! The routing of each round's questions to the minds that they are for.

use sim_core::{AgentId, Answer, Line, LineRequest, Mind, MindError, Question, Round};

use super::rules::RulesMind;

/// A mind that splits each round among the world's mind, its groups' minds, an external mind and
/// the rules.
pub struct MindRouter<'a> {
    /// The world's own mind, and then each group's. The rules answer in place of a `None`.
    pub minds: Vec<Option<&'a mut dyn Mind>>,
    /// The only agents that the world's own mind answers for, sorted by id, if it is limited.
    pub only: Option<&'a [AgentId]>,
    /// Some agents, sorted by id, and the external mind that answers for them ahead of all others.
    pub external: Option<(&'a [AgentId], &'a mut dyn Mind)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Mind(usize),
    Rules,
    External,
}

impl MindRouter<'_> {
    /// Returns who answers the question at this index. A narrator has no `agent`.
    fn route(&self, round: &Round<'_>, at: usize, agent: Option<AgentId>) -> Route {
        let is_in = |agents: &[AgentId]| agent.map(|agent| agents.binary_search(&agent).is_ok());
        match round.mind(at).index() {
            _ if self.external.as_ref().and_then(|(agents, _)| is_in(agents)) == Some(true) => {
                Route::External
            }
            0 if self.only.and_then(is_in) == Some(false) => Route::Rules,
            mind => Route::Mind(mind),
        }
    }

    /// Has each mind `answer` its own part of what is `asked`. The `fallback` answers the rest.
    fn dispatch<T: Clone, A>(
        &mut self,
        mut round: Round<'_>,
        asked: &[T],
        agent: fn(&T) -> Option<AgentId>,
        fallback: impl FnOnce(Round<'_>) -> Result<Vec<A>, MindError>,
        answer: impl Fn(&mut dyn Mind, Round<'_>, &[T]) -> Result<Vec<A>, MindError>,
    ) -> Result<Vec<A>, MindError> {
        if self.external.is_none() {
            match &mut self.minds[..] {
                [Some(mind)] if self.only.is_none() => return answer(*mind, round, asked),
                minds if minds.iter().all(Option::is_none) => return fallback(round),
                _ => {}
            }
        }
        let routes: Vec<_> = asked
            .iter()
            .enumerate()
            .map(|(at, request)| self.route(&round, at, agent(request)))
            .collect();
        let mut answers = fallback(round.part(None))?;
        let external = self.external.as_mut().map(|(_, mind)| (Route::External, mind));
        let minds = self.minds.iter_mut().enumerate();
        let minds = minds.filter_map(|(at, mind)| Some((Route::Mind(at), mind.as_mut()?)));
        for (route, mind) in external.into_iter().chain(minds) {
            let places: Vec<usize> = (0..asked.len()).filter(|&at| routes[at] == route).collect();
            if places.is_empty() {
                continue;
            }
            let own: Vec<T> = places.iter().map(|&at| asked[at].clone()).collect();
            let own_answers = answer(*mind, round.part(Some(&places)), &own)?;
            if own_answers.len() != places.len() {
                return Err("a mind did not give one answer for each question".into());
            }
            places.iter().zip(own_answers).for_each(|(&at, answer)| answers[at] = answer);
        }
        Ok(answers)
    }
}

impl Mind for MindRouter<'_> {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        self.dispatch(
            round,
            asked,
            |question| Some(question.agent),
            |round| RulesMind.choose(round, asked),
            |mind, round, own| mind.choose(round, own),
        )
    }

    fn may_speak(&self) -> bool {
        self.external.is_some() || self.minds.iter().flatten().any(|mind| mind.may_speak())
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.dispatch(
            round,
            requests,
            LineRequest::speaker,
            |round| RulesMind.speak(round, requests),
            |mind, round, own| mind.speak(round, own),
        )
    }
}
