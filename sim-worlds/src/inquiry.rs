//! Questions from outside a run, in an interview or a survey. The agent has what a question of the
//! world's would give it, and knows who its family and friends are.

use sim_core::{
    AgentId, CueId, Inquiry, QuestionKind, RecallQuery, RngDomain, RngKey, Situation, SocietyView,
    Template, TemplatePiece, TickError,
};
use sim_import::wording::listed;

use crate::expr::{Expr, ExprContext, Scope};
use crate::world::World;

/// The memories that are shown, unless an item says otherwise.
const RECALL: usize = 5;
/// The most friends, and the most children, who are named.
const NAMED: usize = 3;

/// A compiled condition on one agent, which draws no random numbers.
pub struct AgentCondition(pub(crate) Expr);

impl AgentCondition {
    pub fn holds(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
    ) -> Result<bool, TickError> {
        Ok(self.0.holds(&mut scope(society, tick, agent))?)
    }
}

/// Something to ask. With no options, it is answered in words.
pub struct InquiryItem {
    pub kind: QuestionKind,
    /// Whether the options are steps from low to high.
    pub is_scale: bool,
    /// The agents that it is put to.
    pub when: AgentCondition,
    /// How many times its words strengthen each kind of memory.
    topic: Vec<f32>,
}

impl World {
    /// Returns an item that asks `ask` of everyone, in words.
    pub fn item(&self, ask: Template) -> InquiryItem {
        let topic = self.relevance.factors(&self.relevance.lexical(&[ask.words()])[0]);
        let kind = QuestionKind {
            name: String::new(),
            persona: self.outline.persona.clone(),
            ask,
            lead: Template::default(),
            cues: (0..self.catalog.cues.len()).map(CueId::from).collect(),
            recall: RECALL,
            linked: 0.0,
            options: Vec::new(),
            among_people: false,
            temperature: 1.0,
            voice: None,
        };
        InquiryItem { kind, is_scale: false, when: AgentCondition(Expr::constant(1.0)), topic }
    }

    /// The user's own words, after their `earlier` questions. If they name someone whom the agent
    /// knows, that person comes to mind. A follow-up keeps the subject of the question that it follows.
    pub fn inquire(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
        text: &str,
        earlier: &[&str],
    ) -> Inquiry {
        let begun = earlier.iter().rposition(|it| !follows_up(it)).unwrap_or(0);
        let thread = if follows_up(text) { &earlier[begun..] } else { &[] };
        let other =
            [text].iter().chain(thread.iter().rev()).find_map(|it| named(society, agent, it));
        let subject = format!("{} {text}", thread.first().unwrap_or(&""));
        let mut item = self.item(Template(vec![TemplatePiece::Text(subject)]));
        item.kind.ask = Template(vec![TemplatePiece::Text(text.into())]);
        self.inquiry(&item, society, tick, agent, other)
    }

    /// Nothing, if the agent is not one whom the item is for.
    pub fn put(
        &self,
        item: &InquiryItem,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
    ) -> Result<Option<Inquiry>, TickError> {
        let is_asked = item.when.holds(society, tick, agent)?;
        Ok(is_asked.then(|| self.inquiry(item, society, tick, agent, None)))
    }

    /// Who an agent is in every prompt: its persona and the cues that hold. It asks nothing yet.
    pub fn portrait(&self, society: &SocietyView<'_>, tick: u32, agent: AgentId) -> Inquiry {
        let mut item = self.item(Template::default());
        item.kind.recall = 0;
        item.kind.cues.retain(|cue| !self.outline.of_games.contains(cue));
        Inquiry { kind: item.kind.clone(), ..self.inquiry(&item, society, tick, agent, None) }
    }

