//! The catalog: the names and sentences behind every id in a world. It never changes during a run.
//!
//! Start with [`Catalog`], whose lists the ids index. `template.rs` has the sentences' type,
//! `number.rs` the numbers that they show, and `traits.rs` what they must not show. `places.rs`
//! describes a world's places, `voice.rs` what the model writes and rates, and `fit.rs` its part
//! in a fit to people's choices.

pub(crate) mod fit;
pub(crate) mod number;
pub(crate) mod places;
pub(crate) mod template;
pub(crate) mod traits;
pub(crate) mod voice;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::fit::FitPrior;
use self::number::ShownNumber;
use self::places::PlaceCatalog;
use self::template::Template;
use self::traits::HiddenTraits;
use self::voice::{SpeechForm, Voice};
use crate::ids::{AgentId, CueId, MemoryKindId, MindId, NumberId, QuestionId};

/// Everything that a world defines by name, as lists that the ids index.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The description of the world that opens every prompt.
    pub setting: String,
    pub attributes: Vec<Attribute>,
    /// Whether `agents` says which of each agent's attributes were sampled, and not in a file.
    pub records_sampled: bool,
    /// Whether `calls` has a column for the sentence encoder's vectors.
    pub records_vectors: bool,
    /// Whether memories name people in full, wherever a first name could mean another person.
    pub tells_namesakes_apart: bool,
    pub hidden_traits: HiddenTraits,
    pub stats: Vec<Stat>,
    /// The stocks, which are numbers that everyone shares.
    pub stocks: Vec<Stat>,
    /// The kinds, attributes and stats of places. A world without places has `None`.
    pub places: Option<PlaceCatalog>,
    pub cues: Vec<Cue>,
    /// The numbers that sentences show.
    pub numbers: Vec<ShownNumber>,
    pub questions: Vec<QuestionKind>,
    pub memories: Vec<MemoryKind>,
    /// The most memories that an agent keeps.
    pub memory_capacity: usize,
    /// The number of an agent's latest memories that are kept, however weak they are.
    pub recent_memories: usize,
    /// The different histories that questions show. An agent keeps the events that any of them needs.
    pub histories: Vec<HistoryWindow>,
    /// For each cue and then each question, the factor by which it strengthens each kind of memory.
    pub relevance: Vec<Vec<f32>>,
    /// The kinds of tie. A new tie has the last kind until a mechanism changes it.
    pub tie_kinds: Vec<String>,
    /// The most ties that an agent keeps.
    pub max_ties: usize,
    /// The kinds of event, which start with those of forming and of ending a tie.
    pub events: Vec<String>,
    pub rewards: Vec<String>,
    /// The roles of all the world's games.
    pub roles: Vec<String>,
    /// The most people or places that a choice can be among.
    pub longest_shortlist: usize,
    pub metrics: Vec<String>,
    /// The sources and sinks of money. A world without money has `None`.
    pub accounts: Option<Vec<String>>,
    /// What the ids in plugins' state mean, by the name that a message gives to each list.
    pub layouts: BTreeMap<&'static str, Vec<String>>,
    pub interventions: Vec<String>,
    /// The groups that have a mind of their own.
    pub groups: Vec<String>,
    /// The agents that another program answers for, sorted by id. They can always speak.
    pub external_agents: Vec<AgentId>,
}

impl Catalog {
    pub fn is_external(&self, agent: AgentId) -> bool {
        self.external_agents.binary_search(&agent).is_ok()
    }

    /// Returns whether a logged move is one that words could be written for. A story that was not told
    /// never happened, and a move with no direction in a `scene` is silent.
    pub fn could_have_words(&self, question: &str, option: &str) -> bool {
        self.questions.iter().filter(|kind| kind.name == question && kind.is_choice()).any(|kind| {
            let index = kind.options.iter().position(|known| known.name == option);
            index.is_some_and(|index| kind.voice.is_none() || kind.takes_words(index))
        })
    }

