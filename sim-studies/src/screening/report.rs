//! Holds a screen's results, and lays them out for the terminal, the HTML page and Parquet files.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;
use sim_core::SocietyView;
use sim_data::{NewFiles, ResultTable};
use sim_report::{escape_html, html_table, table_page};
use sim_runner::Error;

use super::personality::TraitChange;
use super::prompter::ScreenAnswer;
use super::sample::SampledPersona;
use super::scorecard::{DRAWS, PersonaMeasure, ScreenCheck};
use super::statistics::{mean, select_rows};

const FLAG: &str = "FLAG";

/// The results of a screen.
#[derive(Debug, Serialize)]
pub struct ScreenReport {
    pub out: Option<String>,
    pub world: String,
    pub model: String,
    pub seed: u64,
    pub calibrated: bool,
    pub model_tokens: u64,
    /// Whether every check passed.
    pub passed: bool,
    pub checks: Vec<ScreenCheck>,
    /// The share of the shuffles of personas that pass all the checks of agreement.
    pub shuffles_passed: Option<f64>,
    pub changes: Vec<TraitChange>,
    pub personas: Vec<ScreenVerdict>,
    pub roles: Vec<ScreenVerdict>,
    pub warnings: Vec<String>,
}

/// The judgement of one persona, or of the mean of the personas in one role.
#[derive(Debug, Serialize)]
pub struct ScreenVerdict {
    #[serde(flatten)]
    pub subject: VerdictSubject,
    pub role: Option<String>,
    pub measures: IndexMap<&'static str, f64>,
    /// The names of the measures that are outside their passing range.
    pub flags: Vec<String>,
    /// The result is `None` if nothing was measured for single personas.
    pub passed: Option<bool>,
}

/// The persona or role that a verdict is about.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum VerdictSubject {
    Persona { agent: u32, name: String },
    Role { agents: usize },
}

impl ScreenVerdict {
    /// Judges each persona, in order of agent id.
    pub(super) fn for_personas(
        society: &SocietyView<'_>,
        sample: &[SampledPersona],
        measures: &[PersonaMeasure],
    ) -> Vec<Self> {
        let mut rows: Vec<_> = (0..sample.len()).collect();
        rows.sort_by_key(|&row| sample[row].agent.0);
        let verdict = |row: usize| {
            let agent = sample[row].agent;
            let name = society.persona(agent).name.to_string();
            Self::new(VerdictSubject::Persona { agent: agent.0, name }, &[row], sample, measures)
        };
        rows.into_iter().map(verdict).collect()
    }

    /// Judges each role, in order of name.
    pub(super) fn for_roles(sample: &[SampledPersona], measures: &[PersonaMeasure]) -> Vec<Self> {
        let mut rows_by_role = BTreeMap::<&str, Vec<usize>>::new();
        for (row, persona) in sample.iter().enumerate() {
            if let Some(role) = &persona.role {
                rows_by_role.entry(role).or_default().push(row);
            }
        }
        let verdict = |rows: &Vec<usize>| {
            Self::new(VerdictSubject::Role { agents: rows.len() }, rows, sample, measures)
        };
        rows_by_role.values().map(verdict).collect()
    }

    /// Judges the mean of the personas at these `rows` of the sample.
    fn new(
        subject: VerdictSubject,
        rows: &[usize],
        sample: &[SampledPersona],
        measures: &[PersonaMeasure],
    ) -> Self {
        let value = |measure: &PersonaMeasure| mean(select_rows(&measure.values, rows));
        let failed = measures.iter().filter(|measure| !measure.range.contains(value(measure)));
        let flags: Vec<String> = failed.map(|measure| measure.name.into()).collect();
        Self {
            subject,
            role: sample[rows[0]].role.clone(),
            measures: measures.iter().map(|measure| (measure.name, value(measure))).collect(),
            passed: (!measures.is_empty()).then_some(flags.is_empty()),
            flags,
        }
    }

