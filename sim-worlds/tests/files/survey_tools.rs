//! These tests cover the exports of survey and statistics tools, and the encodings of text.

use std::io::Write;

use super::*;

impl Started {
    /// Returns the names of the attributes that only the file has.
    fn own_columns(&self) -> Vec<&str> {
        self.world.catalog.attributes[4..].iter().map(|attribute| &*attribute.name).collect()
    }
}

#[test]
fn surveymonkeys_two_header_rows_are_one() {
    let text = "Respondent ID,First Name,Which fruit?,,,Your height\n,,Fig,Pear,Plum,Open-Ended Response\n\
                11,,Fig,,,170\n12,,,Pear,,165\n";
    let started = people(text, &[]).unwrap();
    assert_eq!(
        started.own_columns(),
        ["respondent_id", "which_fruit_fig", "which_fruit_pear", "which_fruit_plum", "your_height"]
    );
    assert_eq!(
        [started.texts("which_fruit_fig"), started.texts("which_fruit_plum")],
        [["Fig", ""], ["", ""]]
    );
    assert_eq!(started.numbers("your_height"), [170.0, 165.0]);
    assert_eq!(
        people("Respondent ID,Do you swim?\n,Response\n1,Yes\n", &[]).unwrap().texts("do_you_swim"),
        ["yes"]
    );
}

#[test]
fn qualtrics_is_read_in_each_of_its_formats() {
    let exports = [
        "V1,V3,V7,Q1\nResponseID,Name,Status,Height?\nR_1,Anonymous,0,170\nR_2,Anonymous,0,165\n",
        "ResponseId,Status,Q1\nAntwort-ID,Antworttyp,Größe?\nR_1,0,170\nR_2,0,165\n",
        "ResponseId,Status,Q1\nResponse ID,Response Type,Height?\nR_1,0,170\nR_2,0,165\n",
        "ResponseId,Status,Q1\nResponse ID,Type,Height?\n\"{\"\"ImportId\"\":1}\",x,y\nR_1,0,170\nR_2,0,165\n",
    ];
    for text in exports {
        let started = people(text, &[]).unwrap();
        assert_eq!(started.own_columns(), ["responseid", "response_status", "q1"]);
        assert_eq!(started.numbers("q1"), [170.0, 165.0]);
        assert!(started.texts("name").iter().all(|name| !name.contains("Anonymous")));
    }
}

#[test]
fn headers_that_would_share_a_name_get_their_own() {
    let text = "Use [C],Use [C#],Other,Other,Other 2\nYes,No,a,b,c\n";
    let started = people(text, &[]).unwrap();
    assert_eq!(started.own_columns(), ["use_c", "use_c_2", "file_other", "other_3", "other_2"]);
    assert_eq!(
        ["use_c_2", "other_3", "other_2"].map(|name| started.texts(name).concat()),
        ["no", "b", "c"]
    );
    assert_eq!(
        people(text, &["population.columns.sharp=Use [C#]"]).unwrap().texts("sharp"),
        ["no"]
    );
}

#[test]
fn gephis_labels_are_names_and_a_class_is_not() {
    let nodes = b"Id,Label,timeset\n7,Ada Moss,\n8,Ben Reed,\n";
    let started = start(
        &[("population", nodes), ("network", b"Source,Target,Type,Id\n8,7,Directed,0\n")],
        &[],
    )
    .unwrap();
    assert_eq!(
        (started.texts("name").concat(), started.degrees()),
        ("Ada MossBen Reed".into(), vec![0, 1])
    );
    assert_ne!(people("id,label\n1,spam\n2,spam\n", &[]).unwrap().texts("name")[0], "spam");
}

#[test]
fn rs_tables_are_read_with_or_without_row_names() {
    let clean =
        people("name,age,note\n\"Moss, Ada\",3,\nBen,4,\"a \"\"b\"\"\"\n", &[]).unwrap().table();
    let tables = [
        "\"name\" \"age\" \"note\"\n\"Moss, Ada\" 3 \"\"\n\"Ben\" 4 \"a \\\"b\\\"\"\n",
        "\"name\" \"age\" \"note\"\n\"1\" \"Moss, Ada\" 3 NA\n\"2\" \"Ben\" 4 \"a \\\"b\\\"\"\n",
        "name\tage\tnote\n1\tMoss, Ada\t3\tNA\n2\tBen\t4\ta \"b\"\n",
    ];
    tables
        .into_iter()
        .for_each(|text| assert_eq!(people(text, &[]).unwrap().table(), clean, "{text}"));
    assert_eq!(people("sex age\nf 34\nm 51\n", &[]).unwrap().numbers("age"), [34.0, 51.0]);
}

