//! A world's vocabulary: the names and sentences behind every id. It never changes during a run.

pub(crate) mod template;

use std::sync::Arc;

use self::template::Template;
use crate::ids::{CueId, MemoryKindId, MindId, QuestionId};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Opens every prompt.
    pub setting: String,
    pub attributes: Vec<Attribute>,
    pub stats: Vec<Stat>,
    /// The numbers that everyone shares.
    pub stocks: Vec<Stat>,
    pub cues: Vec<Cue>,
    pub questions: Vec<QuestionKind>,
    pub memories: Vec<MemoryKind>,
    /// How many memories an agent keeps.
    pub memory_capacity: usize,
    /// How many of the latest are kept, however faint.
    pub recent_memories: usize,
    /// For each cue and then each question, how many times it strengthens each kind of memory.
    pub relevance: Vec<Vec<f32>>,
    /// A new tie has the last kind until a mechanism says otherwise.
    pub tie_kinds: Vec<String>,
    /// How many ties an agent keeps.
    pub max_ties: usize,
    /// Starts with [`EngineEvent::NAMES`](crate::log::EngineEvent::NAMES).
    pub events: Vec<String>,
    pub rewards: Vec<String>,
    /// Those of every game.
    pub roles: Vec<String>,
    /// The most people that a choice can be among.
    pub longest_shortlist: usize,
    pub metrics: Vec<String>,
    /// The sources and sinks of money, in a world that has any.
    pub accounts: Option<Vec<String>>,
    pub employers: Vec<Employer>,
    pub has_families: bool,
    /// The values that a post carries.
    pub carried: Vec<String>,
    pub interventions: Vec<String>,
    /// The groups that have a mind of their own.
    pub groups: Vec<String>,
}

impl Catalog {
    /// The world's own mind has none.
    pub fn group(&self, mind: MindId) -> Option<&String> {
        self.groups.get(mind.index().checked_sub(1)?)
    }

    pub fn question(&self, id: QuestionId) -> &QuestionKind {
        &self.questions[id.index()]
    }

    /// A snapshot holds ids, so it fits another catalog only if they mean the same there. This
    /// names what keeps a snapshot taken under `old` from fitting, if anything does.
    pub fn incompatibility(&self, old: &Self) -> Option<&'static str> {
        fn names<T>(items: &[T], name: fn(&T) -> &String) -> Vec<&String> {
            items.iter().map(name).collect()
        }
        let attributes = |catalog: &Self| -> Vec<_> {
            let each = catalog.attributes.iter().map(|attribute| {
                let kind = match &attribute.kind {
                    AttributeKind::Category(values) => Ok(values.clone()),
                    AttributeKind::Number { integer, .. } => Err(Some(*integer)),
                    AttributeKind::Truth => Err(None),
                };
                (attribute.name.clone(), attribute.changes, kind)
            });
            each.collect()
        };
        let [new_stocks, stocks] = [self, old].map(|c| names(&c.stocks, |stock| &stock.name));
        let [new_memories, memories] = [self, old].map(|c| names(&c.memories, |kind| &kind.name));
        let [new_stats, stats] = [self, old].map(|c| names(&c.stats, |stat| &stat.name));
        let [new_questions, questions] = [self, old].map(|c| names(&c.questions, |q| &q.name));
        let [new_employers, employers] = [self, old].map(|catalog| -> Vec<_> {
            catalog.employers.iter().map(|its| (&its.name, its.pay.len())).collect()
        });
        let keeps_options = self.questions.iter().zip(&old.questions).all(|(new, old)| {
            names(&new.options, |o| &o.name).starts_with(&names(&old.options, |o| &o.name))
        });
        let checks = [
            (attributes(self) == attributes(old), "attributes, or which of them can change"),
            (self.accounts == old.accounts, "accounts"),
            (new_employers == employers, "employers, or their number of ranks"),
            (self.has_families == old.has_families, "families"),
            (new_stats == stats, "stats"),
            (new_stocks == stocks, "stocks"),
            (new_questions == questions, "questions"),
            (keeps_options, "options, other than by adding some after the last"),
            (
                new_memories.starts_with(&memories),
                "kinds of memory, other than by adding some after the last",
            ),
            (self.tie_kinds == old.tie_kinds, "kinds of tie"),
            (self.carried == old.carried, "values that posts carry"),
        ];
        checks.into_iter().find_map(|(fits, what)| (!fits).then_some(what))
    }
}

#[derive(Clone, Debug)]
pub struct Employer {
    pub name: String,
    /// At each rank, from the lowest.
    pub pay: Vec<f64>,
}

/// Something about a person that sentences can show.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub kind: AttributeKind,
    /// Whether anything in the world can change it.
    pub changes: bool,
}

