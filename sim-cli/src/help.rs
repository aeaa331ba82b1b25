//! Adds examples to `--help`, and the model back end to `--version`.

/// Each example is shown in the help of the command that it starts with.
const EXAMPLES: &[&str] = &[
    "new village",
    "new boom-town --from town",
    "run town --mind rules --agents 200",
    "run town --people survey.csv --ticks 3650 --budget 100000 --out decade",
    "resume runs/town-1",
    "resume runs/town-1 --ticks 730",
    "fork runs/town-1 --at 100 --changes closure.toml --out what-if",
    "experiment correction --mind rules",
    "experiment layoffs.toml --seeds 20 --out layoffs",
    "replay runs/town-1",
    "plan town --agents 5000 --ticks 3650",
    "check village.toml --prompt 0",
    "check town --people survey.csv --ties friends.csv",
    "schema > world.schema.json",
    "show runs/town-1",
    "show runs/town-1 12",
    "report runs/town-1 --out town.html",
    "interview runs/town-1 12 --ask 'How is work?'",
    "survey runs/town-1 questions.toml --sample 50 --out answers.csv",
    "voice runs/town-1 --agent 12 --sample 10",
    "export runs/kuhn-1 --top 0.25 --out best",
    "export runs/town-1 --format graphml --out town.graphml",
    "play kuhn --mind rules --set 'mind.external=[0]'",
    "probe town",
    "screen town --only traits --by occupation --out screen",
    "steer examples --out vectors",
    "calibrate dilemma --choices lab.csv --split treatment --out human.toml",
    "calibrate town --survey questions.toml --choices answers.csv",
    "calibrate dictator --targets dictator --mind rules --out human.toml",
    "completions bash > ~/.local/share/bash-completion/completions/populace",
    "completions zsh > ~/.zfunc/_populace",
    "completions fish > ~/.config/fish/completions/populace.fish",
];

pub(crate) fn with_version_and_examples(mut command: clap::Command) -> clap::Command {
    // Looking for GPUs starts their driver, so it is done only when `--version` is given.
    if std::env::args_os().any(|argument| argument == "--version") {
        let version = format!("{}\nmodels: {}", sim_data::VERSION, sim_llm::backend());
        command = command.long_version(&*version.leak());
    }
    let command = command.after_help(
        "Example:\n  populace run town --mind rules\n\n`populace COMMAND --help` has more.",
    );
    command.mut_subcommands(|command| {
        let is_for_command = |line: &&&str| line.split(' ').next() == Some(command.get_name());
        let examples: Vec<_> = EXAMPLES
            .iter()
            .filter(is_for_command)
            .map(|example| format!("\n  populace {example}"))
            .collect();
        command.after_help(format!(
            "Example{}:{}",
            if examples.len() > 1 { "s" } else { "" },
            examples.concat()
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::command_line;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        for command in command_line().get_subcommands() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains(&format!("\n  populace {} ", command.get_name())), "{help}");
            let mut arguments = command.get_arguments();
            assert!(
                arguments.all(|argument| argument.get_help().is_some()),
                "{}",
                command.get_name()
            );
        }
        for example in EXAMPLES {
            let line = example.split(" > ").next().unwrap();
            // After a split at the quotes, every second piece was inside quotes.
            let pieces = line.split('\'').zip([false, true].into_iter().cycle());
            let words = pieces.flat_map(|(piece, is_quoted)| match is_quoted {
                true => vec![piece],
                false => piece.split_whitespace().collect(),
            });
            command_line().try_get_matches_from(["populace"].into_iter().chain(words)).unwrap();
        }
    }
}
