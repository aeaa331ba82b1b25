//! Tests the message for each mistake that authors make.

use std::fs;

use sim_worlds::{World, WorldText};

const WORLD: &str = r#"format = 1
name = "harbour"
ticks = 30

[params]
wage = 10

[population]
size = 20
persona = "You are {first_name}, a {trade}."
attributes.trade = { values = ["fisher", "cook"] }
attributes.age = { min = 18, max = 70, integer = true }
cast."Ada Moss" = { trade = "cook" }
cast."Ben Reed" = { age = 30 }

[network]
degree = 4
ties = [{ between = ["Ada Moss", "Ben Reed"], affection = 50 }]

[stats]
energy = { start = 60, min = 0, max = 100 }
savings = { start = 0 }

[cues]
spent = { when = "energy < 10", text = "I am spent.", group = "energy" }
tired = { when = "energy < 30", text = "I am tired.", group = "energy" }
old = { when = "age > 60", text = "I am old." }

[choices.day]
ask = "What will you do?"
lead = "I will"
cues = ["spent", "tired", "old"]
options.work = { text = "work", when = "energy > 20", effects = ["savings += wage"] }
options.rest = { text = "rest", weight = "1 + tired", effects = ["energy += 20"] }
"#;

/// Loads a world, and returns its error or else its warnings.
fn report(source: Result<WorldText, sim_worlds::LoadError>) -> String {
    match source.and_then(|source| World::load(&source)) {
        Ok(world) => {
            world.remarks.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect()
        }
        Err(error) => error.to_string(),
    }
}

/// Returns the report for the test world after these replacements.
fn edited(edits: &[(&str, &str)]) -> String {
    let edit = |text: String, (old, new): &(&str, &str)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    };
    report(Ok(WorldText::new("harbour.toml", &edits.iter().fold(WORLD.into(), edit))))
}

macro_rules! mistakes {
    ($($name:ident: $($old:literal => $new:literal),+;)+) => {$(
        #[test]
        fn $name() {
            let report = edited(&[$(($old, $new)),+]);
            assert!(!report.is_empty());
            insta::assert_snapshot!(report);
        }
    )+};
}

#[test]
fn the_world_itself_has_none() {
    assert_eq!(edited(&[]), "");
}

mistakes! {
    a_misspelt_key: "effects = [\"energy" => "efects = [\"energy";
    a_misspelt_table: "[choices.day]" => "[choice.day]";
    a_misspelt_stat: "energy += 20" => "enrgy += 20";
    a_misspelt_cue: "\"tired\", \"old\"" => "\"tierd\", \"old\"";
    a_misspelt_slot: "{trade}" => "{trad}";
    a_misspelt_value: "age > 60" => "trade == 'fischer'";
    a_value_without_quotes: "age > 60" => "trade == cook";
    an_unknown_person: "[\"Ada Moss\", \"Ben Reed\"]" => "[\"Ada Moss\", \"Ben Read\"]";
    a_number_in_quotes: "size = 20" => "size = \"20\"";
    a_text_for_a_list: "[\"savings += wage\"]" => "\"savings += wage\"";
    a_number_for_a_condition: "age > 60" => "age";
    a_category_for_a_number: "1 + tired" => "1 + trade";
    one_equals_sign: "age > 60" => "age = 60";
    a_missing_key: "lead = \"I will\"\n" => "";
    a_missing_format: "format = 1\n" => "";
    a_top_level_key_in_a_table: "ticks = 30\n" => "", "wage = 10\n" => "wage = 10\n[mind]\nticks = 30\n";
    curly_quotes: "\"harbour\"" => "“harbour”";
    a_key_twice: "degree = 4" => "degree = 4\ndegree = 6";
    a_percentage_for_a_chance: "[choices.day]" => "[events.storm]\nwhen = \"chance(5)\"\n[choices.day]";
    a_random_draw_in_a_cue: "age > 60" => "chance(0.5)";
    another_person_where_there_is_none: "energy += 20" => "other.energy += 20";
    a_misspelt_number_in_a_sentence: "I am tired." => "My energy is {enrgy}.", "I am old." => "I have {2 * savngs}.";
    a_number_in_an_unknown_format: "I am tired." => "My energy is {energy:2f}.";
    a_number_that_a_sentence_cannot_have: "I am tired." => "I have {other.energy}.", "What will you do?" => "Take {uniform(0, 1)}?";
    a_number_where_it_would_be_wrong: "text = \"rest\"" => "text = \"rest for {energy}\"", "[cues]" => "[memory.kinds]\npaid = { text = \"You had {savings}.\", importance = 1 }\n[cues]";
    a_history_that_is_too_long: "lead =" => "history = 17\nlead =";
    a_history_in_quotes: "lead =" => "history = \"5\"\nlead =";
    a_history_of_an_unknown_kind: "lead =" => "history = { last = 2, of = [\"paid\"] }\nlead =";
    memories_that_nothing_forms: "lead =" => "history = 2\nrecall = 1\nlead =";
    a_key_of_another_shape: "degree = 4" => "degree = 4\nhomophily = 0.9";
    a_cast_value_out_of_its_kind: "age = 30" => "age = \"thirty\"";
    a_server_in_a_world: "[params]" => "[mind]\nmodel = \"http://127.0.0.1:9/v1\"\n[params]";
    a_choice_that_can_have_no_option: "text = \"rest\"," => "text = \"rest\", when = \"energy < 20\",";
    a_cue_that_can_never_hold: "age > 60" => "age > 80 or energy > 50 and tired";
    a_cue_that_its_group_hides: "[\"spent\", \"tired\"" => "[\"tired\", \"spent\"";
    a_cue_and_a_parameter_unused: ", \"old\"]" => "]", "+= wage" => "+= 10";
    several_at_once: "degree" => "degre", "size = 20" => "size = 2.5", "energy < 30" => "enrgy < 30", "{trade}" => "{job}";
}