    fn inquiry(
        &self,
        item: &InquiryItem,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
        other: Option<AgentId>,
    ) -> Inquiry {
        let mut situation = Situation { other, ..Situation::default() };
        let context = ExprContext::STATE | other.map_or(ExprContext::NONE, |_| ExprContext::OTHER);
        let group = |cue: &CueId| self.catalog.cues[cue.index()].group;
        for cue in &item.kind.cues {
            let (condition, needs) = &self.outline.cues[cue.index()];
            let mut scope = other.into_iter().fold(scope(society, tick, agent), Scope::with);
            // A cue may mean nothing, and divide by zero, for those whom its question is never put to.
            if context.lacks(*needs).is_none()
                && condition.holds(&mut scope).unwrap_or(false)
                && (group(cue).is_none() || situation.cues.iter().all(|it| group(it) != group(cue)))
            {
                situation.cues.push(*cue);
            }
        }
        let reminder = RecallQuery { now: tick, about: other, linked: 0.0, topics: &[&item.topic] };
        situation.memories = society.recall(agent, &reminder, item.kind.recall);
        let mut kind = item.kind.clone();
        kind.persona.0.push(TemplatePiece::Text(circumstances(society, agent)));
        Inquiry { agent, kind, situation }
    }
}

fn follows_up(question: &str) -> bool {
    const POINTERS: [&str; 11] =
        ["he", "she", "they", "him", "her", "them", "his", "their", "that", "why", "more"];
    question.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|it| POINTERS.contains(&it))
}

/// Nothing here rolls its dice.
fn scope<'a>(society: &'a SocietyView<'a>, tick: u32, agent: AgentId) -> Scope<'a> {
    Scope::new(society, tick, RngKey::new(0, RngDomain::new("inquiry"), tick), agent)
}

/// Those whom it has a tie to, the dearest first.
fn dearest(society: &SocietyView<'_>, agent: AgentId) -> Vec<(AgentId, f32)> {
    let mut ties: Vec<_> =
        society.network.ties_of(agent).map(|(it, tie)| (it, tie.affection)).collect();
    ties.sort_by(|a, b| b.1.total_cmp(&a.1));
    ties
}

/// Sentences on its partner, children, job and friends, each after a space.
fn circumstances(society: &SocietyView<'_>, agent: AgentId) -> String {
    let (life, mut text) = (society.life(agent), String::new());
    let family = &life.family;
    let mut say = |[one, several]: [&str; 2], people: Vec<AgentId>| {
        let names = people.iter().map(|&it| society.persona(it).first_name().to_owned());
        let start = if people.len() == 1 { one } else { several };
        if !people.is_empty() {
            text += &format!(" {start} {}.", listed(names, NAMED));
        }
    };
    let partner = if family.is_married { "You are married to" } else { "Your partner is" };
    say([partner; 2], family.partner.into_iter().collect());
    let children = family.children.iter().copied().filter(|&child| !society.life(child).is_gone);
    say(["Your child is", "Your children are"], children.collect());
    let is_kin = |it| {
        family.partner == Some(it) || family.children.contains(&it) || family.parents.contains(&it)
    };
    let friends =
        dearest(society, agent).into_iter().filter(|&(it, liking)| liking > 0.0 && !is_kin(it));
    say(["You get on best with"; 2], friends.map(|(it, _)| it).take(NAMED).collect());
    if let Some(job) = life.job {
        let employer = society.catalog.employers[job.employer.index()].name.replace('_', " ");
        text += &format!(" You work for the {employer}.");
    }
    text
}

/// Someone whom the agent knows or remembers, and whose name is in `text`. A first name does not
/// count as its first word, which may be "Will" or "May".
fn named(society: &SocietyView<'_>, agent: AgentId, text: &str) -> Option<AgentId> {
    let remembered = society.memories(agent).iter().filter_map(|memory| memory.about);
    let known: Vec<_> =
        dearest(society, agent).into_iter().map(|it| it.0).chain(remembered).collect();
    let spaced =
        |text: &str| format!(" {} ", text.replace(|c: char| !c.is_alphanumeric(), " ").trim());
    let text = spaced(text);
    let in_full = |it: &&AgentId| text.contains(&spaced(&society.persona(**it).name));
    let in_part = |it: &&AgentId| text[1..].contains(&spaced(society.persona(**it).first_name()));
    known.iter().find(in_full).or_else(|| known.iter().find(in_part)).copied()
}
