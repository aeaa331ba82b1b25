//! Writes the dataset card, which says where the rows came from and what their numbers mean.

use indexmap::IndexSet;
use sim_data::{Leg, ModelRecord, StoredRun, VERSION};
use sim_llm::is_server;

use super::counts::ExportCounts;
use super::omissions::LeftOut;
use super::settings::Export;
use super::summary::ExportedDataset;
use crate::credit::config::{Baseline, CreditConfig};
use crate::credit::steps::RunOutline;
use crate::dataset::formats::DatasetFormat;

/// Formats text as inline code, so that no name can be mistaken for Markdown or HTML.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(|c: char| c.is_control() || "`|".contains(c), " "))
}

/// Names a model without its path or address, since the card may be published.
fn model_name(reference: &str) -> String {
    match is_server(reference) {
        true => reference.split_once('#').map_or("a served model".into(), |(_, name)| code(name)),
        false => code(ModelRecord::without_path(reference)),
    }
}

/// Returns the card's Markdown.
pub(super) fn dataset_card(
    export: &Export,
    runs: &[(StoredRun, CreditConfig)],
    outlines: &[RunOutline],
    summary: &ExportedDataset,
    counts: &ExportCounts,
) -> String {
    let ExportedDataset { format, train, test, .. } = summary;
    let mut lines = vec![
        format!("# Simulated decisions, as `{format}`\n"),
        format!(
            "populace {VERSION} made these from simulated agents, and no person labelled them. There are \
             {train} rows in `train` and {test} in `test`. The splits share no agent and no episode.\n"
        ),
        "| `run` | World | Seed | Ticks | Mind | Model | Reward | Digest |\n|---|---|---|---|---|---|---|---|".into(),
    ];
    for (index, (run, config)) in runs.iter().enumerate() {
        let manifest = run.manifest();
        let mut models: Vec<_> = manifest
            .legs
            .iter()
            .flat_map(Leg::models)
            .map(|model| format!("{} (SHA-256 {})", code(model.public_name()), code(&model.sha256)))
            .collect();
        models.dedup();
        let models = if models.is_empty() { "none".into() } else { models.join(", then ") };
        let terms = config.terms.iter().map(|term| {
            format!(
                "{} × {}{}",
                term.weight,
                code(&term.name),
                if term.is_raw { " (raw)" } else { "" }
            )
        });
        let world = code(&manifest.world);
        let mind = code(&manifest.mind);
        let reward = terms.collect::<Vec<_>>().join(" + ");
        lines.push(format!(
            "| {index} | {world} | {} | {} | {mind} | {models} | {reward} | {} |",
            manifest.seed, manifest.tick, manifest.digest
        ));
    }
    lines.push("\n## Credit\n".into());
    let periods: Vec<_> = summary.period_rewards.iter().map(|name| code(name)).collect();
    lines.extend(
        (!periods.is_empty())
            .then(|| format!("- A period ends when {} is paid.", periods.join(" or "))),
    );
    lines.extend(outlines.iter().enumerate().filter(|(_, outline)| outline.exits > 0).map(
        |(index, outline)| {
            format!(
                "- In run {index}, to die or leave ends one too, and earns {:.4} in it and in each later one.",
                outline.exit_reward
            )
        },
    ));
    let horizon = runs.iter().map(|(_, config)| config.horizon).max().unwrap_or(0);
    lines.extend(
        describe_method(export, counts, horizon).into_iter().map(|line| format!("- {line}")),
    );
    lines.push("\n## Signal\n".into());
    lines.extend(summary.signal.describe().into_iter().map(|line| format!("- {line}")));

    let sources = runs.iter().flat_map(|(_, config)| &config.sources);
    let sources =
        Vec::from_iter(IndexSet::<_>::from_iter(sources.map(|source| code(source.name()))));
    let [none, some, most, all] = counts.rows_by_model_share;
    lines.push(format!(
        "\n## Who answered\n\nThe rows are the decisions of {}, and `source` says whose each is. The runs' decisions by source are: {}.\n\n\
         `model_share` is the model's share of the decisions in a row's trajectory, which are all that its \
         reward covers. The rest of that reward is owed to other minds.\n\n\
         | The model's share | None | Under half | Half or more | All |\n|---|---|---|---|---|\n\
         | Rows | {none} | {some} | {most} | {all} |",
        sources.join(" or "),
        counts.describe_sources()
    ));
    lines.extend(summary.notes.iter().map(|note| format!("\nNote: {note}.")));
    if !summary.left_out.is_empty() {
        lines.push("\n## Decisions left out\n".into());
        let item = |LeftOut { count, message, .. }: &LeftOut| format!("- {count}: {message}");
        lines.extend(summary.left_out.iter().map(item));
    }
    lines.join("\n") + "\n"
}