    /// Returns the name of the persona or the role.
    fn name(&self) -> &str {
        match &self.subject {
            VerdictSubject::Persona { name, .. } => name,
            VerdictSubject::Role { .. } => self.role.as_deref().unwrap_or_default(),
        }
    }

    /// Returns the persona's agent id, or the number of personas in the role.
    fn number(&self) -> usize {
        match self.subject {
            VerdictSubject::Persona { agent, .. } => agent as usize,
            VerdictSubject::Role { agents } => agents,
        }
    }
}

impl ScreenReport {
    /// Returns a header, and then a row for each check.
    pub fn check_rows(&self) -> Vec<Vec<String>> {
        let row = |check: &ScreenCheck| {
            let control = check.control.map_or(String::new(), |control| format!("{control:.2}"));
            let interval = format!("{:.2} to {:.2}", check.low, check.high);
            let verdict = if check.passed { "pass" } else { FLAG };
            let part = <&str>::from(check.part).into();
            vec![
                part,
                check.name.clone(),
                check.agents.to_string(),
                format!("{:.2}", check.value),
                interval,
                check.range.to_string(),
                control,
                verdict.into(),
            ]
        };
        let header =
            ["part", "check", "personas", "value", "95% interval", "wanted", "control", ""];
        [header.map(String::from).into()].into_iter().chain(self.checks.iter().map(row)).collect()
    }

    /// Returns a header, and then a row for each verdict. A star marks a figure that fails. `noun`
    /// is "role" or "persona".
    pub fn verdict_rows(noun: &str, verdicts: &[ScreenVerdict]) -> Vec<Vec<String>> {
        let row = |verdict: &ScreenVerdict| {
            let star =
                |name: &str| if verdict.flags.iter().any(|flag| flag == name) { "*" } else { "" };
            let measures =
                verdict.measures.iter().map(|(name, value)| format!("{}{value:.2}", star(name)));
            [verdict.name().into(), verdict.number().to_string()]
                .into_iter()
                .chain(measures)
                .chain([verdict
                    .passed
                    .map_or("-", |passed| if passed { "pass" } else { FLAG })
                    .into()])
                .collect()
        };
        let measures = verdicts.iter().take(1).flat_map(|verdict| verdict.measures.keys().copied());
        let header = [noun, if noun == "role" { "personas" } else { "agent" }]
            .into_iter()
            .chain(measures)
            .chain([""]);
        [header.map(String::from).collect()].into_iter().chain(verdicts.iter().map(row)).collect()
    }

    /// Says in sentences how many checks, personas and shuffles passed.
    pub fn outcome(&self) -> String {
        let passed = self.checks.iter().filter(|check| check.passed).count();
        let mut text = format!("{passed} of {} checks pass.", self.checks.len());
        if self.personas.iter().any(|persona| !persona.measures.is_empty()) {
            let passed =
                self.personas.iter().filter(|persona| persona.passed == Some(true)).count();
            text += &format!(" {passed} of {} personas pass.", self.personas.len());
        }
        text.extend(self.shuffles_passed.map(|share| {
            let passed = (share * DRAWS as f64).round();
            format!(" With personas shuffled, {passed} of {DRAWS} shuffles pass the checks of agreement.")
        }));
        text
    }

