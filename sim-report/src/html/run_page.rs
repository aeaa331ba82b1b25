//! A run's report: one HTML file with its data, its script and the plotting library inside.

pub(crate) mod table_page;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use sim_data::StoredRun;
use sim_runner::{Error, Roster, Stage, Watcher};

use crate::sampling::Sample;
use crate::sections;
use crate::sections::decisions::Decisions;
use crate::sections::life::Life;
use crate::sections::network::Network;
use crate::sections::overview::Overview;

/// How every report starts. No other file is replaced by one.
pub(crate) const MARK: &str = "<!doctype html>\n<!-- A populace report. -->\n";
const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("script/elements.js"),
    include_str!("script/charts.js"),
    include_str!("script/society.js"),
    include_str!("script/network.js"),
    include_str!("script/people.js"),
    include_str!("script/conversations.js"),
    include_str!("script/answers.js"),
    include_str!("script/main.js"),
);

/// The most people who are listed, and the most attributes that the list has.
const LISTED: (usize, usize) = (10_000, 20);
/// The most people with a page, and the most pages times their columns.
const PAGES: (usize, usize) = (1200, 48_000);
/// The most ticks in a person's charts.
const POINTS: usize = 54;
/// The lines of all stories together, and the fewest and the most of one.
const LINES: (usize, usize, usize) = (40_000, 40, 400);

#[derive(Debug, Serialize)]
pub struct Reported {
    pub out: String,
    pub bytes: usize,
    /// Everyone who ever lived, and those of them who have a page.
    pub agents: u32,
    pub pages: usize,
}

#[derive(Serialize)]
struct Contents {
    version: &'static str,
    seed: String,
    #[serde(flatten)]
    overview: Overview,
    /// Everyone who ever lived, and the ticks that `states` has.
    people: u32,
    samples: usize,
    list: List,
    lives: Vec<Life>,
    network: Network,
    decisions: Decisions,
}

#[derive(Serialize)]
struct List {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// By agent, the tick of a death or a departure.
    left: BTreeMap<u32, u32>,
}

/// What a report must have, although the run is sampled.
#[derive(Default)]
pub struct Focus {
    /// The ids or names of people who get a page.
    pub agents: Vec<String>,
    /// The first tick of the stretch that decisions are drawn from.
    pub decisions_from: Option<u32>,
}

pub fn report(
    path: &Path,
    out: &Path,
    focus: &Focus,
    watcher: &dyn Watcher,
) -> Result<Reported, Error> {
    let run = sim_runner::open(path)?;
    focus.decisions_from.map_or(Ok(()), |tick| sim_runner::check_tick(&run, tick))?;
    check_destination(out)?;
    watcher.started(Stage::new("reading the tables", 0, 0));
    let contents = Contents::read(&run, focus, watcher)?;
    let html =
        html(&contents).map_err(|source| sim_data::Error::Write { path: out.into(), source })?;
    save(out, &html)?;
    let Contents { people, lives, .. } = contents;
    Ok(Reported {
        out: out.display().to_string(),
        bytes: html.len(),
        agents: people,
        pages: lives.len(),
    })
}

pub fn check_destination(out: &Path) -> Result<(), Error> {
    sim_data::check_destination(out)?;
    let mut start = String::new();
    let _ = std::fs::File::open(out)
        .ok()
        .filter(|_| out.is_file())
        .map(|file| file.take(MARK.len() as u64).read_to_string(&mut start));
    if out.exists() && start != MARK {
        let out = out.display();
        return Err(Error::Usage(format!("{out} exists, and is no report; choose another --out")));
    }
    Ok(())
}

pub fn save(out: &Path, html: &str) -> Result<(), Error> {
    let saved = std::fs::create_dir_all(out.parent().unwrap_or(out))
        .and_then(|()| std::fs::write(out, html));
    Ok(saved.map_err(|source| sim_data::Error::Write { path: out.into(), source })?)
}