    /// Returns whether agents can invent actions, which a referee then sorts.
    pub fn has_inventions(&self) -> bool {
        self.questions.iter().any(|kind| kind.repertoire() > 0)
    }

    /// Returns the name of the group that a mind answers for. The world's own mind has no group.
    pub fn group(&self, mind: MindId) -> Option<&String> {
        self.groups.get(mind.index().checked_sub(1)?)
    }

    pub fn question(&self, id: QuestionId) -> &QuestionKind {
        &self.questions[id.index()]
    }

    /// Returns each option's factor, if the cue stands for a table of `[base_rates]`.
    pub(crate) fn base_rates(&self, cue: CueId) -> Option<&[f32]> {
        match &self.cues[cue.index()].effect {
            Some(CueEffect::Rates(factors)) => Some(factors),
            _ => None,
        }
    }

    /// Names the difference that keeps a snapshot taken under `old` from fitting this catalog, if
    /// there is one. A snapshot holds ids, so it fits only if they mean the same in both.
    pub fn incompatibility<'a>(&'a self, old: &'a Self) -> Option<&'static str> {
        fn names<T>(items: &[T], name: fn(&T) -> &String) -> Vec<&String> {
            items.iter().map(name).collect()
        }
        let attributes = |catalog: &Self| -> Vec<_> {
            let signatures = catalog.attributes.iter().map(|attribute| {
                let kind = match &attribute.kind {
                    AttributeKind::Category(values) => Ok(values.clone()),
                    AttributeKind::Number { integer, .. } => Err(Some(*integer)),
                    AttributeKind::Truth => Err(None),
                };
                (attribute.name.clone(), attribute.changes, attribute.has_gaps, kind)
            });
            signatures.collect()
        };
        let stocks = |catalog: &'a Self| names(&catalog.stocks, |stock| &stock.name);
        let memories = |catalog: &'a Self| names(&catalog.memories, |kind| &kind.name);
        let stats = |catalog: &'a Self| names(&catalog.stats, |stat| &stat.name);
        let questions = |catalog: &'a Self| names(&catalog.questions, |kind| &kind.name);
        let options = |kind: &'a QuestionKind| names(&kind.options, |option| &option.name);
        // No snapshot has a referee's options, and its story has the verbs too.
        let is_verdict = |kind: &QuestionKind| {
            kind.voice.as_ref().is_some_and(|voice| matches!(voice.form, SpeechForm::Verdict(_)))
        };
        let keeps_options = (self.questions.iter().zip(&old.questions))
            .filter(|(new, _)| !is_verdict(new))
            .all(|(new, old)| options(new).starts_with(&options(old)));
        let checks = [
            (attributes(self) == attributes(old), "attributes, or which can change or have gaps"),
            (self.records_sampled == old.records_sampled, "attributes that are sampled"),
            (self.accounts == old.accounts, "accounts"),
            (stats(self) == stats(old), "stats"),
            (stocks(self) == stocks(old), "stocks"),
            (questions(self) == questions(old), "questions"),
            (keeps_options, "options, other than by adding some after the last"),
            (
                memories(self).starts_with(&memories(old)),
                "kinds of memory, other than by adding some after the last",
            ),
            (self.tie_kinds == old.tie_kinds, "kinds of tie"),
        ];
        let layouts = self.layouts.keys().chain(old.layouts.keys());
        let layouts = layouts.map(|&what| (self.layouts.get(what) == old.layouts.get(what), what));
        layouts.chain(checks).find_map(|(fits, what)| (!fits).then_some(what))
    }
}

/// A fact about a person that sentences can show, such as an age or a trade.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub kind: AttributeKind,
    /// Whether anything in the world can change the attribute.
    pub changes: bool,
    /// Whether an agent may lack a value. Such a gap is NaN.
    pub has_gaps: bool,
}

impl Attribute {
    /// The name of the attribute that holds a written persona, which is whole sentences.
    pub const PERSONA: &str = "persona";
}