/// Describes how credit was computed and prompts were written, as the items of a list.
fn describe_method(export: &Export, counts: &ExportCounts, horizon: u32) -> Vec<String> {
    let Export { format, discount, turn_decay, shaping, min_gap, seed, .. } = export;
    let mut lines = vec![format!(
        "A decision in a game has its episode's payoff as its return. Any other has the mean of its agent's \
         rewards from its period on, discounted by {discount} a period."
    )];
    let rollouts = export.rollout_count();
    if export.uses_log() && counts.rolled_out < counts.signal.signal().compared {
        lines.push(format!(
            "Where `rollouts` is 0, `payoffs` has each option's advantage, as estimated from the log for its question \
             and cues. A pair is the option that was taken and another drawn at random, if their gap is over {min_gap} \
             standard errors."
        ));
    }
    if counts.rolled_out > 0 {
        lines.push(format!(
            "Where `rollouts` is not 0, `payoffs` has each option's mean return over {rollouts} rollouts, with seed {seed}, to the end of the \
             episode, or {horizon} ticks past the end of the period. A frozen student of the run's model answered in \
             them, or else the rules, and nothing was voiced. What the agent could not see stayed as it was. \
             A pair is the best option and the worst, if their gap is over {min_gap} standard errors."
        ));
    }
    if !format.has_payoffs() {
        let life = match export.baseline {
            Baseline::Start => "in a life, the return less the last period's",
            _ => {
                "in a life, the return less what a model fitted on other agents expects from the period's starting state"
            }
        };
        lines.push(match export.baseline {
            Baseline::Value | Baseline::Start => format!(
                "The advantage is, {life}; in a game, a turn's share of the payoff above what its situation was \
                 worth (GAE, with λ = {turn_decay})."
            ),
            Baseline::Role => format!("The advantage is, {life}; in a game, the payoff less its role's running mean."),
            Baseline::None => "The advantage is the return, with no baseline.".into(),
        });
    }
    lines.extend(
        export
            .group
            .iter()
            .map(|name| format!("Rewards are standardised within each {}.", code(name))),
    );
    let mut labellers: Vec<_> = export.labels.iter().map(|rule| code(&rule.text)).collect();
    labellers.extend(
        export.judge.iter().map(|judge| format!("model-labelled by {}", model_name(judge))),
    );
    if !labellers.is_empty() {
        lines.push(format!(
            "Each step's label adds {shaping} times its score to the advantage: {}.",
            labellers.join("; ")
        ));
    }
    lines.extend(
        export.by_situation.then(|| "A game's turns are ranked within their situations.".into()),
    );
    match export.top {
        Some(share) => {
            lines.push(format!("The top {share} of each period, by advantage, is selected."))
        }
        None if *format == DatasetFormat::Kto => {
            lines.push("`label` is true where the advantage is above 0.".into())
        }
        None => {}
    }
    if !export.questions.is_empty() {
        let questions: Vec<_> = export.questions.iter().map(|name| code(name)).collect();
        lines.push(format!("Only these questions count: {}.", questions.join(", ")));
    }
    lines.push(match &export.model {
        _ if *format == DatasetFormat::Messages => {
            "A row is a conversation from one speaker's side. Where `after_the_fact` is true, some words \
             were written later for the logged moves, and had no part in the rewards.".into()
        }
        _ if export.has_messages() => {
            "Prompts are messages in the world's chat form, which lists the options.".into()
        }
        Some(named) => format!("Prompts are in the chat format of {}.", model_name(named)),
        None => {
            "Prompts are what the run's model saw, or would have seen, in its chat format.".into()
        }
    });
    lines
}
