//! `steer`.

use std::path::PathBuf;

use clap::Args;
use sim_studies::{SteeringReport, SteeringSweep};

use super::args::between;
use crate::terminal::layout::{figure, hanging, table};

#[derive(Args)]
pub(super) struct SteerArgs {
    /// A file of roles and axes, or `examples`
    roles: String,

    /// A new or empty folder for the control vectors and the tables
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// A GGUF file, or a Hugging Face repository or folder
    #[arg(long, value_name = "REF", default_value = sim_worlds::DEFAULT_MODEL)]
    model: String,

    /// A model or server that rates the fit on six dimensions [default: none, and the model's own likelihoods decide]
    #[arg(long, value_name = "REF")]
    judge: Option<String>,

    /// The strengths to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,1.5,2,2.5", value_parser = coefficient)]
    coefficients: Vec<f64>,

    /// The layer whose output is read and pushed, counting from 0 [default: the middle one]
    #[arg(long, value_name = "N")]
    layer: Option<usize>,

    /// How many questions find each direction; as many others try it
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(2, 12))]
    questions: usize,

    /// The same seed gives the same directions
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
}

fn coefficient(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|&it| it > 0.0 && it <= 100.0)
        .ok_or("each must be a number above 0, up to 100")
}

impl SteerArgs {
    pub(super) fn sweep(&self) -> SteeringSweep {
        let Self { layer, questions, seed, threads, .. } = *self;
        let (roles, model, judge) = (self.roles.clone(), self.model.clone(), self.judge.clone());
        SteeringSweep {
            roles,
            model,
            judge,
            coefficients: self.coefficients.clone(),
            layer,
            questions,
            seed,
            threads,
            out: self.out.clone(),
        }
    }
}

pub(super) fn swept(it: &SteeringReport) -> String {
    let mut parts = vec![format!(
        "{}, at layer {}, on {} new questions",
        it.model,
        it.layer,
        it.questions.len()
    )];
    let mut titles = vec![
        "Fit: how much likelier an answer is in the role, in nats a word".into(),
        "Diversity: the share of word pairs that are distinct".into(),
    ];
    titles.extend(
        it.judge
            .iter()
            .map(|judge| format!("Rating by {judge}: the mean of six dimensions, from 0 to 100")),
    );
    for (at, title) in titles.into_iter().enumerate() {
        let coefficients = it
            .roles
            .iter()
            .take(1)
            .flat_map(|role| &role.trials)
            .map(|it| it.coefficient.to_string());
        let mut rows = vec![
            ["role".into(), "0".into()].into_iter().chain(coefficients).collect::<Vec<String>>(),
        ];
        for role in &it.roles {
            let mut all = [&role.unsteered]
                .into_iter()
                .chain(role.trials.iter().zip(&role.controls).flat_map(|it| [it.0, it.1]));
            let mut next = || {
                all.next().map(|it| {
                    figure([Some(it.fit), Some(it.diversity), it.rating][at], [2, 2, 0][at])
                })
            };
            let mut row: Vec<String> = [role.name.clone()].into_iter().chain(next()).collect();
            row.extend(std::iter::from_fn(|| Some(format!("{} ({})", next()?, next()?))));
            rows.push(row);
        }
        parts.push(format!("{title}\n{}", table(&rows, 1)));
    }
    parts.push("Each column is a coefficient, with the control's figure in brackets.".into());
    let verdicts = it.roles.iter().map(|role| {
        let verdict =
            role.coefficient.map_or(format!("FLAG: {}", role.flag.unwrap_or_default()), |it| {
                format!("coefficient {it}")
            });
        vec![role.name.clone(), verdict]
    });
    parts.push(
        table(&verdicts.collect::<Vec<_>>(), 2)
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    parts.push(hanging("", &format!("Wrote ROLE.gguf for each, sweep.parquet and answers.parquet to {}. A world uses one in [steering.NAME].", it.out)));
    parts.join("\n\n")
}
