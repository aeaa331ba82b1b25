//! A screen's tables: as text for the terminal and the page, and as Parquet.

use std::path::Path;

use sim_data::ResultTable;
use sim_report::{escape_html, html_table, table_page};
use sim_runner::Error;

use super::prompter::ScreenAnswer;
use super::scorecard::{DRAWS, ScreenCheck};
use super::{ScreenReport, ScreenVerdict};

const FLAG: &str = "FLAG";

impl ScreenReport {
    /// With a header.
    pub fn check_rows(&self) -> Vec<Vec<String>> {
        let row = |it: &ScreenCheck| {
            let control = it.control.map_or(String::new(), |it| format!("{it:.2}"));
            let (interval, verdict) =
                (format!("{:.2} to {:.2}", it.low, it.high), if it.passed { "pass" } else { FLAG });
            let part = <&str>::from(it.part).into();
            vec![
                part,
                it.name.clone(),
                it.agents.to_string(),
                format!("{:.2}", it.value),
                interval,
                it.wanted.to_string(),
                control,
                verdict.into(),
            ]
        };
        let header =
            ["part", "check", "personas", "value", "95% interval", "wanted", "control", ""];
        [header.map(String::from).into()].into_iter().chain(self.checks.iter().map(row)).collect()
    }

    /// With a header. A figure that falls short has a star.
    pub fn verdict_rows(noun: &str, verdicts: &[ScreenVerdict]) -> Vec<Vec<String>> {
        let row = |it: &ScreenVerdict| {
            let star = |name: &str| if it.flags.iter().any(|flag| flag == name) { "*" } else { "" };
            let measures =
                it.measures.iter().map(|(name, value)| format!("{}{value:.2}", star(name)));
            let (name, number) = it.label();
            [name.into(), number.to_string()]
                .into_iter()
                .chain(measures)
                .chain([it.passed.map_or("-", |passed| if passed { "pass" } else { FLAG }).into()])
                .collect()
        };
        let measures = verdicts.iter().take(1).flat_map(|it| it.measures.keys().copied());
        let header = [noun, if noun == "role" { "personas" } else { "agent" }]
            .into_iter()
            .chain(measures)
            .chain([""]);
        [header.map(String::from).collect()].into_iter().chain(verdicts.iter().map(row)).collect()
    }

    /// Sentences on what passed, and on the control.
    pub fn outcome(&self) -> String {
        let passed = self.checks.iter().filter(|it| it.passed).count();
        let mut text = format!("{passed} of {} checks pass.", self.checks.len());
        if self.personas.iter().any(|it| !it.measures.is_empty()) {
            let passed = self.personas.iter().filter(|it| it.passed == Some(true)).count();
            text += &format!(" {passed} of {} personas pass.", self.personas.len());
        }
        text.extend(self.shuffles_passed.map(|share| {
            let passed = (share * DRAWS as f64).round();
            format!(" With personas shuffled, {passed} of {DRAWS} shuffles pass the checks of agreement.")
        }));
        text
    }

    pub(super) fn save(&self, out: &Path, answers: &[ScreenAnswer]) -> Result<(), Error> {
        ResultTable::of(&self.checks)
            .text("part", |it| <&str>::from(it.part))
            .text("check", |it| &*it.name)
            .integer("agents", |it| it.agents as i32)
            .number("value", |it| it.value)
            .number("low", |it| it.low)
            .number("high", |it| it.high)
            .number("min", |it| it.wanted.min)
            .number("max", |it| it.wanted.max)
            .number("control", |it| it.control)
            .boolean("passed", |it| Some(it.passed))
            .write(&out.join("checks.parquet"))?;
        ResultTable::of(&self.changes)
            .text("event", |it| &*it.event)
            .text("trait", |it| &*it.r#trait)
            .integer("expected", |it| it.expected)
            .number("effect", |it| it.effect)
            .number("spread", |it| it.spread)
            .number("kappa", |it| it.kappa)
            .integer("up", |it| it.up as i32)
            .integer("down", |it| it.down as i32)
            .number("score", |it| it.score)
            .write(&out.join("changes.parquet"))?;
        let personas = ResultTable::of(&self.personas)
            .integer("agent", |it| it.label().1 as i32)
            .text("name", |it| it.label().0);
        let roles = ResultTable::of(&self.roles).integer("agents", |it| it.label().1 as i32);
        for (table, file) in [(personas, "personas.parquet"), (roles, "roles.parquet")] {
            let (table, measures) =
                (table.text("role", |it| it.role.as_deref()), self.personas[0].measures.keys());
            let table =
                measures.fold(table, |table, name| table.number(name, |it| it.measures[name]));
            table
                .texts("flags", |it| &it.flags)
                .boolean("passed", |it| it.passed)
                .write(&out.join(file))?;
        }
        ResultTable::of(answers)
            .text("part", |it| <&str>::from(it.part))
            .text("item", |it| &*it.item)
            .integer("agent", |it| it.agent.0 as i32)
            .text("prompt", |it| &*it.prompt)
            .texts("options", |it| &it.options)
            .numbers("logprobs", |it| &it.logprobs)
            .write(&out.join("answers.parquet"))?;
        Ok(sim_data::write_new_file(&out.join("report.html"), self.page().as_bytes())?)
    }

    fn page(&self) -> String {
        let title = format!("Screen of {}", self.world);
        let (form, model) =
            (if self.calibrated { "calibrated" } else { "raw" }, escape_html(&self.model));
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
            if verdicts.iter().any(|it| !it.measures.is_empty()) {
                body += &section(title, note, Self::verdict_rows(noun, verdicts));
            }
        }
        table_page(&title, body, &self.warnings)
    }

    fn change_rows(&self) -> Vec<Vec<String>> {
        let events = || self.changes.chunk_by(|a, b| a.event == b.event);
        let traits = events().take(1).flatten().map(|it| it.r#trait.clone());
        let rows = events().map(|cells| {
            let arrow = |sign| if sign > 0 { "↑ " } else { "↓ " };
            let effects = cells
                .iter()
                .map(|it| format!("{}{:+.2}", it.expected.map_or("", arrow), it.effect));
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
