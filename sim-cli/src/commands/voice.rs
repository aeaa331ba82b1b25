//! `populace voice` puts a run's conversations into words, after the fact.

use std::path::PathBuf;

use clap::Args;
use sim_runner::Error;
use sim_studies::{VoicedConversations, Voicing};

use crate::flags::parsers::between;
use crate::terminal::layout::{counted, hanging};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
pub(super) struct VoiceArgs {
    /// The run's folder
    run: PathBuf,

    /// Only the conversations and diary entries of this agent, by id or name
    #[arg(long, value_name = "AGENT")]
    agent: Option<String>,

    /// A conversation's number in `utterances`; may be repeated
    #[arg(long, value_name = "N", value_delimiter = ',', conflicts_with_all = ["agent", "sample"])]
    conversation: Vec<u64>,

    /// This many conversations, drawn at random [default: 20, or all of an agent's]
    #[arg(long, value_name = "N", value_parser = between(1, 1_000_000))]
    sample: Option<usize>,

    /// A GGUF file, a Hugging Face repository or folder, or servers [default: the world's]
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// For the sample and the words
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
}

pub(super) fn execute(args: &VoiceArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let voicing = Voicing {
        agent: args.agent.clone(),
        conversations: args.conversation.clone(),
        sample: args.sample,
        model: args.model.clone(),
        seed: args.seed,
        threads: args.threads,
    };
    Ok(terminal.output(&voicing.run(&args.run, terminal.console.clone())?, describe))
}

fn describe(voiced: &VoicedConversations) -> String {
    let mut lines = Vec::new();
    for turns in voiced.turns.chunk_by(|a, b| a.conversation == b.conversation) {
        lines.push(format!("conversation {}, tick {}", turns[0].conversation, turns[0].tick));
        for turn in turns {
            let mark = if turn.after_the_fact { "* " } else { "  " };
            let words = turn.text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            lines.push(hanging(mark, &format!("{} ({}){words}", turn.speaker, turn.r#move)));
        }
        lines.push(String::new());
    }
    lines.push(format!(
        "A * marks words that were written after the fact, and had no effect. The table `voiced` has {} more.",
        counted(voiced.written, "line")
    ));
    if voiced.unwritten > 0 {
        let moves = counted(voiced.unwritten, "move");
        lines.push(format!("For {moves} the model gave no whole sentence in the prompt's language; try another --seed or --model."));
    }
    lines.join("\n")
}