#[test]
fn options_that_cover_every_case_are_no_mistake() {
    let covers = ["energy <= 20", "not energy > 20", "tired", "energy < 21 or old"];
    for when in covers {
        assert_eq!(
            edited(&[("text = \"rest\",", &format!("text = \"rest\", when = \"{when}\","))]),
            "",
            "{when}"
        );
    }
    let pairs = [
        ("age >= 40", "age <= 39"),
        ("trade == 'cook'", "trade == 'fisher'"),
        ("tick % 2 == 0", "tick % 2 == 1"),
        ("energy < savings", "savings <= energy"),
    ];
    for (work, rest) in pairs {
        let rest = format!("text = \"rest\", when = \"{rest}\",");
        assert_eq!(edited(&[("energy > 20", work), ("text = \"rest\",", &rest)]), "", "{work}");
    }
}

#[test]
fn a_cue_that_an_effect_can_bring_about_is_no_mistake() {
    assert_eq!(edited(&[("age > 60", "age > 80"), ("energy += 20", "age += 1")]), "");
}

#[test]
fn mistakes_in_a_chain_of_worlds_point_into_their_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("harbour", WORLD.replace("age > 60", "aeg > 60")),
        ("both", "format = 1\nextends = 'harbour.toml'\n[stats.enrgy]\ndrift = -1".into()),
        ("itself", "format = 1\nextends = './itself.toml'".into()),
        ("hen", "format = 1\nextends = 'egg.toml'".into()),
        ("egg", "format = 1\nextends = 'hen.toml'".into()),
        ("less", "format = 1\nextends = 'contact'\nremove = ['stats.opinoin']".into()),
    ];
    let path = |name: &str| folder.path().join(format!("{name}.toml"));
    files.iter().for_each(|(name, text)| fs::write(path(name), text).unwrap());
    let reports =
        ["both", "itself", "hen", "less"].map(|name| report(WorldText::read_file(&path(name))));
    insta::assert_snapshot!(
        reports.join("\n\n").replace(&format!("{}/", folder.path().display()), "")
    );
}

#[test]
fn a_world_that_nests_without_end_is_refused() {
    for deep in [format!("x = {}", "[".repeat(100_000)), format!("{}x = 1", "a.".repeat(100_000))] {
        assert!(World::load(&WorldText::new("", &format!("{WORLD}{deep}"))).is_err());
    }
}

/// Each entry is a question with a different role: a built-in world, the question's table, and its
/// first option.
const ROLES: [(&str, &str, &str); 9] = [
    ("town", "choices.activity", "work"),
    ("town", "encounters.visit.seek", "seek"),
    ("town", "encounters.visit.accept", "accept"),
    ("town", "conversations.move", "chat"),
    ("trust", "games.trust.steps.send", "send_0"),
    ("rumour", "claims.rumour.tell", "tell"),
    ("rumour", "claims.rumour.hear", "believe"),
    ("feed", "feed.read", "scroll"),
    ("feed", "feed.write", "lurk"),
];

/// Only some roles have these keys. Each comes with a value of the right type.
const QUESTION_KEYS: &str = "name='x' when=true every=1 on=1 with='tie' linked=0.5 known=1 \
    strangers=1 salience=1 pool=2 among=true turns=1 in_turn=true each=true elects='x' \
    then=['x'] then=[] scene='x'";
const OPTION_KEYS: &str =
    "base=1 when=true amount=1 audience=['x'] audience=[] does='like' ends=true direction='x'";

#[test]
fn a_key_in_the_wrong_role_is_told_where_it_belongs() {
    let mut table = String::new();
    for (world, question, option) in ROLES {
        let option = format!("{question}.options.{option}");
        for (parent, settings) in [(question, QUESTION_KEYS), (&option, OPTION_KEYS)] {
            for setting in settings.split(' ') {
                let (key, value) = setting.split_once('=').unwrap();
                let mut source = WorldText::read(world).unwrap();
                source.set(&format!("{parent}.{key}"), value).unwrap();
                let report = report(Ok(source));
                let start = format!("after a flag set `{parent}.{key}`: this key has no effect");
                for rest in report.lines().filter_map(|line| line.strip_prefix(&start)) {
                    table += &format!("{parent}.{setting} has no effect{rest}\n");
                }
            }
        }
    }
    insta::assert_snapshot!(table);
}

#[test]
fn the_schema_gives_each_role_only_its_own_keys() {
    let schema: serde_json::Value = serde_json::from_str(&sim_worlds::schema()).unwrap();
    let has = |block: &str, key: &str| {
        schema["properties"][block]["additionalProperties"]["properties"].get(key).is_some()
    };
    assert!(has("choices", "with") && !has("choices", "turns"));
    assert!(has("conversations", "turns") && !has("conversations", "with"));
}
