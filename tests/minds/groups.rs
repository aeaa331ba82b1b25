//! These tests cover `[minds]`, which gives roles and groups their own minds and models.

use std::collections::BTreeSet;

use sim_llm::Quiet;
use sim_runner::{Models, Resume, RunSpec, replay};

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};
use crate::worlds::built_in::world;

const GROUPS: [(&str, &str); 5] = [
    ("fits.reply.when", "false"),
    ("mind.kind", "rules"),
    ("minds.hosts", "{ roles = ['proposer'], kind = 'model', calibrate = false }"),
    ("minds.young", "{ when = 'age < 45', kind = 'hybrid', form = 'chat' }"),
    ("mind.budget", "12000"),
];

fn models(bias: f32) -> Models {
    let generous = FakeModel::giving(&[("9 dollars", 1.0)]);
    vec![None, Some(Box::new(generous)), Some(Box::new(FakeModel::biased(bias)))]
}

#[test]
fn a_question_goes_to_the_first_group_that_it_fits_and_the_tables_say_which() {
    let scratch = Scratch::new();
    let spec = RunSpec::new(world("ultimatum", &GROUPS), 1, None).unwrap();
    let summary = spec.until(4).run_with(&scratch.path("r"), models(1.0), &Quiet).unwrap();
    assert!(summary.budget.is_none() && summary.group_models.keys().eq(["hosts", "young"]));
    assert!(
        !summary.warnings.iter().any(|warning| warning.contains("the rules answered")),
        "{:?}",
        summary.warnings
    );

    let mut resume = Resume::open(&scratch.path("r")).unwrap();
    resume.ticks = Some(6);
    let refused = resume.run_with(models(2.0), &Quiet).unwrap_err().to_string();
    assert!(refused.contains("--set minds.young.model"), "{refused}");
    let mut resume = Resume::open(&scratch.path("r")).unwrap();
    resume.ticks = Some(6);
    resume.allow_changes = true;
    resume.run_with(models(2.0), &Quiet).unwrap();
    assert!(replay(&scratch.path("r"), None, &Quiet).unwrap().verified);

    let agents = scratch.table("r", "agents");
    let calls = scratch.table("r", "calls");
    let mut seen = BTreeSet::new();
    assert!(calls.iter().zip(0..).all(|(call, number)| call["call"] == number));
    for row in scratch.table("r", "decisions") {
        let is_young = agents[row["agent"].as_u64().unwrap() as usize]["age"].as_i64() < Some(45);
        let (mind, sources) = match row["role"].as_str().unwrap() {
            "proposer" => (Some("hosts"), &["model"][..]),
            _ if is_young => (Some("young"), &["model", "student"][..]),
            _ => (None, &["rules"][..]),
        };
        assert!(
            row["group"].as_str() == mind && sources.contains(&row["source"].as_str().unwrap()),
            "{row}"
        );
        assert_eq!(row["choice"] == "offer_9", mind == Some("hosts"));
        if let Some(call) = row["call"].as_u64().map(|index| &calls[index as usize]) {
            assert_eq!((&call["group"], &call["decision"]), (&row["group"], &row["decision"]));
            assert_eq!(
                call["prompt"].as_str().unwrap().contains("Answer with"),
                mind == Some("young")
            );
        }
        seen.insert(mind);
    }
    assert_eq!(seen.len(), 3);
}

#[test]
fn hybrid_minds_share_the_budget() {
    let settings = [
        ("fits.reply.when", "false"),
        ("minds.second", "{ roles = ['responder'] }"),
        ("mind.budget", "4000"),
        ("population.size", "400"),
    ];
    let scratch = Scratch::new();
    let spec = RunSpec::new(world("ultimatum", &settings), 1, None).unwrap();
    let models = [(); 2].map(|()| Some(Box::new(FakeModel::noisy()) as _)).into();
    let summary = spec.run_with(&scratch.path("r"), models, &Quiet).unwrap();
    assert!(
        summary.budget == Some(4000) && (2500..=4000).contains(&summary.model_tokens),
        "{summary:?}"
    );
}

#[test]
fn a_groups_mistakes_are_named() {
    let mistakes = [
        ("{kind='rules'}", "needs `when`, `roles`, `questions`, or an intervention"),
        ("{roles=['merlyn']}", "did you mean `merlin`"),
        ("{questions=['voat']}", "there is no question `voat`"),
        ("{when='chance(0.5)'}", "makes a random draw"),
    ];
    let scratch = Scratch::new();
    for (group, message) in mistakes {
        let (status, stderr) =
            failure(&mut scratch.command(&format!("check avalon --set minds.x={group}")));
        assert!(status == 2 && stderr.contains(message), "{stderr}");
    }
    scratch.write(
        "w.toml",
        "format = 1\nextends = 'kuhn'\nminds.x = { roles = ['first'], model = 'http://localhost' }",
    );
    let (_, stderr) = failure(&mut scratch.command("check w.toml"));
    assert!(stderr.contains("cannot name a server"));
}
