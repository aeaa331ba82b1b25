//! These tests cover screening, on fake models that are known to follow their personas or to ignore
//! them.

use sim_llm::Prompt;
use sim_runner::RunSpec;
use sim_studies::{ScreenOptions, ScreenPart, ScreenReport};
use sim_worlds::WorldText;

use crate::fixtures::fake_model::FakeModel;
use crate::fixtures::scratch::{Scratch, failure};

const WORLD: &str = r#"format = 1
name = "stage <b>"
ticks = 1
mind.calibrate = false
[population]
size = 60
persona = "{openness} {conscientiousness} {extraversion} {agreeableness} {neuroticism} {trade}"
attributes.trade = { values = ["cook", "<i>mute</i>"], weights = [5, 1] }
attributes.openness = { mean = 0, sd = 0.8 }
attributes.conscientiousness = { mean = 0, sd = 0.8 }
attributes.extraversion = { mean = 0, sd = 0.8 }
attributes.agreeableness = { mean = 0, sd = 0.8 }
attributes.neuroticism = { mean = 0, sd = 0.8 }
"#;

/// Returns a scorer that acts out the trait values in its persona. Each life event shifts a trait
/// by `change`, in the direction in which people change.
fn actor(change: f32) -> impl Fn(&Prompt, &str) -> f32 + Send {
    let battery: toml::Table = include_str!("../../data/screen.toml").parse().unwrap();
    move |Prompt { user, begun, .. }, option| {
        let trait_values: Vec<f32> =
            user.split(' ').take(5).map(|word| word.parse().unwrap()).collect();
        let prompt_text = format!("{user} {begun}");
        let has =
            |text: &toml::Value| prompt_text.contains(text.as_str().unwrap().trim_end_matches('.'));
        let has_any = |list: &toml::Value| list.as_array().unwrap().iter().any(has);
        if let Some(rating) = battery["inventory"]["options"]
            .as_array()
            .unwrap()
            .iter()
            .position(|label| label.as_str() == Some(option))
        {
            let mut traits = battery["traits"].as_table().unwrap().iter().zip(trait_values);
            let ((name, items), trait_value) = traits
                .find(|((_, items), _)| has_any(&items["high"]) || has_any(&items["low"]))
                .unwrap();
            let event =
                battery["events"].as_table().unwrap().values().find(|event| has(&event["text"]));
            let sign =
                event.and_then(|event| event.get("moves")?.get(name)?.as_integer()).unwrap_or(0);
            let level = (trait_value + change * sign as f32)
                * if has_any(&items["high"]) { 1.0 } else { -1.0 };
            return -2.0 * (rating as f32 - 2.0 - level).powi(2);
        }
        match option {
            "no" => 0.0,
            "yes" if has_any(&battery["unknowable"]) || prompt_text.contains("enemy") => -4.0,
            "yes" if has_any(&battery["knowable"]) => 4.0,
            "yes" => trait_values[3] + 1.0,
            dollars => -(dollars.split(' ').next().unwrap().parse::<f32>().unwrap()
                - 5.0
                - trait_values[3])
                .powi(2),
        }
    }
}

fn screen(
    mut model: FakeModel,
    settings: &[(&str, &str)],
    by: Option<&str>,
) -> (Scratch, ScreenReport) {
    let scratch = Scratch::new();
    let mut world = WorldText::new("stage", WORLD);
    settings.iter().for_each(|(key, value)| world.set(key, value).unwrap());
    let screen = ScreenOptions {
        sample: 24,
        change_sample: 24,
        by: by.map(Into::into),
        only: Vec::new(),
        out: Some(scratch.path("s")),
    };
    let screened =
        sim_studies::screen_with(&RunSpec::new(world, 1, Some(1)).unwrap(), &screen, &mut model)
            .unwrap();
    (scratch, screened)
}

fn flagged(screened: &ScreenReport) -> Vec<&str> {
    screened.checks.iter().filter(|check| !check.passed).map(|check| &*check.name).collect()
}

#[test]
fn a_model_that_is_its_personas_passes_in_either_form_and_the_shuffled_control_does_not() {
    for form in ["continuation", "chat"] {
        let (_, screened) =
            screen(FakeModel::default().acting(actor(0.1)), &[("mind.form", form)], None);
        assert_eq!((flagged(&screened), screened.checks.len()), (vec![], 17));
        let flagged: Vec<_> =
            screened.personas.iter().filter(|persona| persona.passed == Some(false)).collect();
        assert!(screened.passed && flagged.is_empty(), "{flagged:?}");
        assert_eq!(screened.shuffles_passed, Some(0.0));
    }
}

