//! `populace interview` talks to one of a run's agents.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::PathBuf;

use clap::Args;
use sim_import::{DecodedText, decode};
use sim_runner::Error;
use sim_studies::{Interview, InterviewReply, InterviewTranscript};

use crate::flags::inquiry::InquiryArgs;
use crate::terminal::layout::{hanging, one_line, printable};
use crate::terminal::output::{CommandOutput, Terminal};

/// At most this many bytes of a line are read, which is more than any valid question has.
const MAX_LINE_BYTES: u64 = 1 << 16;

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
    inquiry: InquiryArgs,
}

/// Prints each answer as it comes. With `--json`, only the transcript is printed, at the end.
pub(super) fn execute(args: &InterviewArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let console = &terminal.console;
    let InquiryArgs { at, ref model, seed, threads } = args.inquiry;
    args.ask.iter().try_for_each(|question| Interview::check_question(question))?;
    let mut interview = Interview::open(&args.run, &args.agent, at, seed, threads, &**console)?;
    let mut model = interview.restored.load_model(model.as_deref(), console.clone())?;
    console.end_stage();
    let is_typed = args.ask.is_empty() && io::stdin().is_terminal();
    let print = |text: &str| {
        let _ = (!terminal.is_json).then(|| writeln!(io::stdout(), "{}", printable(text)));
    };
    let InterviewTranscript { agent, name, tick, .. } = &interview.transcript;
    let name = one_line(name);
    let reference = &model.info().reference;
    print(&format!("{name} (agent {agent}) at tick {tick}, voiced by {reference}"));
    if is_typed {
        console.say("Type a question. An empty line ends the interview.");
    }
    let mut given = args.ask.iter().cloned();
    while let Some(question) = if args.ask.is_empty() { next_line(is_typed)? } else { given.next() }
    {
        match Interview::check_question(&question) {
            Err(_) if question.trim().is_empty() => continue,
            Err(error) if is_typed => console.say(&error.to_string()),
            _ => {
                let InterviewReply { question, answer, .. } =
                    interview.ask(&mut *model, &question)?;
                if !is_typed {
                    print(&format!("\n{}", hanging("> ", question)));
                }
                print(&hanging("  ", answer.as_deref().unwrap_or("(The model gave no words.)")));
            }
        }
    }
    Ok(terminal.output(&interview.transcript, |_| String::new()))
}

/// Reads a line of stdin. Returns `None` if the input has ended, or if the user has typed an empty
/// line.
fn next_line(is_typed: bool) -> Result<Option<String>, Error> {
    let _ = is_typed.then(|| write!(io::stderr(), "\n> "));
    let mut line = Vec::new();
    let unreadable = |problem: String| Error::Usage(format!("cannot read a question: {problem}"));
    let read = io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
    let bytes = read.map_err(|error| unreadable(error.to_string()))?;
    let DecodedText { text, guess } = decode(&line, None).map_err(unreadable)?;
    guess
        .into_iter()
        .for_each(|guess| tracing::warn!("a question is not UTF-8, so it is read as {guess}"));
    Ok((bytes > 0 && !(is_typed && text.trim().is_empty())).then_some(text))
}
