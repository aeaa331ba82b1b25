//! Builds the questions that come from outside a run, in an interview or a survey. The agent has
//! the persona, cues and memories that the world's own questions give it, and also knows who its
//! family and friends are.

use std::collections::BTreeSet;

use sim_core::{
    AgentId, CueId, Inquiry, QuestionKind, RecallQuery, Situation, SocietyView, Template,
    TemplatePiece, TickError,
};
use sim_import::wording::listed;

use crate::decision::cues::add_cue;
use crate::decision::number_slots;
use crate::expr::{Expr, ExprContext, Scope};
use crate::mechanisms::life::family::Family;
use crate::mechanisms::work::careers::employer_name;
use crate::world::World;

/// The number of memories that are shown, unless an item says otherwise.
const DEFAULT_RECALL: usize = 5;
/// The largest number of friends, and of children, that a prompt names.
const MAX_NAMED: usize = 3;

/// A compiled condition on one agent, which draws no random numbers.
pub struct AgentCondition(pub(crate) Expr);

impl AgentCondition {
    pub fn holds(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
    ) -> Result<bool, TickError> {
        Ok(self.0.holds(&mut Scope::without_draws(society, tick, agent))?)
    }
}

/// A question for an interview or a survey. If it has no options, it is answered in words.
pub struct InquiryItem {
    pub kind: QuestionKind,
    /// Whether the options are steps from low to high.
    pub is_scale: bool,
    /// The item is asked of the agents for whom this holds.
    pub when: AgentCondition,
    /// The factor by which the item's words strengthen each kind of memory in recall.
    relevance: Vec<f32>,
}

impl World {
    /// Returns an item that asks `ask` of everyone, in words.
    pub fn inquiry_item(&self, ask: Template) -> InquiryItem {
        let relevance = self.relevance.factors(&self.relevance.lexical(&[ask.words()])[0]);
        let kind = QuestionKind {
            name: String::new(),
            persona: self.interview_profile.persona.clone(),
            ask,
            lead: Template::default(),
            cues: (0..self.catalog.cues.len()).map(CueId::from).collect(),
            recall: DEFAULT_RECALL,
            history: 0,
            linked: 0.0,
            options: Vec::new(),
            has_shortlist: false,
            temperature: 1.0,
            voice: None,
            open_options: Vec::new(),
            is_about_words: false,
            fit: None,
        };
        InquiryItem { kind, is_scale: false, when: AgentCondition(Expr::constant(1.0)), relevance }
    }

    /// Builds the inquiry for a user's own `text`, which follows their `earlier` questions.
    ///
    /// If the text names someone whom the agent knows, that person becomes the other. A follow-up
    /// keeps the subject of the question that it follows.
    pub fn interview_inquiry(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
        text: &str,
        earlier: &[&str],
    ) -> Inquiry {
        let thread_start =
            earlier.iter().rposition(|question| !is_follow_up(question)).unwrap_or(0);
        let thread = if is_follow_up(text) { &earlier[thread_start..] } else { &[] };
        let other = [text]
            .iter()
            .chain(thread.iter().rev())
            .find_map(|question| find_named_person(society, agent, question));
        let subject = format!("{} {text}", thread.first().unwrap_or(&""));
        let mut item = self.inquiry_item(Template(vec![TemplatePiece::Text(subject)]));
        item.kind.ask = Template(vec![TemplatePiece::Text(text.into())]);
        self.inquiry(&item, society, tick, agent, other)
    }

    /// Builds the inquiry that asks `item` of an agent, or returns `None` if the item's condition
    /// excludes the agent.
    pub fn survey_inquiry(
        &self,
        item: &InquiryItem,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
    ) -> Result<Option<Inquiry>, TickError> {
        let is_asked = item.when.holds(society, tick, agent)?;
        Ok(is_asked.then(|| self.inquiry(item, society, tick, agent, None)))
    }