    /// Writes the Parquet tables and the HTML page to the folder `out`.
    pub(super) fn save(&self, out: &Path, answers: &[ScreenAnswer]) -> Result<(), Error> {
        let mut files = NewFiles::in_empty_folder(out)?;
        ResultTable::of(&self.checks)
            .text("part", |check| <&str>::from(check.part))
            .text("check", |check| &*check.name)
            .integer("agents", |check| check.agents as i32)
            .number("value", |check| check.value)
            .number("low", |check| check.low)
            .number("high", |check| check.high)
            .number("min", |check| check.range.min)
            .number("max", |check| check.range.max)
            .number("control", |check| check.control)
            .boolean("passed", |check| Some(check.passed))
            .write(&mut files, "checks.parquet")?;
        ResultTable::of(&self.changes)
            .text("event", |change| &*change.event)
            .text("trait", |change| &*change.r#trait)
            .integer("expected", |change| change.expected)
            .number("effect", |change| change.effect)
            .number("spread", |change| change.spread)
            .number("kappa", |change| change.kappa)
            .integer("up", |change| change.up as i32)
            .integer("down", |change| change.down as i32)
            .number("score", |change| change.score)
            .write(&mut files, "changes.parquet")?;
        let personas = ResultTable::of(&self.personas)
            .integer("agent", |persona| persona.number() as i32)
            .text("name", |persona| persona.name());
        let roles = ResultTable::of(&self.roles).integer("agents", |role| role.number() as i32);
        for (table, file) in [(personas, "personas.parquet"), (roles, "roles.parquet")] {
            let table = table.text("role", |verdict| verdict.role.as_deref());
            let measures = self.personas[0].measures.keys();
            let table = measures
                .fold(table, |table, name| table.number(name, |verdict| verdict.measures[name]));
            table
                .texts("flags", |verdict| &verdict.flags)
                .boolean("passed", |verdict| verdict.passed)
                .write(&mut files, file)?;
        }
        ResultTable::of(answers)
            .text("part", |answer| <&str>::from(answer.part))
            .text("item", |answer| &*answer.item)
            .integer("agent", |answer| answer.agent.0 as i32)
            .text("prompt", |answer| &*answer.prompt)
            .texts("options", |answer| &answer.options)
            .numbers("logprobs", |answer| &answer.logprobs)
            .write(&mut files, "answers.parquet")?;
        files.write("report.html", self.page().as_bytes())?;
        Ok(files.finish()?)
    }

    fn page(&self) -> String {
        let title = format!("Screen of {}", self.world);
        let form = if self.calibrated { "calibrated" } else { "raw" };
        let model = escape_html(&self.model);
        let mut body = format!(
            "<header><h1>{}</h1><p class=note>{model}, {form}, with seed {}.</p><p>{}</p></header>\n<main>\n",
            escape_html(&title),
            self.seed,
            self.outcome()
        );
        let note = "A check passes if its value is as wanted, and above its control: what 95% of shuffles of the personas \
                    stay under, or for change a retest with no event.";
        body += &section("Checks", note, self.check_rows());
        if !self.changes.is_empty() {
            let note = "The mean change in each trait, in people's standard deviations. People move by 0.05 to 0.20, the way of the arrow.";
            body += &section("Life events", note, self.change_rows());
        }
        let note = "A star marks a figure that falls short. One persona's figures are noisy.";
        for (title, noun, verdicts) in
            [("Roles", "role", &self.roles), ("Personas", "persona", &self.personas)]
        {
            if verdicts.iter().any(|verdict| !verdict.measures.is_empty()) {
                body += &section(title, note, Self::verdict_rows(noun, verdicts));
            }
        }
        table_page(&title, body, &self.warnings)
    }

    /// Returns a header, and then a row for each life event with its effect on each trait.
    fn change_rows(&self) -> Vec<Vec<String>> {
        let events = || self.changes.chunk_by(|a, b| a.event == b.event);
        let traits = events().take(1).flatten().map(|change| change.r#trait.clone());
        let rows = events().map(|cells| {
            let arrow = |sign| if sign > 0 { "↑ " } else { "↓ " };
            let effects = cells.iter().map(|change| {
                format!("{}{:+.2}", change.expected.map_or("", arrow), change.effect)
            });
            [cells[0].event.clone()].into_iter().chain(effects).collect()
        });
        [["event".into()].into_iter().chain(traits).collect()].into_iter().chain(rows).collect()
    }
}

fn section(title: &str, note: &str, rows: Vec<Vec<String>>) -> String {
    let cell = |text: &String| {
        if text == FLAG { "<span class=flag>flag</span>".into() } else { escape_html(text) }
    };
    let header: Vec<&str> = rows[0].iter().map(String::as_str).collect();
    let table = html_table(
        "",
        &header,
        rows[1..].iter().map(|row| row.iter().map(cell).collect::<Vec<_>>()),
    );
    format!("<h2>{title}</h2><p class=note>{note}</p>{table}\n")
}
