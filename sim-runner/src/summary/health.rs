//! Signs that a world is badly tuned: a stat stuck at its bound, an option that nobody picks, and
//! speech that repeats itself.

use std::collections::{BTreeMap, VecDeque};

use sim_core::{SocietyView, TickLog};
use sim_worlds::World;

/// A stat is stuck when more than this share of its samples are this near one bound, in its range.
const STUCK: (f64, f64) = (0.2, 0.05);
/// With fewer samples than this, nothing is said.
const ENOUGH: u64 = 500;
/// An option is missed once its base rate alone would have had it picked this often.
const MISSED: f64 = 10.0;
/// The lines that a new one is compared with, the fewest that are judged, and the share that may repeat.
const LINES: (usize, u64, f64) = (200, 20, 0.25);

/// Each count is a part and a whole. A changed world keeps its stats' names, and the places of its
/// questions and options.
#[derive(Clone, Default)]
pub(crate) struct Health {
    /// By stat and bound.
    pub(super) stuck: BTreeMap<(String, String), (u64, u64)>,
    /// By question, for each option: how often it was picked, and how often it was open.
    pub(super) picks: Vec<Vec<(u64, u64)>>,
    pub(super) repeats: (u64, u64),
    pub(super) latest_lines: VecDeque<String>,
}

impl Health {
    pub(crate) fn add(&mut self, log: &TickLog, world: &World, society: &SocietyView<'_>) {
        let catalog = society.catalog;
        self.picks.resize(catalog.questions.len(), Vec::new());
        for round in log.decisions.iter().filter(|round| !catalog.question(round.kind).among_people)
        {
            let counts = &mut self.picks[round.kind.index()];
            counts.resize(catalog.question(round.kind).options.len(), (0, 0));
            for (question, &pick) in round.questions.iter().zip(&round.picks) {
                for (alternative, option) in question.legal.iter().enumerate() {
                    count(&mut counts[option], alternative == pick);
                }
            }
        }
        for line in log.utterances.iter().filter_map(|utterance| utterance.line.as_ref()) {
            let letters = line.text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            count(&mut self.repeats, self.latest_lines.contains(&letters));
            self.latest_lines.push_front(letters);
            self.latest_lines.truncate(LINES.0);
        }
        if log.tick == 0 || !log.tick.is_multiple_of(world.sample_every) {
            return;
        }
        for (index, stat) in catalog.stats.iter().enumerate().filter(|(_, stat)| stat.is_bounded())
        {
            for (end, bound) in [("minimum", stat.min), ("maximum", stat.max)] {
                let counts = self.stuck.entry((stat.name.clone(), end.into())).or_default();
                for &agent in society.living() {
                    count(
                        counts,
                        (society.stats(agent)[index] - bound).abs()
                            <= STUCK.1 * (stat.max - stat.min),
                    );
                }
            }
        }
    }

    pub(crate) fn warnings(&self, world: &World) -> Vec<String> {
        let mut warnings = Vec::new();
        let share = |(part, whole): (u64, u64)| part as f64 / whole as f64;
        for ((stat, end), &counts) in &self.stuck {
            if counts.1 >= ENOUGH && share(counts) > STUCK.0 {
                let percent = 100.0 * share(counts);
                warnings.push(format!(
                    "`{stat}` is stuck near its {end} in {percent:.0}% of the samples"
                ));
            }
        }
        for (kind, counts) in world.catalog.questions.iter().zip(&self.picks) {
            let bases: f64 = kind.options.iter().map(|option| option.base).sum();
            for (option, &(picked, open)) in kind.options.iter().zip(counts) {
                if picked == 0 && open as f64 * option.base / bases >= MISSED {
                    warnings.push(format!(
                        "nobody picked `{}` in `{}`, in {open} chances",
                        option.name, kind.name
                    ));
                }
            }
        }
        if let (repeats, lines) = self.repeats
            && lines >= LINES.1
            && share(self.repeats) > LINES.2
        {
            warnings.push(format!(
                "speech is repetitive: {repeats} of {lines} voiced lines repeat a recent one"
            ));
        }
        warnings
    }
}

/// What to say of a world in which no decision was made, if it has any to make.
pub(crate) fn silence(world: &World) -> Option<String> {
    world.catalog.questions.iter().any(|kind| kind.is_choice()).then(|| {
        "nobody was asked anything; see that a question is due, that its `when` holds, and that \
         it has the people, ties or seeds that it needs"
            .into()
    })
}

fn count((part, whole): &mut (u64, u64), holds: bool) {
    *part += u64::from(holds);
    *whole += 1;
}
