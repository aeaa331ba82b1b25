//! These tests cover reading tables of people, in the many forms that real files take.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[test]
fn columns_keep_their_values_and_types() {
    let text = "First name,Last name,Age,Side,Mood,Zip,Religion,Owner,Income,Ties\n\
                Ada,Moss,30,LEFT,5,01234,None,yes,\"1,200.5\",3\nBen,Reed,41,centre,NA,99999,Quaker,no,None,4";
    let started =
        people(text, &["cues.c={when=\"owner and income > 1000 and zip == '01234'\", text=''}"])
            .unwrap();
    assert_eq!(started.texts("name"), ["Ada Moss", "Ben Reed"]);
    assert_eq!(started.texts("side"), ["left", "centre"]);
    assert_eq!(started.texts("religion"), ["None", "Quaker"]);
    assert_eq!([started.texts("income"), started.texts("file_ties")], [["1200.5", ""], ["3", "4"]]);
    let society = started.engine.society();
    assert_eq!([0, 1].map(|agent| society.stat(agent.into(), 0.into())), [5.0, 50.0]);
    insta::assert_snapshot!(started.world.remarks.notes.join("\n"));
}

#[test]
fn amounts_in_one_currency_are_numbers() {
    let text = "pay,owed,mixed,band\n\"£1,200.50\",-$5,£1,£1-£2\n£ 30,7 $,€2,£2-£3\n4,$0,£3,£3\n";
    let started = people(text, &[]).unwrap();
    assert_eq!(started.numbers("pay"), [1200.5, 30.0, 4.0]);
    assert_eq!(started.numbers("owed"), [-5.0, 7.0, 0.0]);
    assert_eq!(started.texts("mixed"), ["£1", "€2", "£3"]);
    assert_eq!(started.texts("band"), ["£1-£2", "£2-£3", "£3"]);
    let warnings = people("pay\n£1\n£2\nRefused\n", &[]).unwrap().world.remarks.warnings;
    assert!(warnings[0].contains("`Refused` (row 4) among numbers"), "{warnings:?}");
}