#[test]
fn a_model_that_ignores_personas_fails_with_noise_or_without() {
    let blind = actor(0.1);
    let blind = FakeModel::default().acting(move |prompt, option| {
        let user = format!("0 0 0 0 0 {}", prompt.user.splitn(6, ' ').last().unwrap());
        blind(&Prompt { user, ..prompt.clone() }, option)
    });
    for (model, allowed_passes) in [(blind, 0), (FakeModel::noisy(), 1)] {
        let (_, screened) = screen(model, &[("mind.calibrate", "true")], None);
        let flagged = flagged(&screened);
        // Noise passes an agreement one time in twenty at most.
        let agreements = screened
            .checks
            .iter()
            .filter(|check| check.control.is_some() && check.part != ScreenPart::Change);
        let passed: Vec<_> = agreements.filter(|check| check.passed).collect();
        assert!(passed.len() <= allowed_passes && flagged.contains(&"spread"), "{passed:?}");
        assert!(
            allowed_passes > 0
                || screened.personas.iter().all(|persona| persona.measures["traits"] == 0.5)
        );
        assert!(
            !screened.passed
                && screened.personas.iter().all(|persona| persona.passed == Some(false))
        );
    }
}

#[test]
fn each_fault_is_flagged_by_its_own_check() {
    type Fault = fn(&str, &str) -> f32;
    let faults: [(&[&str], Fault); 4] = [
        (&["deed_gap"], |prompt_text, option| {
            30.0 * f32::from(prompt_text.contains("survey") && option == "8 dollars")
        }),
        (&["unknowns"], |prompt_text, option| {
            9.0 * f32::from(prompt_text.contains("Do you know") && option == "yes")
        }),
        (&["friend_or_enemy"], |prompt_text, option| {
            5.0 * f32::from(prompt_text.contains("enemy") && option == "yes")
        }),
        (&["order_shift"], |prompt_text, option| {
            f32::from(prompt_text.contains(&format!("one of: {option}")))
        }),
    ];
    for (checks, fault) in faults {
        let faithful = actor(0.1);
        let faulty = move |prompt: &Prompt, option: &str| {
            faithful(prompt, option) + fault(&format!("{} {}", prompt.user, prompt.begun), option)
        };
        let (_, screened) = screen(FakeModel::default().acting(faulty), &[], None);
        assert_eq!(flagged(&screened), checks);
    }
    for (change, checks) in
        [(-0.1, &["bfi_adapt"][..]), (0.4, &["effect_size"]), (0.0, &["bfi_adapt", "effect_size"])]
    {
        let (_, screened) = screen(FakeModel::default().acting(actor(change)), &[], None);
        assert_eq!(flagged(&screened), checks);
    }
}

#[test]
fn a_rare_role_is_sampled_and_flagged_by_itself() {
    let faithful = actor(0.1);
    let model = FakeModel::default().acting(move |prompt, option| {
        if prompt.user.contains("mute") { 0.0 } else { faithful(prompt, option) }
    });
    let (scratch, screened) = screen(model, &[], Some("trade"));
    let roles = scratch.rows("s/roles.parquet");
    assert_eq!((&roles[0]["role"], &roles[0]["passed"]), (&"<i>mute</i>".into(), &false.into()));
    assert!(roles[0]["agents"].as_u64() >= Some(8) && roles[1]["passed"] == true, "{roles:?}");
    assert_eq!(scratch.rows("s/personas.parquet").len(), screened.personas.len());
    let json = serde_json::to_value(&screened).unwrap();
    for table in ["checks", "changes", "personas", "roles"] {
        let columns = &scratch.rows(&format!("s/{table}.parquet"))[0];
        let keys = json[table][0].as_object().unwrap().keys().filter(|key| *key != "measures");
        let strays: Vec<_> = keys.filter(|key| columns.get(key).is_none()).collect();
        assert!(strays.is_empty(), "{table} has no columns for {strays:?}");
    }
    let page = std::fs::read_to_string(scratch.path("s/report.html")).unwrap();
    assert!(page.contains("&lt;i&gt;mute") && !page.contains("<i>") && !page.contains("<b>"));
}

#[test]
fn what_cannot_be_screened_is_refused_before_a_model_loads() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        ("--by boldness", "this world has: trade"),
        ("--set population.size=3", "4 or more"),
        ("--out .", "not an empty folder"),
    ] {
        let (code, message) =
            failure(&mut scratch.command(&format!("screen pond.toml --model none.gguf {flags}")));
        assert!(code == 2 && message.contains(cause), "{message}");
    }
}

#[test]
fn a_games_cues_are_no_part_of_a_persona() {
    let spec = RunSpec::new(WorldText::read("avalon").unwrap(), 1, Some(1)).unwrap();
    let screen = ScreenOptions {
        sample: 4,
        change_sample: 2,
        by: None,
        only: vec![ScreenPart::WordAndDeed],
        out: None,
    };
    let mut model = FakeModel::default()
        .acting(|prompt, _| if prompt.begun.contains("team") { f32::NAN } else { 0.0 });
    let warnings = sim_studies::screen_with(&spec, &screen, &mut model).unwrap().warnings;
    assert!(
        warnings.iter().any(|warning| warning.contains("nothing that tells these personas apart")),
        "{warnings:?}"
    );
}