    /// Builds an inquiry with only the agent's persona and the cues that hold. It has no question
    /// and no memories.
    pub fn persona_inquiry(&self, society: &SocietyView<'_>, tick: u32, agent: AgentId) -> Inquiry {
        let mut item = self.inquiry_item(Template::default());
        item.kind.recall = 0;
        item.kind.cues.retain(|cue| !self.interview_profile.game_cues.contains(cue));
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
        let new_scope =
            || other.into_iter().fold(Scope::without_draws(society, tick, agent), Scope::with);
        for cue in &item.kind.cues {
            let (test, needs) = &self.interview_profile.cues[cue.index()];
            // A cue may divide by zero for an agent who is never asked the cue's own question.
            if context.lacks(*needs).is_none()
                && test.passing(&mut new_scope()).is_ok_and(|lanes| !lanes.is_empty())
            {
                add_cue(&self.catalog, &mut situation, *cue);
            }
        }
        let query =
            RecallQuery { now: tick, about: other, linked: 0.0, topics: &[&item.relevance] };
        situation.memories = society.recall(agent, &query, item.kind.recall);
        let cues = situation.cues.iter().map(|cue| &self.catalog.cues[cue.index()].text);
        let numbers: BTreeSet<_> =
            cues.chain([&item.kind.persona]).flat_map(Template::numbers).collect();
        let numbers =
            numbers.into_iter().map(|id| (id, &self.interview_profile.numbers[id.index()]));
        // As with a cue, a number that fails outside its own question is only left out.
        situation.number_values =
            number_slots::evaluate(numbers, &item.kind, &situation, &mut new_scope(), |_, _| ());
        let mut kind = item.kind.clone();
        kind.persona.0.push(TemplatePiece::Text(circumstances(society, agent)));
        Inquiry { agent, kind, situation }
    }
}

/// Guesses from its words whether a question refers back to the previous one.
fn is_follow_up(question: &str) -> bool {
    const BACK_REFERENCES: [&str; 11] =
        ["he", "she", "they", "him", "her", "them", "his", "their", "that", "why", "more"];
    question
        .to_lowercase()
        .split(|character: char| !character.is_alphabetic())
        .any(|word| BACK_REFERENCES.contains(&word))
}

/// Returns the agent's ties with their affection, from the highest to the lowest.
fn ties_by_affection(society: &SocietyView<'_>, agent: AgentId) -> Vec<(AgentId, f32)> {
    let mut ties: Vec<_> =
        society.network.ties_of(agent).map(|(other, tie)| (other, tie.affection)).collect();
    ties.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    ties
}

/// Returns sentences about the agent's partner, children, friends and job, each after a space.
fn circumstances(society: &SocietyView<'_>, agent: AgentId) -> String {
    let mut text = String::new();
    let no_family = Family::default();
    let family = society.try_agents().map_or(&no_family, |families| families.get(agent));
    let mut add_sentence = |[one, several]: [&str; 2], people: Vec<AgentId>| {
        let names = people.iter().map(|&person| society.persona(person).first_name().to_owned());
        let start = if people.len() == 1 { one } else { several };
        if !people.is_empty() {
            text += &format!(" {start} {}.", listed(names, MAX_NAMED));
        }
    };
    let partner = if family.is_married { "You are married to" } else { "Your partner is" };
    add_sentence([partner; 2], family.partner.into_iter().collect());
    let children = family.children.iter().copied().filter(|&child| !society.is_gone(child));
    add_sentence(["Your child is", "Your children are"], children.collect());
    let is_kin = |other| {
        family.partner == Some(other)
            || family.children.contains(&other)
            || family.parents.contains(&other)
    };
    let friends = ties_by_affection(society, agent)
        .into_iter()
        .filter(|&(other, affection)| affection > 0.0 && !is_kin(other));
    add_sentence(
        ["You get on best with"; 2],
        friends.map(|(other, _)| other).take(MAX_NAMED).collect(),
    );
    if let Some(employer) = employer_name(society, agent) {
        text += &format!(" You work for the {}.", employer.replace('_', " "));
    }
    text
}

/// Finds someone whom the agent knows or remembers, and whose name is in `text`. The first word of
/// the text does not count as a first name, since it may be "Will" or "May".
fn find_named_person(society: &SocietyView<'_>, agent: AgentId, text: &str) -> Option<AgentId> {
    let remembered = society.memories(agent).iter().filter_map(|memory| memory.about);
    let known: Vec<_> = ties_by_affection(society, agent)
        .into_iter()
        .map(|(other, _)| other)
        .chain(remembered)
        .collect();
    let spaced = |text: &str| {
        format!(" {} ", text.replace(|character: char| !character.is_alphanumeric(), " ").trim())
    };
    let text = spaced(text);
    let has_full_name = |other: &&AgentId| text.contains(&spaced(&society.persona(**other).name));
    let has_first_name =
        |other: &&AgentId| text[1..].contains(&spaced(society.persona(**other).first_name()));
    known.iter().find(has_full_name).or_else(|| known.iter().find(has_first_name)).copied()
}
