//! Looks for signs that a world is badly tuned: a stat stuck at its bound, an option that nobody
//! picks, and speech that repeats itself.

use std::collections::{BTreeMap, VecDeque};

use sim_core::{Catalog, DecisionRound, SocietyView, TickLog, parallel};
use sim_worlds::World;

/// A stat is stuck when more than this share of its samples are near one bound.
const STUCK_SHARE: f64 = 0.2;
/// A sample is near a bound when it is within this share of the stat's range.
const NEAR_BOUND: f64 = 0.05;
/// A stat with fewer samples than this gets no warning.
const MIN_SAMPLES: u64 = 500;
/// An option that nobody picked gets a warning if its base rate predicts this many picks.
const MIN_EXPECTED_PICKS: f64 = 10.0;
/// The number of recent lines that a new line is compared with.
const RECENT_LINES: usize = 200;
/// A run with fewer voiced lines than this gets no warning about repeats.
const MIN_LINES: u64 = 20;
/// The largest share of the lines that may repeat a recent one without a warning.
const MAX_REPEAT_SHARE: f64 = 0.25;
/// The number of decisions that a thread counts at a time.
const PART_SIZE: usize = 2048;

/// The counts behind the warnings. Each pair is a part and its whole. The counts carry over to a
/// changed world, which keeps its stats' names and the order of its questions and options.
#[derive(Clone, Default)]
pub(crate) struct HealthCounters {
    /// The samples that were near a bound, and all the samples, by stat and bound.
    pub(super) stuck: BTreeMap<(String, String), (u64, u64)>,
    /// How often each option was picked, and how often it was legal, by question.
    pub(super) picks: Vec<Vec<(u64, u64)>>,
    /// The voiced lines that repeated a recent one, and all the voiced lines.
    pub(super) repeats: (u64, u64),
    pub(super) latest_lines: VecDeque<String>,
}

impl HealthCounters {
    pub(super) fn add_rounds(&mut self, rounds: &[DecisionRound], catalog: &Catalog) {
        self.picks.resize(catalog.questions.len(), Vec::new());
        let rounds = rounds.iter().filter(|round| !catalog.question(round.kind).has_shortlist);
        let parts = rounds.flat_map(|round| {
            let parts = round.questions.chunks(PART_SIZE).zip(round.picks.chunks(PART_SIZE));
            parts.map(|(questions, picks)| (round.kind, questions, picks))
        });
        let counted = parallel::map(parts.collect(), |(kind, questions, picks)| {
            let mut counts = vec![(0, 0); catalog.question(kind).options.len()];
            for (question, &pick) in questions.iter().zip(picks) {
                for (alternative, option) in question.legal.iter().enumerate() {
                    count(&mut counts[option], alternative == pick);
                }
            }
            (kind, counts)
        });
        for (kind, counts) in counted {
            let totals = &mut self.picks[kind.index()];
            totals.resize(counts.len(), (0, 0));
            for ((all_picked, all_legal), (picked, legal)) in totals.iter_mut().zip(counts) {
                *all_picked += picked;
                *all_legal += legal;
            }
        }
    }

    /// Counts all of a tick but its decisions.
    pub(crate) fn add(&mut self, log: &TickLog, world: &World, society: &SocietyView<'_>) {
        let catalog = society.catalog;
        for line in log.utterances.iter().filter_map(|utterance| utterance.line.as_ref()) {
            let letters = line.text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            count(&mut self.repeats, self.latest_lines.contains(&letters));
            self.latest_lines.push_front(letters);
            self.latest_lines.truncate(RECENT_LINES);
        }
        if log.tick == 0 || !log.tick.is_multiple_of(world.sample_every) {
            return;
        }
        for (index, stat) in catalog.stats.iter().enumerate().filter(|(_, stat)| stat.is_bounded())
        {
            let value = society.stat_reader(index.into());
            for (end, bound) in [("minimum", stat.min), ("maximum", stat.max)] {
                let counts = self.stuck.entry((stat.name.clone(), end.into())).or_default();
                for &agent in society.living() {
                    count(
                        counts,
                        (value(agent) - bound).abs() <= NEAR_BOUND * (stat.max - stat.min),
                    );
                }
            }
        }
    }

    pub(crate) fn warnings(&self, world: &World) -> Vec<String> {
        let mut warnings = Vec::new();
        let share = |(part, whole): (u64, u64)| part as f64 / whole as f64;
        for ((stat, end), &counts) in &self.stuck {
            let (_, samples) = counts;
            if samples >= MIN_SAMPLES && share(counts) > STUCK_SHARE {
                let percent = 100.0 * share(counts);
                warnings.push(format!(
                    "`{stat}` is stuck near its {end} in {percent:.0}% of the samples"
                ));
            }
        }
        for (kind, counts) in world.catalog.questions.iter().zip(&self.picks) {
            let bases: f64 = kind.options.iter().map(|option| option.base).sum();
            for (option, &(picked, open)) in kind.options.iter().zip(counts) {
                if picked == 0 && open as f64 * option.base / bases >= MIN_EXPECTED_PICKS {
                    warnings.push(format!(
                        "nobody picked `{}` in `{}`, in {open} chances",
                        option.name, kind.name
                    ));
                }
            }
        }
        if let (repeats, lines) = self.repeats
            && lines >= MIN_LINES
            && share(self.repeats) > MAX_REPEAT_SHARE
        {
            warnings.push(format!(
                "speech is repetitive: {repeats} of {lines} voiced lines repeat a recent one"
            ));
        }
        warnings
    }
}

/// Returns the warning for a run that made no decision, if its world has any choice to make.
pub(crate) fn no_decisions_warning(world: &World) -> Option<String> {
    world.catalog.questions.iter().any(|kind| kind.is_choice()).then(|| {
        "nobody was asked anything; see that a question is due, that its `when` holds, and that \
         it has the people, ties or seeds that it needs"
            .into()
    })
}

/// Adds one to the whole, and to the part if the condition `holds`.
fn count((part, whole): &mut (u64, u64), holds: bool) {
    *part += u64::from(holds);
    *whole += 1;
}