#[derive(Clone, Debug)]
pub enum AttributeKind {
    /// A number. `centre` and `spread` give the location and the scale of its distribution.
    Number { integer: bool, centre: f64, spread: f64, min: f64, max: f64 },
    /// One of a list of values. The agent holds an index into the list.
    Category(Arc<[String]>),
    /// A truth value, which the agent holds as 0 or 1.
    Truth,
}

impl AttributeKind {
    /// The most values that a category can have for a student to learn each one as a label.
    pub const MAX_LEARNED_VALUES: usize = 100;

    /// Returns whether this is a category with too many values to learn as labels.
    pub fn is_free_text(&self) -> bool {
        matches!(self, Self::Category(values) if values.len() > Self::MAX_LEARNED_VALUES)
    }

    /// Returns the nearest value that the attribute can have.
    pub fn nearest(&self, value: f64) -> f64 {
        match *self {
            Self::Number { integer: true, min, max, .. } => value.round().clamp(min, max),
            Self::Number { min, max, .. } => value.clamp(min, max),
            Self::Category(_) | Self::Truth => value,
        }
    }
}

/// A number that changes over a life, and is kept within its bounds.
#[derive(Clone, Debug)]
pub struct Stat {
    pub name: String,
    pub min: f64,
    pub max: f64,
    /// Whether the stat is a mechanism's private state, which no table shows.
    pub hidden: bool,
    /// Whether the world's author set the bounds.
    pub is_authored: bool,
}

impl Stat {
    /// The bound of a stat that has none. It is finite, so that no sum of effects overflows.
    pub const UNBOUNDED: f64 = 1e300;

    /// Makes an unbounded stat for a mechanism to keep its state in.
    pub fn for_mechanism(name: String, hidden: bool) -> Self {
        Self { name, min: -Self::UNBOUNDED, max: Self::UNBOUNDED, hidden, is_authored: false }
    }

    #[inline]
    pub fn nearest(&self, value: f64) -> f64 {
        value.clamp(self.min, self.max)
    }

    /// Returns whether the author gave the stat both a lower and an upper bound, as a need has.
    pub fn is_bounded(&self) -> bool {
        self.is_authored
            && -Self::UNBOUNDED < self.min
            && self.min < self.max
            && self.max < Self::UNBOUNDED
    }
}

/// A named condition that a question can show, most often as a sentence.
#[derive(Clone, Debug)]
pub struct Cue {
    pub name: String,
    pub text: Template,
    /// The cue's group, if it has one. At most one cue of a group holds at a time.
    pub group: Option<usize>,
    /// What the cue does in place of a sentence. A cue with an effect has no words.
    pub effect: Option<CueEffect>,
}

/// What a cue does in place of a sentence.
#[derive(Clone, Debug)]
pub enum CueEffect {
    /// Pushes the model's hidden states along a control vector. `vector` is that vector's file.
    Steer { vector: Arc<[u8]>, coefficient: f32 },
    /// Multiplies each option's probability by a factor, whichever mind gave the answer.
    Rates(Vec<f32>),
}

/// One kind of memory, with its wording and what sets its strength.
#[derive(Clone, Debug)]
pub struct MemoryKind {
    pub name: String,
    pub text: Template,
    pub importance: f32,
    /// The age, in ticks, at which a memory counts for half its importance.
    pub half_life: f32,
    /// How well a memory speaks of the person that it is about, from -1 to 1.
    pub valence: f32,
    /// The kind of memory that a listener forms on being told of this one.
    pub told_as: Option<MemoryKindId>,
    /// Whether this is gossip, which is neither told nor kept once its subject has died or left.
    pub is_gossip: bool,
}

/// The part of an agent's past that a question shows in order.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryWindow {
    /// The number of latest events.
    pub last: usize,
    /// The kinds of memory that count, or `None` for all.
    pub of: Option<Vec<MemoryKindId>>,
}

impl HistoryWindow {
    pub fn includes(&self, kind: MemoryKindId) -> bool {
        self.of.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }
}

