//! Shares each round between minds, by whose question it is.

use sim_core::{AgentId, Answer, Line, LineRequest, Mind, MindError, Question, Round};

use super::rules::RulesMind;

pub struct MindRouter<'a> {
    /// The world's own, and then each group's. Where there is none, the rules answer.
    pub minds: Vec<Option<&'a mut dyn Mind>>,
    /// Sorted. If there is a list, the world's own mind answers these alone.
    pub only: Option<&'a [AgentId]>,
    /// Sorted agents, and who answers for them ahead of all others.
    pub external: Option<(&'a [AgentId], &'a mut dyn Mind)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Mind(usize),
    Rules,
    External,
}

impl MindRouter<'_> {
    /// A narrator has no `agent`.
    fn side(&self, round: &Round<'_>, at: usize, agent: Option<AgentId>) -> Route {
        let is_in = |agents: &[AgentId]| agent.map(|agent| agents.binary_search(&agent).is_ok());
        match round.mind(at).index() {
            _ if self.external.as_ref().and_then(|it| is_in(it.0)) == Some(true) => Route::External,
            0 if self.only.and_then(is_in) == Some(false) => Route::Rules,
            mind => Route::Mind(mind),
        }
    }

    /// Has each mind `answer` its own part of what is `asked`, in place of the `usual` answers.
    fn share<T: Clone, A>(
        &mut self,
        mut round: Round<'_>,
        asked: &[T],
        agent: fn(&T) -> Option<AgentId>,
        usual: impl FnOnce(Round<'_>) -> Result<Vec<A>, MindError>,
        answer: impl Fn(&mut dyn Mind, Round<'_>, &[T]) -> Result<Vec<A>, MindError>,
    ) -> Result<Vec<A>, MindError> {
        if self.external.is_none() {
            match &mut self.minds[..] {
                [Some(mind)] if self.only.is_none() => return answer(*mind, round, asked),
                minds if minds.iter().all(Option::is_none) => return usual(round),
                _ => {}
            }
        }
        let sides: Vec<_> =
            asked.iter().enumerate().map(|(at, it)| self.side(&round, at, agent(it))).collect();
        let mut answers = usual(round.part(None))?;
        let external = self.external.as_mut().map(|(_, mind)| (Route::External, mind));
        let minds = self.minds.iter_mut().enumerate();
        let minds = minds.filter_map(|(at, mind)| Some((Route::Mind(at), mind.as_mut()?)));
        for (side, mind) in external.into_iter().chain(minds) {
            let places: Vec<usize> = (0..asked.len()).filter(|&at| sides[at] == side).collect();
            if places.is_empty() {
                continue;
            }
            let own: Vec<T> = places.iter().map(|&at| asked[at].clone()).collect();
            let given = answer(*mind, round.part(Some(&places)), &own)?;
            if given.len() != places.len() {
                return Err("a mind did not give one answer for each question".into());
            }
            places.iter().zip(given).for_each(|(&at, answer)| answers[at] = answer);
        }
        Ok(answers)
    }
}

impl Mind for MindRouter<'_> {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        self.share(
            round,
            asked,
            |it| Some(it.agent),
            |round| RulesMind.choose(round, asked),
            |mind, round, own| mind.choose(round, own),
        )
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.share(
            round,
            requests,
            |it| it.speaker(),
            |round| RulesMind.speak(round, requests),
            |mind, round, own| mind.speak(round, own),
        )
    }
}