#[test]
fn a_files_values_are_recoded_to_the_worlds() {
    let text = "side,age\nLabour,1\nleft,2\nTORY,3\n";
    let warnings = people(text, &[]).unwrap().world.remarks.warnings;
    assert!(
        warnings[0].contains("`population.recode.side` can map them to `left`"),
        "{warnings:?}"
    );
    let started = people(text, &["population.recode.side={labour='left', Tory='right'}"]).unwrap();
    assert_eq!(started.texts("side"), ["left", "left", "right"]);
    assert_eq!(started.world.remarks.warnings, [""; 0]);
    let coded =
        people("side,age\n2,1\n1,1\n", &["population.recode.side={1='left', 2='right', 3='left'}"]);
    let coded = coded.unwrap();
    assert_eq!(coded.texts("side"), ["right", "left"]);
    assert!(coded.world.remarks.warnings[0].contains("`3`, which no row has"));
    for (key, cause) in [("side={Labour='lefft'}", "`left`"), ("age={1='left'}", "`age`")] {
        let error = people(text, &[&format!("population.recode.{key}")]).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_column_on_another_scale_is_pointed_out() {
    let warnings = |value: &str| {
        people(format!("maths\n{}", value.repeat(30)), &[]).unwrap().world.remarks.warnings
    };
    assert!(warnings("5\n")[0].contains("`maths` has a mean of 5.00"));
    assert_eq!(warnings("55\n"), [""; 0]);
}

#[test]
fn what_a_file_lacks_is_sampled_in_the_light_of_what_it_has() {
    let started = people(format!("maths\n{}", "70\n".repeat(3000)), &[]).unwrap();
    let reading = started.numbers("reading");
    let spread = mean(reading.iter().map(|value| (value - 66.0).powi(2))).sqrt();
    assert!((mean(reading) - 66.0).abs() < 0.4 && (spread - 6.0).abs() < 0.3, "{spread}");
    assert_eq!(started.texts("name").into_iter().collect::<BTreeSet<_>>().len(), 3000);
}

#[test]
fn a_resample_honours_weights_and_keeps_the_cast() {
    let text = "name,age,weight\nAda Moss,1,1\nBen Reed,2,3\nCy Hart,3,0\nDi Lund,4,9\n";
    let counts = |settings: &[&str]| {
        let started = people(text, settings).unwrap();
        assert_eq!(
            started.texts("name").iter().collect::<BTreeSet<_>>().len(),
            started.world.agents()
        );
        [1.0, 2.0, 3.0, 9.0]
            .map(|age| started.numbers("age").iter().filter(|&&found| found == age).count())
    };
    let cast = "population.cast={\"Di Lund\"={age=9}}";
    assert_eq!(counts(&[cast]), [1, 1, 1, 1]);
    assert_eq!(counts(&[cast, "population.size=101"]), [25, 75, 0, 1]);
    assert_eq!(
        counts(&[cast, "population.size=100", "population.weight_column=false"]),
        [33, 33, 33, 1]
    );
    assert_eq!(counts(&[cast, "population.size=3", "population.resample=false"]), [1, 1, 0, 1]);
}

#[test]
fn given_attributes_stand_over_arrival_effects_and_nobody_borrows_a_persona() {
    let settings =
        ["population.effects=['age = 7']", "population.size=3", "population.resample=false"];
    let started = people("id,age,persona\n5,30,You sail.\n6,,\n", &settings).unwrap();
    assert_eq!([started.texts("age"), started.texts("id")], [["30", "7", "7"], ["5", "6", ""]]);
    assert_eq!(started.texts("persona"), ["You sail.", "", ""]);
}

/// Encodes a table with a random separator, encoding, titles, comments and spellings. Returns the
/// settings that its encoding needs too.
pub(super) fn messy(
    rows: &[Vec<String>],
    rng: &mut RngStream,
) -> (Vec<u8>, &'static [&'static str]) {
    let separator = *[",", ";", "\t", "|"].choose(rng).unwrap();
    let comma = separator != "," && rng.random();
    let gap = *["", "NA", "N/A", "NULL"].choose(rng).unwrap();
    let mut lines = Vec::new();
    for above in [
        format!("Our survey{}", separator.repeat(rows[0].len() - 1)),
        "# Exported, by hand".into(),
        "Wave 2".into(),
        String::new(),
    ] {
        lines.extend(rng.random_bool(0.3).then_some(above));
    }
    for (number, row) in rows.iter().enumerate() {
        let cell = |cell: &String| {
            let cell = match cell.parse::<f64>() {
                _ if number == 0 && rng.random() => {
                    format!(" {} ", cell.to_uppercase().replace('_', " "))
                }
                Ok(_) if comma => cell.replace('.', ","),
                _ if cell.is_empty() => gap.into(),
                _ => cell.clone(),
            };
            let needs_quotes = cell.contains(separator) || cell.contains(['"', '\n']);
            if needs_quotes || rng.random_bool(0.2) {
                format!("\"{}\"", cell.replace('"', "\"\""))
            } else {
                cell
            }
        };
        lines.push(row.iter().map(cell).collect::<Vec<_>>().join(separator));
        for between in [String::new(), separator.repeat(row.len() - 1), "# checked".into()] {
            lines.extend(rng.random_bool(0.1).then_some(between));
        }
    }
    lines.extend(rng.random_bool(0.2).then(|| "\nSource: our own".into()));
    let text = lines.join("\n").replace('\n', ["\n", "\r\n", "\r"].choose(rng).unwrap());
    let (windows_1252, _, is_lossy) = encoding_rs::WINDOWS_1252.encode(&text);
    match rng.random_range(0..4) {
        0 => (format!("\u{feff}{text}").into(), &[]),
        1 => (format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(), &[]),
        2 if !is_lossy => (windows_1252.into(), &["population.encoding=windows-1252"]),
        _ => (text.into(), &[]),
    }
}

#[test]
fn messy_spellings_of_a_table_load_alike() {
    let names = ["Zoë Adler", "李 伟", "Seán O'Neil", "Moss, Ada", "Иван", "Ben"];
    let notes = ["a; b", "say \"hi\"", "two\nlines", "x|y, z", "None", "plain", ""];
    for seed in 0..600 {
        let rng = &mut RngStream::seed_from_u64(seed);
        let mut rows = vec![["name", "age", "net_income", "note"].map(String::from).to_vec()];
        for _ in 0..rng.random_range(1..12) {
            let age = if rng.random_bool(0.2) {
                String::new()
            } else {
                rng.random_range(0..99).to_string()
            };
            let income = format!("{:.2}", rng.random_range(-50.0..5000.0));
            rows.push(vec![
                names.choose(rng).unwrap().to_string(),
                age,
                income,
                notes.choose(rng).unwrap().to_string(),
            ]);
        }
        let record = |row: &Vec<String>| {
            serde_json::Value::from_iter(rows[0].iter().cloned().zip(row.iter().cloned()))
                .to_string()
        };
        let clean = people(rows[1..].iter().map(record).collect::<String>(), &[]).unwrap();
        assert_eq!(clean.numbers("net_income")[0], rows[1][2].parse::<f64>().unwrap());
        let (bytes, settings) = messy(&rows, rng);
        let read = people(&bytes, settings).map(|started| started.table());
        assert_eq!(read, Ok(clean.table()), "seed {seed}:\n{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_doubtful_table_is_refused_or_warned_of_with_its_row_and_column() {
    let files = [
        "name;pay\nAda;1.234\n",
        "name,pay\nAda,\"1,234\"\n",
        "name;pay\nAda;1,5\nBen;2.5\n",
        "name,age\nAda,30\n\nBen,about 40\n",
        "name,maths\nAda,-99\n",
        "name,age\nMoss, Ada,30\nBen,4\nCy,5\n",
        "name\nMoss, Ada\nReed, Ben\n",
        "name,age\n\"Ada,30\nBen,4\n",
        "Ada,30\nBen,4\n",
        "name,Age,age \nAda,1,2\n",
        "name,age\n",
        "name age\nAda 30\nBen Reed 4\n",
        "{\"age\": [1, 2]}",
        "[{\"age\": 1},\n{\"age\": }]",
        "name,pay,maht,readin\nAda,1,1,1\nBen,2\nCy,lots,1,1\n#Di,4,1,1\n",
        "name,Level of reading\nAda,1\nBen,2\n",
        "town\nYork\nHull\nYork\nyork\n",
        "name,age\nAda,30.5\nBen,130\n",
        "name\tpay\nAda\t52.000\nBen\t950\n",
        "name;pay;born\nAda;52.000;14.03\n",
        "name,pay,score\nAda,\"52,000\",\"3,5\"\n",
        "name,illness\nAda,flu\nBen,\n",
        "name,age\nAda,30\nTotal,30\nBen,4\n",
        "Ada Moss\nBen Reed\n",
        "{\"age\": {\"Ada\": 30}}",
    ];
    // A column is spoken of only if the world uses it.
    let persona = |text: &str| match text {
        _ if text.starts_with("town") => "population.persona='{town}'",
        _ if text.contains("lots") => "population.persona='{pay}'",
        _ => "ticks=1",
    };
    let report = |text| {
        format!(
            "{text}=> {}",
            people(text, &[persona(text)])
                .map_or_else(|error| error, |started| started.world.remarks.warnings.join("\n"))
        )
    };
    insta::assert_snapshot!(files.map(report).join("\n\n"));
    for (mark, pay) in [(".", 1.234), (",", 1234.0)] {
        assert_eq!(
            people(files[0], &[&format!("population.decimal={mark}")]).unwrap().numbers("pay"),
            [pay]
        );
    }
    assert_eq!(people("pay;cost\n1.234;0,5\n", &[]).unwrap().numbers("pay"), [1234.0]);
}

#[test]
fn fences_units_comments_and_loose_accents_change_nothing() {
    let clean = people("name,age\nZoë,30\n", &[]).unwrap().table();
    let files = [
        "```csv\nname,age\nZoë,30\n```\n",
        "name,age\n,(years)\nZoe\u{308},30\n",
        "Exported by,Jo\nName,Age\nZoë,30\n",
        "Source,HR system,\nName,Age,\nZoë,30,\n",
        "name,age\nZoë,30\n,\nTotal (n=1),30\nMean,30\nSD,0\n",
        "name,age\nWho?,How old?\n{\"ImportId\":\"a\"},{\"ImportId\":\"b\"}\nZoë,30\n",
        "// Ours\n[{\"name\": \"Zoe\\u0308\", \"age\": 30}]",
    ];
    files
        .into_iter()
        .for_each(|text| assert_eq!(people(text, &[]).unwrap().table(), clean, "{text}"));
}

#[test]
fn a_value_is_not_taken_for_a_total_a_header_or_a_gap() {
    let cases = [
        ("note,name\ngood,Ada\naverage,Ben\n", ["good", "average"]),
        ("note,age\nmean,3\nkind,4\nmean,5\n", ["mean", "kind"]),
        ("note,state\na,ID\nb,WA\n", ["a", "b"]),
    ];
    for (text, notes) in cases {
        let read = people(text, &[]).unwrap().texts("note");
        assert_eq!(
            (&read[..2], read.len()),
            (&notes.map(String::from)[..], text.lines().count() - 1)
        );
    }
    let started =
        people("age,Region\n1,NA\n2,EU\n3,\n", &["population.no_gaps=['region']"]).unwrap();
    assert_eq!(started.texts("region"), ["NA", "EU", "none"]);
    assert_eq!(started.world.remarks.warnings, [""; 0]);
    let sorted = people("name\n\"Moss, Ada\"\n", &[]).unwrap();
    assert_eq!(sorted.engine.society().persona(0.into()).first_name(), "Ada");
}

#[test]
fn input_past_a_limit_is_refused() {
    let wide: String = (0..10_001).map(|column| format!("c{column},")).collect();
    let refusals = [
        (people(format!("{wide}\n{wide}"), &[]), "over 10000 columns"),
        (people("[".repeat(100_000), &[]), "recursion limit"),
        (graph("<graphml>".repeat(100_000), &[]), "nests over 64"),
        (graph("graph [ ".repeat(100_000), &[]), "before its brackets close"),
        (
            graph("<!DOCTYPE g [<!ENTITY a SYSTEM 'test.toml'>]><graphml>&a;</graphml>", &[]),
            "not valid XML",
        ),
    ];
    for (outcome, reason) in refusals {
        assert!(
            outcome.as_ref().is_err_and(|error| error.contains(reason)),
            "{reason}: {:?}",
            outcome.err()
        );
    }
    let vast = tempfile::NamedTempFile::new().unwrap();
    vast.as_file().set_len(2 << 30).unwrap();
    let error = start(&[], &[&format!("population.file={}", vast.path().display())]).err().unwrap();
    assert!(error.contains("limit of 1024 MiB"), "{error}");
}

#[test]
fn other_tools_personas_are_recognised() {
    let cases = [
        (
            r#"[{"realname": "Ada Moss", "username": "am", "persona": "She sails.", "profession": "Law", "topics": ["a", "b"]}]"#,
            "She sails.",
        ),
        (
            r#"{"spec": "chara_card_v2", "data": {"name": "Ada Moss", "description": "{{char}} sails", "personality": "Calm", "system_prompt": "Obey."}}"#,
            "Ada Moss sails. Personality: Calm.",
        ),
        (
            r#"{"type": "TinyPerson", "persona": {"name": "Ada Moss", "personality": {"traits": ["You sail."], "big_five": {"maths": "High. Quick."}}}}"#,
            "You sail.",
        ),
        (
            r#"{"first_name": "Ada", "last_name": "Moss", "political_views": "Moderate", "party_identification": "None"}"#,
            "Political views: Moderate. Party identification: None.",
        ),
        (
            r#"{"name": "Ada Moss", "brief_introduction": "She sails.", "personality_traits": {"qualitative": "Calm.", "quantitative": {"maths": 80}}}"#,
            "She sails. Calm.",
        ),
        (
            ",user_id,name,username,following_agentid_list,user_char,description\n0,9,Ada Moss,am,[],,She sails.\n",
            "She sails.",
        ),
    ];
    for (text, persona) in cases {
        let started = people(text, &[]).unwrap();
        assert_eq!([started.texts("name"), started.texts("persona")], [["Ada Moss"], [persona]]);
    }
    let [(reddit, _), (card, card_persona), (tiny_person, _), _, (agentopia, _), (twitter, _)] =
        cases;
    assert_eq!(people(reddit, &[]).unwrap().texts("occupation"), ["Law"]);
    assert_eq!(people(tiny_person, &[]).unwrap().numbers("maths"), [60.0]);
    assert_eq!(people(agentopia, &[]).unwrap().numbers("trait_maths"), [80.0]);
    let follows = format!("{}1,7,Ben,b,\"[0, 5]\",\"Two\nlines\",\n", twitter);
    assert_eq!(people(follows, &[]).unwrap().ties().into_keys().collect::<Vec<_>>(), [(1, 0)]);

    let chunk = format!("tEXtchara\0{}", STANDARD.encode(card));
    let png = [
        b"\x89PNG\r\n\x1a\n",
        &(chunk.len() as u32 - 4).to_be_bytes()[..],
        chunk.as_bytes(),
        b"sum.",
    ]
    .concat();
    assert_eq!(people(png, &[]).unwrap().texts("persona"), [card_persona]);

    let folder = tempfile::tempdir().unwrap();
    for (name, year) in [("Ada", 2021), ("Ada", 2020), ("Ben", 2020)] {
        let profiles = folder.path().join(format!("persona/{name}/profile"));
        fs::create_dir_all(&profiles).unwrap();
        let profile = agentopia.replace("Ada Moss\"", &format!("{name}\", \"birth_year\": 1990"));
        fs::write(profiles.join(format!("year={year}.json")), profile).unwrap();
    }
    let started = start(&[], &[&format!("population.file={}", folder.path().display())]).unwrap();
    assert_eq!(
        (started.texts("name"), started.numbers("age")),
        (vec!["Ada".into(), "Ben".into()], vec![30.0; 2])
    );
}

#[test]
fn a_category_of_many_values_is_free_text() {
    let rows: String = (0..=AttributeKind::MAX_LEARNED_VALUES)
        .map(|row| format!("P,You own {row} hens.\n"))
        .collect();
    let choice = "choices.c={ask='', lead='', options={a={text='a'}, b={text='b'}}}";
    let world = people(format!("name,persona\n{rows}"), &[choice]).unwrap().world;
    assert!(world.catalog.attributes.last().unwrap().kind.is_free_text());
}
