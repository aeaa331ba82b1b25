//! Reads the data of each section of a report from a stored run's tables.
//!
//! [`ReportData`] gathers the sections. The page's script receives it as JSON, in the global
//! `data`, so the names of serialised fields here are also used in `html/script/`.

mod answers;
mod conversations;
mod decisions;
pub(crate) mod life;
pub(crate) mod life_story;
mod network;
pub(crate) mod overview;
mod people;

use std::collections::BTreeSet;

use serde::Serialize;
use sim_data::{StoredRun, VERSION};
use sim_runner::{AgentNames, Error, RunSummary, Watcher};

use self::decisions::DecisionsSection;
use self::life::{LifeLimits, LifeSummary, read_lives};
use self::network::NetworkPictures;
use self::overview::OverviewSection;
use self::people::PeopleSection;
use crate::sampling::{HashSample, sampled_ticks};

/// The most people that are drawn at random for the list of people.
const MAX_LISTED: usize = 10_000;
/// The most people that are drawn at random to have a page.
const MAX_PAGES: usize = 1200;
/// The limit on the number of pages times the number of columns in `agents` and `states`.
const MAX_PAGE_COLUMNS: usize = 48_000;
/// The most ticks in a person's charts.
const MAX_CHART_POINTS: usize = 54;
/// The number of lines that all the life stories share.
const TOTAL_STORY_LINES: usize = 40_000;
/// The fewest lines that one life story is allowed.
const MIN_STORY_LINES: usize = 40;
/// The most lines that one life story is allowed.
const MAX_STORY_LINES: usize = 400;

/// What a report must include, even if it has only a sample of the run.
#[derive(Default)]
pub struct ReportFocus {
    /// The ids or names of people who must have a page.
    pub agents: Vec<String>,
    /// The first tick of the range that decisions are sampled from.
    pub decisions_from: Option<u32>,
}

/// Everything that a run's report shows.
#[derive(Serialize)]
pub(crate) struct ReportData {
    version: &'static str,
    /// The seed is text, since it may have more digits than a JavaScript number holds.
    seed: String,
    #[serde(flatten)]
    overview: OverviewSection,
    /// The number of agents that ever lived.
    pub(crate) people: u32,
    /// The number of ticks that `states` has rows for.
    samples: usize,
    list: PeopleSection,
    pub(crate) lives: Vec<LifeSummary>,
    network: NetworkPictures,
    decisions: DecisionsSection,
}

impl ReportData {
    pub(crate) fn read(
        run: &StoredRun,
        focus: &ReportFocus,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let agent_names = AgentNames::read(run)?;
        let ticks = sampled_ticks(run)?;
        let draw_agents = |limit| {
            let mut sample = HashSample::new(limit);
            (0..agent_names.count()).for_each(|agent| sample.offer(agent.into(), || agent));
            sample.into_vec()
        };
        let columns = run.columns("agents")?.len() + run.columns("states")?.len();
        let mut with_page =
            BTreeSet::from_iter(draw_agents(MAX_PAGES.min(MAX_PAGE_COLUMNS / columns)));
        for wanted in &focus.agents {
            with_page.insert(agent_names.find(wanted)?);
        }
        let with_page: Vec<u32> = with_page.into_iter().collect();
        let story_lines =
            (TOTAL_STORY_LINES / with_page.len().max(1)).clamp(MIN_STORY_LINES, MAX_STORY_LINES);
        let limits = LifeLimits { chart_points: MAX_CHART_POINTS, story_lines };

        let overview = || OverviewSection::read(run, &agent_names);
        let network = || NetworkPictures::read(run, &ticks);
        let lives = || read_lives(run, &agent_names, &with_page, &ticks, limits);
        let decisions =
            || DecisionsSection::read(run, &agent_names, &with_page, focus.decisions_from, watcher);
        let ((overview, network), (lives, decisions)) =
            rayon::join(|| rayon::join(overview, network), || rayon::join(lives, decisions));
        let mut overview = overview?;
        let network = network?;
        remove_paths(&mut overview.summary, run);
        let listed = draw_agents(MAX_LISTED).into_iter().chain(with_page).chain(network.agents());
        Ok(Self {
            version: VERSION,
            seed: run.manifest().seed.to_string(),
            people: agent_names.count(),
            samples: ticks.len(),
            list: PeopleSection::read(run, listed)?,
            lives: lives?,
            decisions: decisions?,
            overview,
            network,
        })
    }
}

/// Replaces the paths of the run and its models with names, since a report may be shared.
fn remove_paths(summary: &mut RunSummary, run: &StoredRun) {
    let folder = run.path().canonicalize().unwrap_or_default();
    summary.out = folder.file_name().unwrap_or_default().to_string_lossy().into();
    let leg = run.manifest().last_leg();
    summary.model = leg.model.as_ref().map(|model| model.public_name().into());
    summary.group_models = leg
        .group_models
        .iter()
        .map(|(group, model)| (group.clone(), model.public_name().into()))
        .collect();
}
