//! A world's vocabulary: the names and sentences behind every id. It never changes during a run.

use crate::{CueId, EventKindId, MemoryKindId, QuestionId, Template};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Opens every prompt.
    pub setting: String,
    pub attributes: Vec<Attribute>,
    pub stats: Vec<Stat>,
    pub cues: Vec<Cue>,
    pub questions: Vec<QuestionKind>,
    pub memories: Vec<MemoryKind>,
    /// How many memories an agent keeps.
    pub memory_capacity: usize,
    /// The age, in ticks, at which a memory counts for half its importance.
    pub memory_half_life: f32,
    /// A new tie has the last kind until a mechanism says otherwise.
    pub tie_kinds: Vec<String>,
    /// How many ties an agent keeps.
    pub max_ties: usize,
    /// Starts with [`Catalog::ENGINE_EVENTS`].
    pub events: Vec<String>,
    pub rewards: Vec<String>,
    pub metrics: Vec<String>,
}

impl Catalog {
    /// The kinds of event that the engine logs itself.
    pub const ENGINE_EVENTS: [&str; 2] = ["tie_formed", "tie_ended"];
    pub(crate) const TIE_FORMED: EventKindId = EventKindId(0);
    pub(crate) const TIE_ENDED: EventKindId = EventKindId(1);

    pub fn question(&self, id: QuestionId) -> &QuestionKind {
        &self.questions[id.index()]
    }
}

/// Something that is fixed about a person.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub kind: AttributeKind,
}

#[derive(Clone, Debug)]
pub enum AttributeKind {
    /// `centre` and `spread` give the scale of its distribution.
    Number { integer: bool, centre: f64, spread: f64 },
    /// The value is an index into these.
    Category(Vec<String>),
}

/// A number that changes over a life, and is kept within its bounds.
#[derive(Clone, Debug)]
pub struct Stat {
    pub name: String,
    pub min: f64,
    pub max: f64,
}

/// A named condition's sentence.
#[derive(Clone, Debug)]
pub struct Cue {
    pub name: String,
    pub text: Template,
    /// At most one cue of a group holds at a time.
    pub group: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct MemoryKind {
    pub name: String,
    pub text: Template,
    pub importance: f32,
}

/// One kind of choice, and its wording.
#[derive(Clone, Debug)]
pub struct QuestionKind {
    pub name: String,
    pub persona: Template,
    /// What the agent is asked.
    pub ask: Template,
    /// The start of the answer, which each option's text continues.
    pub lead: Template,
    /// The cues that it may show, in the order of the prompt.
    pub cues: Vec<CueId>,
    /// The most memories that it shows.
    pub recall: usize,
    pub options: Vec<OptionKind>,
    /// A choice among people. Each is scored on the two options, for and against.
    pub among_people: bool,
    /// Above 1 softens the model's differences between agents, and below 1 sharpens them.
    pub temperature: f64,
    /// Present when the options are moves in a conversation.
    pub voice: Option<Voice>,
}

impl QuestionKind {
    /// The kinds of memory that it may show.
    pub fn recallable<'a>(&self, catalog: &'a Catalog) -> &'a [MemoryKind] {
        if self.recall > 0 { &catalog.memories } else { &[] }
    }

    /// Every sentence that its prompts may have.
    pub fn templates<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Template> {
        let own = [&self.persona, &self.ask, &self.lead].into_iter();
        own.chain(self.cues.iter().map(|cue| &catalog.cues[cue.index()].text))
            .chain(self.recallable(catalog).iter().map(|memory| &memory.text))
    }
}

#[derive(Clone, Debug)]
pub struct OptionKind {
    pub name: String,
    pub text: String,
    /// The author's base rate, relative to the other options'.
    pub base: f64,
}

/// How a conversation's moves are put into words.
#[derive(Clone, Debug)]
pub struct Voice {
    /// The request for the script.
    pub scene: Template,
    /// For each option, what the script says before the spoken words.
    pub directions: Vec<Template>,
}

/// An author's claim about a choice, such as "exhausted raises rest".
#[derive(Clone, Debug)]
pub struct Expectation {
    pub claim: String,
    pub question: QuestionId,
    pub factor: Factor,
    pub option: usize,
    pub raises: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Factor {
    Cue(CueId),
    Memory(MemoryKindId),
}
