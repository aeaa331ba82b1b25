//! The dataset card: where the rows came from, and what their numbers mean.

use sim_data::{ModelRecord, StoredRun};

use super::counts::Tally;
use super::{Export, ExportedData};
use crate::credit::{Baseline, Recipe};
use crate::dataset::formats::Format;

/// As code, so that no name can be taken for Markdown or HTML.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(|c: char| c.is_control() || "`|".contains(c), " "))
}

/// A card may be published, so it has no path or address.
fn model(reference: &str) -> String {
    match sim_llm::is_server(reference) {
        true => reference.split_once('#').map_or("a served model".into(), |it| code(it.1)),
        false => code(ModelRecord::without_path(reference)),
    }
}

pub(super) fn card(
    export: &Export,
    runs: &[(StoredRun, Recipe)],
    made: &ExportedData,
    tally: &Tally,
) -> String {
    let ExportedData { format, train, test, .. } = made;
    let version = sim_data::VERSION;
    let mut lines = vec![
        format!("# Simulated decisions, as `{format}`\n"),
        format!(
            "populace {version} made these from simulated agents, and no person labelled them. There are \
             {train} rows in `train` and {test} in `test`. The splits share no agent and no episode.\n"
        ),
        "| `run` | World | Seed | Ticks | Mind | Model | Reward | Digest |\n|---|---|---|---|---|---|---|---|".into(),
    ];
    for (index, (run, recipe)) in runs.iter().enumerate() {
        let its = run.manifest();
        let mut models: Vec<_> = its
            .legs
            .iter()
            .flat_map(sim_data::Leg::models)
            .map(|it| format!("{} (SHA-256 {})", code(it.public_name()), code(&it.sha256)))
            .collect();
        models.dedup();
        let models = if models.is_empty() { "none".into() } else { models.join(", then ") };
        let terms = recipe.terms.iter().map(|term| {
            format!(
                "{} × {}{}",
                term.weight,
                code(&term.name),
                if term.is_raw { " (raw)" } else { "" }
            )
        });
        let (world, mind, reward) =
            (code(&its.world), code(&its.mind), terms.collect::<Vec<_>>().join(" + "));
        lines.push(format!(
            "| {index} | {world} | {} | {} | {mind} | {models} | {reward} | {} |",
            its.seed, its.tick, its.digest
        ));
    }
    lines.push("\n## Credit\n".into());
    let periods: Vec<_> = made.period_rewards.iter().map(|name| code(name)).collect();
    lines.extend(
        (!periods.is_empty())
            .then(|| format!("- A period ends when {} is paid.", periods.join(" or "))),
    );
    lines.extend(
        export
            .exit_reward
            .map(|reward| format!("- To die or leave ends one too, and earns {reward}.")),
    );
    lines.extend(method(export).into_iter().map(|line| format!("- {line}")));

    let sources: Vec<_> = export.sources.iter().map(|source| code(source.name())).collect();
    let [none, some, most, all] = tally.shares;
    lines.push(format!(
        "\n## Who answered\n\nThe rows are the decisions of {}. The runs' decisions by source are: {}.\n\n\
         `model_share` is the model's share of the decisions in a row's trajectory, which are all that its \
         reward covers. The rest of that reward is owed to other minds.\n\n\
         | The model's share | None | Under half | Half or more | All |\n|---|---|---|---|---|\n\
         | Rows | {none} | {some} | {most} | {all} |",
        sources.join(" or "),
        tally.answered()
    ));
    lines.extend(made.notes.iter().map(|note| format!("\nNote: {note}.")));
    if !made.left_out.is_empty() {
        lines.push("\n## Decisions left out\n".into());
        lines.extend(made.left_out.iter().map(|it| format!("- {}: {}", it.count, it.message)));
    }
    lines.join("\n") + "\n"
}

fn method(export: &Export) -> Vec<String> {
    let Export { format, discount, turn_decay, shaping, rollouts, horizon, min_gap, seed, .. } =
        export;
    let mut lines = vec![format!(
        "A decision in a game has its episode's payoff as its return. Any other has the mean of its agent's \
         rewards from its period on, discounted by {discount} a period."
    )];
    if format.has_counterfactuals() {
        lines.push(format!(
            "`payoffs` has each option's mean return over {rollouts} rollouts, with seed {seed}, to the end of the \
             episode, or {horizon} ticks past the end of the period. A frozen student of the run's model answered in \
             them, or else the rules, and nothing was voiced. What the agent could not see stayed as it was."
        ));
    } else {
        let life = "in a life, the return less the last period's";
        lines.push(match export.baseline {
            Baseline::Start => format!(
                "The advantage is, {life}; in a game, a turn's share of the payoff above what its situation was \
                 worth (GAE, with λ = {turn_decay})."
            ),
            Baseline::Role => format!("The advantage is, {life}; in a game, the payoff less its role's running mean."),
            Baseline::None => "The advantage is the return, with no baseline.".into(),
        });
    }
    lines.extend(format.has_pairs().then(|| {
        format!("A pair is the best option and the worst, where their gap is over {min_gap} standard errors.")
    }));
    lines.extend(
        export.group.iter().map(|it| format!("Rewards are standardised within each {}.", code(it))),
    );
    let mut labellers: Vec<_> = export.labels.iter().map(|rule| code(&rule.text)).collect();
    labellers.extend(export.judge.iter().map(|it| format!("model-labelled by {}", model(it))));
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
        None if *format == Format::Kto => {
            lines.push("`label` is true where the advantage is above 0.".into())
        }
        None => {}
    }
    if !export.questions.is_empty() {
        let questions: Vec<_> = export.questions.iter().map(|it| code(it)).collect();
        lines.push(format!("Only these questions count: {}.", questions.join(", ")));
    }
    lines.push(match &export.model {
        _ if *format == Format::Verl => {
            "Prompts are in the world's chat form, which lists the options.".into()
        }
        Some(named) => format!("Prompts are in the chat format of {}.", model(named)),
        None => {
            "Prompts are what the run's model saw, or would have seen, in its chat format.".into()
        }
    });
    lines
}