/// One kind of choice, and its wording.
#[derive(Clone, Debug, Default)]
pub struct QuestionKind {
    pub name: String,
    /// The agent's description of itself, which the prompt gives as background.
    pub persona: Template,
    /// What the agent is asked.
    pub ask: Template,
    /// The start of the answer, which each option's text continues.
    pub lead: Template,
    /// The cues that the question may show, in the order of the prompt.
    pub cues: Vec<CueId>,
    /// The most memories that the question recalls.
    pub recall: usize,
    /// The most of the agent's latest events that the question shows, after those memories.
    pub history: usize,
    /// The weight of memories about people who are linked to the person that the question concerns.
    pub linked: f32,
    pub options: Vec<OptionKind>,
    /// Whether this is a choice among people or places. Each of those on the shortlist is scored
    /// on two options, for and against.
    pub has_shortlist: bool,
    /// The calibration's temperature. A value above 1 softens the model's differences between
    /// agents, and one below 1 sharpens them.
    pub temperature: f64,
    /// How the model puts an answer into words, if it may.
    pub voice: Option<Voice>,
    /// The options whose agent then says what it does, in a story.
    pub open_options: Vec<usize>,
    /// Whether the answer turns on the words that are put to the agent, so that the model must read
    /// them before a student answers.
    pub is_about_words: bool,
    /// The model's part in the question's fit to people's choices, if it has a fit.
    pub fit: Option<FitPrior>,
}

impl QuestionKind {
    /// Returns whether anyone chooses an option. A story is only told, and a judge only rates.
    pub fn is_choice(&self) -> bool {
        self.options.len() > 1
            && self.voice.as_ref().is_none_or(|voice| voice.form == SpeechForm::Line)
    }

    /// Returns the most actions that the question's repertoire has, which is 0 unless it asks for one.
    pub fn repertoire(&self) -> usize {
        match self.voice.as_ref().map(|voice| &voice.form) {
            Some(&SpeechForm::Action { repertoire }) => repertoire,
            _ => 0,
        }
    }

    /// Returns whether an agent who picks this option may put it into words.
    pub fn takes_words(&self, option: usize) -> bool {
        let direction = self.voice.as_ref().and_then(|voice| voice.directions.get(option));
        self.open_options.contains(&option) || direction.is_some_and(|text| !text.0.is_empty())
    }

    /// Returns the cues that reach a model, which are all but those that set base rates.
    pub fn shown_cues<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = CueId> {
        self.cues.iter().copied().filter(|&cue| catalog.base_rates(cue).is_none())
    }

    /// Returns the kinds of memory that the question may show.
    pub fn recallable<'a>(&self, catalog: &'a Catalog) -> &'a [MemoryKind] {
        if self.recall > 0 || self.history > 0 { &catalog.memories } else { &[] }
    }

    /// Returns every sentence that the question's prompts may have.
    pub fn templates<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Template> {
        let own = [&self.persona, &self.ask, &self.lead].into_iter();
        own.chain(self.shown_cues(catalog).map(|cue| &catalog.cues[cue.index()].text))
            .chain(self.recallable(catalog).iter().map(|memory| &memory.text))
    }

    /// Returns the numbers that the choice's prompt may show, sorted and without repeats.
    pub fn shown_numbers(&self, catalog: &Catalog) -> Vec<NumberId> {
        let mut numbers: Vec<_> = self.templates(catalog).flat_map(Template::numbers).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

/// One option of a kind of question.
#[derive(Clone, Debug)]
pub struct OptionKind {
    pub name: String,
    pub text: String,
    /// The author's base rate, relative to the other options'.
    pub base: f64,
}

/// What an author expects of a choice, such as "exhausted raises rest".
#[derive(Clone, Debug)]
pub struct Expectation {
    pub claim: String,
    pub question: QuestionId,
    pub factor: Factor,
    pub option: usize,
    pub raises: bool,
}

/// A cue or a kind of memory, as something that may move a choice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    Cue(CueId),
    Memory(MemoryKindId),
}