impl Contents {
    fn read(run: &StoredRun, focus: &Focus, watcher: &dyn Watcher) -> Result<Self, Error> {
        let (roster, ticks) = (Roster::read(run)?, sections::sampled_ticks(run)?);
        let drawn = |most| {
            let mut sample = Sample::new(most);
            (0..roster.count()).for_each(|agent| sample.offer(agent.into(), || agent));
            sample.into_vec()
        };
        let columns = run.columns("agents")?.len() + run.columns("states")?.len();
        let mut paged = BTreeSet::from_iter(drawn(PAGES.0.min(PAGES.1 / columns)));
        for wanted in &focus.agents {
            paged.insert(roster.find(wanted)?);
        }
        let paged: Vec<u32> = paged.into_iter().collect();
        let lines = (LINES.0 / paged.len().max(1)).clamp(LINES.1, LINES.2);
        let ((overview, network), (lives, decisions)) = rayon::join(
            || rayon::join(|| Overview::read(run, &roster), || Network::read(run, &ticks)),
            || {
                rayon::join(
                    || sections::lives(run, &roster, &paged, &ticks, (POINTS, lines)),
                    || Decisions::read(run, &roster, &paged, focus.decisions_from, watcher),
                )
            },
        );
        let (mut overview, network) = (overview?, network?);
        // The page may be passed on, and its reader has no use for a path.
        let folder = run.path().canonicalize().unwrap_or_default();
        overview.summary.out = folder.file_name().unwrap_or_default().to_string_lossy().into();
        let leg = run.manifest().last_leg();
        overview.summary.model = leg.model.as_ref().map(|it| it.public_name().into());
        overview.summary.group_models = leg
            .group_models
            .iter()
            .map(|(group, it)| (group.clone(), it.public_name().into()))
            .collect();
        let listed = drawn(LISTED.0).into_iter().chain(paged).chain(network.agents());
        Ok(Self {
            version: sim_data::VERSION,
            seed: run.manifest().seed.to_string(),
            people: roster.count(),
            samples: ticks.len(),
            list: List::read(run, listed)?,
            lives: lives?,
            decisions: decisions?,
            overview,
            network,
        })
    }
}

impl List {
    fn read(run: &StoredRun, agents: impl Iterator<Item = u32>) -> Result<Self, Error> {
        let mut columns = run.columns("agents")?;
        columns.retain(|name| name != "parents" && name != "persona");
        columns.truncate(3 + LISTED.1);
        let short = |&cell: &sim_data::Cell<'_>| match cell.text() {
            Some(text) if text.len() > 100 => {
                format!("{}…", &text[..text.floor_char_boundary(100)]).into()
            }
            _ => sections::rounded(cell),
        };
        let (mut rows, agents) = (Vec::new(), BTreeSet::from_iter(agents));
        let left = sim_runner::departures(run, agents.iter().copied())?;
        run.scan("agents")
            .among("agent", agents)
            .each_row(&columns, |row| rows.push(row.iter().map(short).collect()))?;
        Ok(Self { columns, rows, left })
    }
}

/// No text of the run's is in the markup: it is all in the packed data, which the script puts in as
/// text. The policy lets only our two scripts run, and lets nothing be fetched.
fn html(contents: &Contents) -> std::io::Result<String> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&serde_json::to_vec(contents)?)?;
    let data = BASE64.encode(packed.finish()?);
    // The second of its scripts typesets formulas, which we do not need.
    let sources = plotly::Plot::offline_js_sources();
    let plotly =
        sources.split_once('>').and_then(|(_, rest)| Some(rest.split_once("</script>")?.0));
    let plotly = plotly.ok_or_else(|| std::io::Error::other("the plotting library is missing"))?;
    let [first, second] = [plotly, SCRIPT].map(|script| BASE64.encode(Sha256::digest(script)));
    Ok(format!(
        r#"{MARK}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{first}' 'sha256-{second}'; style-src 'unsafe-inline'; img-src data: blob:">
<title>populace report</title>
<link rel="icon" href="data:,">
<style>{STYLE}</style>
<header></header>
<main><p class="note">Opening the report. It needs JavaScript, and a browser from 2023 or later.</p></main>
<footer></footer>
<dialog></dialog>
<script type="application/gzip" id="data">{data}</script>
<script>{plotly}</script>
<script>{SCRIPT}</script>
</html>
"#
    ))
}