#[derive(Clone, Debug)]
pub enum AttributeKind {
    /// `centre` and `spread` give the scale of its distribution.
    Number { integer: bool, centre: f64, spread: f64, min: f64, max: f64 },
    /// The value is an index into these.
    Category(Arc<[String]>),
    /// 0 or 1.
    Truth,
}

impl AttributeKind {
    /// The most values that a category can have and still be learned by a student.
    pub const MAX_LEARNED_VALUES: usize = 100;

    pub fn is_free_text(&self) -> bool {
        matches!(self, Self::Category(values) if values.len() > Self::MAX_LEARNED_VALUES)
    }

    /// The nearest value that it can have.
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
    /// A mechanism's own note, which no table shows.
    pub hidden: bool,
    /// Whether the world's author set its bounds.
    pub is_authored: bool,
}

impl Stat {
    /// One that a mechanism keeps.
    pub fn for_mechanism(name: String, hidden: bool) -> Self {
        Self { name, min: -Self::UNBOUNDED, max: Self::UNBOUNDED, hidden, is_authored: false }
    }

    /// The bound of one that has none, so that no sum of effects overflows.
    pub const UNBOUNDED: f64 = 1e300;

    pub(crate) fn nearest(&self, value: f64) -> f64 {
        value.clamp(self.min, self.max)
    }

    /// Whether it lies between two bounds, as a need does.
    pub fn is_bounded(&self) -> bool {
        self.is_authored
            && -Self::UNBOUNDED < self.min
            && self.min < self.max
            && self.max < Self::UNBOUNDED
    }
}

/// A named condition's sentence.
#[derive(Clone, Debug)]
pub struct Cue {
    pub name: String,
    pub text: Template,
    /// At most one cue of a group holds at a time.
    pub group: Option<usize>,
    /// One that has this has no words.
    pub effect: Option<CueEffect>,
}

/// What a cue does in place of a sentence.
#[derive(Clone, Debug)]
pub enum CueEffect {
    /// It pushes the model's hidden states along a control vector, whose file this is.
    Steer { vector: Arc<[u8]>, coefficient: f32 },
    /// It multiplies each option's probability, whichever mind gave that.
    Rates(Vec<f32>),
}

#[derive(Clone, Debug)]
pub struct MemoryKind {
    pub name: String,
    pub text: Template,
    pub importance: f32,
    /// The age, in ticks, at which it counts for half its importance.
    pub half_life: f32,
    /// How well it speaks of the person that it is about, from -1 to 1.
    pub valence: f32,
    /// What it becomes in someone who is told of it.
    pub told_as: Option<MemoryKindId>,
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
    /// Where it concerns someone, the weight of memories about those who are linked to them.
    pub linked: f32,
    pub options: Vec<OptionKind>,
    /// A choice among people. Each is scored on the two options, for and against.
    pub among_people: bool,
    /// Above 1 softens the model's differences between agents, and below 1 sharpens them.
    pub temperature: f64,
    /// Present when the model may put an answer into words.
    pub voice: Option<Voice>,
}

impl QuestionKind {
    /// Whether anyone chooses. A story is only told, and a judge only rates.
    pub fn is_choice(&self) -> bool {
        let is_rated = |voice: &Voice| voice.form == SpeechForm::Ratings;
        self.options.len() > 1 && !self.voice.as_ref().is_some_and(is_rated)
    }

    /// Those of its cues that reach a model.
    pub fn shown_cues<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = CueId> {
        let is_rates =
            |cue: &CueId| matches!(catalog.cues[cue.index()].effect, Some(CueEffect::Rates(_)));
        self.cues.iter().copied().filter(move |cue| !is_rates(cue))
    }

    /// The kinds of memory that it may show.
    pub fn recallable<'a>(&self, catalog: &'a Catalog) -> &'a [MemoryKind] {
        if self.recall > 0 { &catalog.memories } else { &[] }
    }

    /// Every sentence that its prompts may have.
    pub fn templates<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Template> {
        let own = [&self.persona, &self.ask, &self.lead].into_iter();
        own.chain(self.shown_cues(catalog).map(|cue| &catalog.cues[cue.index()].text))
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

/// How an answer is put into words.
#[derive(Clone, Debug)]
pub struct Voice {
    /// The request for the script.
    pub scene: Template,
    /// For each option, what the script says before the spoken words.
    pub directions: Vec<Template>,
    pub form: SpeechForm,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SpeechForm {
    /// A line of a script.
    Line,
    /// A sentence, and then these numbers, each on a line with its name.
    Story(Vec<String>),
    /// No words. Each of the directions is a question about the talk, and the options are the
    /// ratings that it may get.
    Ratings,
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

#[derive(Clone, Copy, Debug)]
pub enum Factor {
    Cue(CueId),
    Memory(MemoryKindId),
}