#[test]
fn agentopias_people_keep_their_own_skills_however_they_are_spelled() {
    let profile = |name: &str, skills: &str| {
        format!(
            r#"{{"name": "{name}", "brief_introduction": "Hi.", "personality_traits": {{}}, "init_skills": {{{skills}}}}}"#
        )
    };
    let many: Vec<String> = (0..1500).map(|number| format!("\"craft {number}\": 1")).collect();
    let profiles = [
        profile("Ada", r#""sail making": 9"#),
        profile("Ben", r#""Sail_making": 5, "sail-making": 6"#),
        profile("Cy", &many.join(",")),
    ];
    let started = people(profiles.concat(), &[]).unwrap();
    assert_eq!(started.texts("skill_sail_making"), ["9", "5", ""]);
    assert_eq!(
        [started.texts("skill_sail_making_2"), started.texts("skill_craft_1499")],
        [["", "6", ""], ["", "", "1"]]
    );
}

#[test]
fn only_the_columns_that_the_world_uses_are_spoken_of() {
    let text = "age,town,kids,money\n1,York,1,1\n2,york,6+,\n3,York,2,2\n";
    let remarks = |settings: &[&str]| {
        let started = people(text, settings).unwrap();
        started.world.remarks.notes.join("\n") + &started.warnings()
    };
    let quiet = remarks(&[]);
    assert!(
        quiet.contains("3 columns")
            && !["town", "kids", "money"].iter().any(|name| quiet.contains(name)),
        "{quiet}"
    );
    let spoken = remarks(&["population.persona='{town} {kids} {money}'"]);
    assert!(
        ["`york`", "`6+` (row 3)", "`money` (1)"].iter().all(|part| spoken.contains(part)),
        "{spoken}"
    );
    assert_refused(people(text, &["cues.c={when='kids > 2', text=''}"]), &["`6+` (row 3)"]);

    let coded = people("years\n34\n89 or older\n.n:  No answer\n", &[]).unwrap().warnings();
    assert!(
        ["`89 or older`", "`.n:  No answer`", "population.missing"]
            .iter()
            .all(|part| coded.contains(part))
    );
}

#[test]
fn an_encoding_is_used_if_it_is_given_and_named_if_it_is_a_guess() {
    let cases = [
        ("windows-1251", "Анна Петрова", true),
        ("windows-1254", "Gökçe Işıklı Doğan", true),
        ("GBK", "王小明", true),
        ("macintosh", "Renée Dubois", false),
    ];
    for (label, name, is_detected) in cases {
        let text = format!("name,age\n{name},3\n{name},4\n");
        let (bytes, ..) = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(&text);
        let given = people(&bytes, &[&format!("population.encoding={label}")]).unwrap();
        assert_eq!((&*given.texts("name")[0], &*given.warnings()), (name, ""));
        let guessed = people(&bytes, &[]).unwrap();
        assert!(
            guessed.warnings().contains("a guess")
                && guessed.warnings().contains("population.encoding")
        );
        assert_eq!(
            [guessed.texts("name")[0] == name, guessed.warnings().contains(label)],
            [is_detected; 2],
            "{label}"
        );
    }
    assert_refused(people("age\n1\n", &["population.encoding=runes"]), &["no encoding `runes`"]);
    assert_eq!(
        graph(b"Zo\x91 Ben\n", &["network.encoding=macintosh"]).unwrap().texts("name"),
        ["Zoë", "Ben"]
    );

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.json"), b"{\"name\": \"Ren\xe9e\"}").unwrap();
    let started = start(&[], &[&format!("population.file={}", folder.path().display())]).unwrap();
    assert!(started.warnings().contains("read as windows-1252"));
}

#[test]
fn gzip_is_unpacked_and_other_formats_are_named() {
    let packed = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let whole = packed(b"age\n3\n4\n");
    assert_eq!(people(&whole, &[]).unwrap().numbers("age"), [3.0, 4.0]);
    assert_refused(people(&whole[..whole.len() - 5], &[]), &["gzip"]);
    assert_refused(people(packed(b"X\n\0\0\0\x03"), &[]), &["an RDS file", "write.csv"]);
    assert_refused(people(b"\x01\0\x02\0\xff", &[]), &["any other known format"]);
    for (text, format) in [
        ("digraph {\n a -> b;\n}", "DOT"),
        ("DL N=2\nDATA:\n0 1\n1 0\n", "UCINET"),
        ("nodedef>name\na\n", "GDF"),
        ("<svg></svg>", "`svg`"),
        (r#"{"elements": {"nodes": []}}"#, "neither node-link"),
    ] {
        assert_refused(graph(text, &[]), &[format]);
    }
}

#[test]
fn ticked_boxes_are_no_decimals_and_an_answer_is_no_footer() {
    let ticked = "age,pets\n1,\"1,2\"\n2,1\n3,\"1,10\"\n";
    let started = people(ticked, &[]).unwrap();
    assert_eq!(started.texts("pets"), ["1,2", "1", "1,10"]);
    assert!(started.warnings().contains("population.decimal"));
    assert_eq!(people(ticked, &["population.decimal=,"]).unwrap().numbers("pets"), [1.2, 1.0, 1.1]);
    assert_eq!(
        people("age,pay\n1,\"1,5\"\n2,3\n3,\"7,5\"\n", &[]).unwrap().numbers("pay"),
        [1.5, 3.0, 7.5]
    );

    let count = |last: &str| {
        people(format!("health,age\nGood,34\nPoor,40\n{last}"), &[]).unwrap().world.agents()
    };
    assert_eq!([count("Average,50"), count("Average,37")], [3, 2]);
    assert_refused(people("record_id,redcap_event_name\n1,a\n1,b\n", &[]), &["come twice"]);
}
