//! Converts other tools' personas. Each becomes a record with a `name`, a written `persona`, and
//! the fields that are short enough to be attributes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::column_names::column_name;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::json::{JsonObject, NamedCells, cell, flattened, joined_text};

/// Converts an object to a record. Also returns a description of the tool's format, if it is a
/// known one. `year` is the year that an Agentopia profile describes.
pub(crate) fn to_record(
    object: JsonObject,
    year: Option<f64>,
) -> (NamedCells, Option<&'static str>) {
    let has = |keys: &[&str]| keys.iter().all(|key| object.contains_key(*key));
    let has_prefix = |key: &str, start: &str| {
        object.get(key).and_then(Value::as_str).is_some_and(|text| text.starts_with(start))
    };
    if has_prefix("spec", "chara_card") {
        (
            card(&object.into()),
            Some(
                "Character Cards: the description and personality are the persona, and no prompt or greeting is used",
            ),
        )
    } else if has_prefix("type", "TinyPerson") {
        (
            tiny_person(&object.into()),
            Some(
                "TinyTroupe agents: the persona is made of their work, traits, style, goals and interests",
            ),
        )
    } else if has(&["brief_introduction", "personality_traits"]) {
        (
            agentopia(object, year),
            Some(
                "Agentopia profiles: the persona is the introduction, motivation, traits and values",
            ),
        )
    } else if has(&["first_name", "last_name", "political_views", "party_identification"]) {
        (
            genagent(object),
            Some(
                "genagents: the persona is made of their answers, and their memories are not read",
            ),
        )
    } else {
        (flattened(object), None)
    }
}

fn field(name: &str, value: &Value) -> (String, RawCell) {
    (name.into(), cell(value))
}

/// Builds the `persona` field, with one sentence for each part that is not empty.
fn persona(parts: impl IntoIterator<Item = String>) -> (String, RawCell) {
    let sentence = |part: String| if part.ends_with(['.', '!', '?']) { part } else { part + "." };
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).map(sentence).collect();
    ("persona".into(), RawCell::text(&parts.join(" ")))
}

/// Returns "label: value", or an empty string if the value has no text.
fn labelled(label: &str, value: &Value) -> String {
    Some(joined_text(value))
        .filter(|text| !text.is_empty())
        .map(|text| format!("{label}: {text}"))
        .unwrap_or_default()
}

fn card(card: &Value) -> NamedCells {
    let data = &card["data"];
    let name = joined_text(&card["data"]["name"]);
    let parts = [joined_text(&data["description"]), labelled("Personality", &data["personality"])];
    let fill_placeholders = |part: String| {
        // The replacements are limited, so that a long name cannot make the text huge.
        let part = part.replacen("{{char}}", &name, 100).replacen("{{Char}}", &name, 100);
        part.replace("{{user}}", "someone").replace("{{User}}", "someone")
    };
    vec![field("name", &data["name"]), persona(parts.map(fill_placeholders))]
}

/// Extracts the Character Card from a PNG's text chunk.
pub(crate) fn card_in_png(bytes: &[u8]) -> ReadResult<Vec<u8>> {
    let mut rest = bytes.get(8..).unwrap_or_default();
    while let Some((length, chunk)) = rest.split_first_chunk() {
        let end = (u32::from_be_bytes(*length) as usize).saturating_add(4);
        if let Some(encoded) = chunk.get(..end).and_then(|chunk| chunk.strip_prefix(b"tEXtchara\0"))
        {
            return STANDARD.decode(encoded).map_err(|_| "the card in it is damaged".into());
        }
        rest = chunk.get(end.saturating_add(4)..).unwrap_or_default();
    }
    Err("it is a picture with no Character Card in it".into())
}

fn tiny_person(agent: &Value) -> NamedCells {
    let person = &agent["persona"];
    let work = &person["occupation"];
    let personality = &person["personality"];
    let attribute_keys = ["name", "age", "gender", "nationality", "residence"];
    let mut record: NamedCells =
        attribute_keys.into_iter().map(|key| field(key, &person[key])).collect();
    record.push(field("occupation", work.get("title").unwrap_or(work)));
    record.push(field("organization", &work["organization"]));
    // Each trait starts with its level, as in "High. Very curious."
    for (name, value) in personality["big_five"].as_object().into_iter().flatten() {
        let text = joined_text(value).to_lowercase();
        let level = text.split_once(". ").map_or(text.trim_end_matches('.'), |(level, _)| level);
        record.push((name.clone(), RawCell::text(level)));
    }
    let job = joined_text(&work["description"]);
    record.push(persona([
        job.split_inclusive(". ").next().unwrap_or_default().trim().into(),
        joined_text(&personality["traits"]),
        labelled("Style", &person["style"]),
        labelled("Goals", &person["long_term_goals"]),
        labelled("Interests", &person["preferences"]["interests"]),
    ]));
    record
}

fn agentopia(profile: JsonObject, year: Option<f64>) -> NamedCells {
    let profile = Value::from(profile);
    let position = &profile["position"];
    let traits = &profile["personality_traits"];
    let age = year.zip(profile["birth_year"].as_f64()).map(|(year, born)| year - born);
    let mut record: NamedCells =
        ["name", "gender", "birth_year"].map(|key| field(key, &profile[key])).into();
    record.extend([
        ("age".into(), age.map_or(RawCell::Empty, RawCell::number)),
        field("occupation", &position["role"]),
        field("organization", &position["organization"]),
        field("weekly_income", &position["weekly_income"]),
        field("deposit", &profile["init_assets"]["deposit"]),
        persona([
            joined_text(&profile["brief_introduction"]),
            labelled("Motivation", &profile["core_motivation"]),
            joined_text(&traits["qualitative"]),
            labelled("Values", &profile["values"]),
        ]),
    ]);
    // These scores run from 0 to 100, so a prefix keeps them apart from a world's own traits.
    let scores = [
        ("trait", &traits["quantitative"]),
        ("talent", &profile["talents"]["quantitative"]),
        ("skill", &profile["init_skills"]),
    ];
    for (prefix, scores) in scores {
        for (name, score) in scores.as_object().into_iter().flatten() {
            // Profiles spell one skill in several ways. One that has two spellings keeps both.
            let mut header = column_name(&format!("{prefix} {name}"));
            while record.iter().any(|(known, _)| *known == header) {
                header.push('_');
            }
            record.push(field(&header, score));
        }
    }
    record
}

fn genagent(answers: JsonObject) -> NamedCells {
    let persona_keys = [
        "sex",
        "race",
        "city",
        "state",
        "marital_status",
        "work_status",
        "highest_degree_received",
        "religion",
        "political_views",
        "party_identification",
        "total_wealth",
    ];
    let answer = |key: &str| {
        let label = format!("{}{}", key[..1].to_uppercase(), key[1..].replace('_', " "));
        Some(labelled(&label, answers.get(key)?))
    };
    let written_persona = (!answers.contains_key("persona"))
        .then(|| persona(persona_keys.into_iter().filter_map(answer)));
    flattened(answers).into_iter().chain(written_persona).collect()
}
