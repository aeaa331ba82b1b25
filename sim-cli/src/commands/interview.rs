//! `interview` and `survey`.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use sim_runner::Error;
use sim_studies::{Interview, InterviewReply, InterviewTranscript, RestoredRun, SurveyReport};

use super::args::between;
use crate::terminal::console::Console;
use crate::terminal::layout::{hanging, one_line, printable};

/// More than any question that is allowed has.
const LINE_BYTES: u64 = 1 << 16;

#[derive(Args)]
pub(super) struct InterviewArgs {
    /// The run's folder
    run: PathBuf,

    /// An id or a name
    agent: String,

    /// A question; may be repeated [default: each line that is typed]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    ask: Vec<String>,

    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
pub(super) struct SurveyArgs {
    /// The run's folder
    run: PathBuf,

    /// A TOML file of items
    questionnaire: PathBuf,

    /// A new file that ends in .parquet or .csv
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// How many to ask, drawn at random
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = between(1, 1_000_000))]
    sample: usize,

    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
struct CommonArgs {
    /// Ask as at the end of this tick [default: the last]
    #[arg(long, value_name = "TICK")]
    at: Option<u32>,

    /// A GGUF file, a Hugging Face repository or folder, or servers [default: the world's]
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// The same seed gives the same answers
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
}

impl InterviewArgs {
    /// With `is_aloud`, it prints each answer as it comes.
    pub(super) fn run(
        &self,
        console: &Arc<Console>,
        is_aloud: bool,
    ) -> Result<InterviewTranscript, Error> {
        let CommonArgs { at, ref model, seed, threads } = self.common;
        self.ask.iter().try_for_each(|question| Interview::check(question))?;
        let mut interview = Interview::open(&self.run, &self.agent, at, seed, threads, &**console)?;
        let mut model = interview.visit.load_model(model.as_deref(), console.clone())?;
        console.rest();
        let is_typed = self.ask.is_empty() && io::stdin().is_terminal();
        let print = |text: &str| {
            let _ = is_aloud.then(|| writeln!(io::stdout(), "{}", printable(text)));
        };
        let InterviewTranscript { agent, name, tick, .. } = &interview.transcript;
        let (name, reference) = (one_line(name), &model.info().reference);
        print(&format!("{name} (agent {agent}) at tick {tick}, voiced by {reference}"));
        if is_typed {
            console.say("Type a question. An empty line ends the interview.");
        }
        let mut given = self.ask.iter().cloned();
        while let Some(question) = if self.ask.is_empty() { line(is_typed)? } else { given.next() }
        {
            match Interview::check(&question) {
                Err(_) if question.trim().is_empty() => continue,
                Err(error) if is_typed => console.say(&error.to_string()),
                _ => {
                    let InterviewReply { question, answer, .. } =
                        interview.ask(&mut *model, &question)?;
                    if !is_typed {
                        print(&format!("\n{}", hanging("> ", question)));
                    }
                    print(&hanging(
                        "  ",
                        answer.as_deref().unwrap_or("(The model gave no words.)"),
                    ));
                }
            }
        }
        Ok(interview.transcript)
    }
}

/// The next line of stdin, unless it has ended or the user has typed an empty one.
fn line(is_typed: bool) -> Result<Option<String>, Error> {
    let _ = is_typed.then(|| write!(io::stderr(), "\n> "));
    let mut line = String::new();
    let read = io::stdin().lock().take(LINE_BYTES).read_line(&mut line);
    let bytes = read.map_err(|error| Error::Usage(format!("cannot read a question: {error}")))?;
    let line = line.trim_start_matches('\u{feff}');
    Ok((bytes > 0 && !(is_typed && line.trim().is_empty())).then(|| line.into()))
}

impl SurveyArgs {
    pub(super) fn run(&self, console: &Arc<Console>) -> Result<SurveyReport, Error> {
        let CommonArgs { at, ref model, seed, threads } = self.common;
        sim_data::check_new_file(&self.out)?;
        let visit = RestoredRun::open(&self.run, at, threads, &**console)?;
        let survey = visit.survey(&self.questionnaire, self.sample, seed, &self.out)?;
        survey.run(&mut *visit.load_model(model.as_deref(), console.clone())?, &**console)
    }
}
