//! These tests cover graphs that are read from files, and generated networks.

use super::*;

/// Each text describes the same weighted triangle in a different format.
pub(super) const GRAPHS: [&str; 16] = [
    "Ada Ben 4\nBen Cy 2\nAda Cy 1\n",
    "% made by hand\n\"Ada\"\t\"Ben\"\t4\n\nBen\tCy\t2\nAda\tCy\t1",
    "Friends\nWeight;From;To;Label\n4;Ada;Ben;x\n2,0;Ben;Cy;y\n1;Ada;Cy;z\n",
    "Ada Ben {'weight': 4}\nBen Cy {'colour': 'red', 'weight': 2}\nAda Cy {'weight': 1}\n",
    "boss,clerk,years\nAda,Ben,4\nBen,Cy,2\nAda,Cy,1\n",
    ",Ada,Ben,Cy\nAda,0,4,1\nBen,4,0,2\nCy,1,2,0\n",
    ",Ada,Ben,Cy\nBen,4,0,2\nCy,1,2,0\nAda,0,4,1\n",
    ",u,v,weight\n0,Ada,Ben,4\n1,Ben,Cy,2\n2,Ada,Cy,1\n3,Cy,-,\n",
    "Ada,Ben,{'affection': 100}\nBen,Cy,{'affection': np.int64(50)}\nAda,Cy,{'affection': 25}\n",
    r#"Creator "x" graph [ node [ id 7 label "Ada" graphics [ x 1 ] ] node [ id 8 label "Ben" ] node [ id 9 label "C&#121;" ]
       edge [ source 7 target 8 value 4 ] edge [ source 8 target 9 value 2 ] edge [ source 7 target 9 value 1 ] ]"#,
    r#"<?xml version="1.0"?><graphml><key id="d0" for="edge" attr.name="weight"><default>1</default></key>
       <graph edgedefault="undirected"><edge source="Ada" target="Ben"><data key="d0">4</data></edge>
       <node id="Ada"/><node id="Ben"/><node id="Cy"/>
       <edge source="Ben" target="Cy"><data key="d0">2</data></edge><edge source="Ada" target="Cy"/></graph></graphml>"#,
    r#"<gexf><graph><attributes class="edge"><attribute id="0" title="weight"><default>1</default></attribute></attributes>
       <nodes><node id="1" label="Ada"/><node id="2" label="Ben"/><node id="3" label="Cy"/></nodes>
       <edges><edge source="1" target="2" weight="4"/><edge source="1" target="3"/>
       <edge source="2" target="3"><attvalues><attvalue for="0" value="2"/></attvalues></edge></edges></graph></gexf>"#,
    "*Network club\n*Vertices 3\n1 \"Ada\" 0.1 0.2\n2 Ben\n3 \"Cy\"\n*Edges\n1 2 4 c Red\n2 3 2\n*Arcs\n1 3 1\n3 1 1\n",
    r#"{"nodes": [{"name": "Ada"}, {"name": "Ben"}, {"name": "Cy"}], "links": [{"source": 0, "target": 1, "value": 4},
       {"source": 1, "target": 2, "value": 2}, {"source": 0, "target": 2, "value": 1}]}"#,
    ",Ada,Ben,Cy\nAda,0,,\nBen,4,0,\nCy,1,2,0\n",
    "\"Ada\" \"Ben\" \"Cy\"\n\"Ada\" 0 4 1\n\"Ben\" 4 0 2\n\"Cy\" 1 2 0\n",
];

#[test]
fn a_graph_is_the_same_in_every_format() {
    let pairs = [((0, 1), 100.0), ((1, 2), 50.0), ((0, 2), 25.0)];
    let ties: BTreeMap<_, _> = pairs
        .into_iter()
        .flat_map(|((a, b), affection)| [((a, b), affection), ((b, a), affection)])
        .collect();
    for text in GRAPHS {
        // A column holds weights only if its header is one of the names for a weight.
        let started = graph(text.replace("years", "weight"), &[]).unwrap();
        assert_eq!(
            (started.texts("name").concat(), started.ties()),
            ("AdaBenCy".into(), ties.clone()),
            "{text}"
        );
        assert_eq!(started.world.remarks.warnings, [""; 0]);
    }
    assert_eq!(
        graph("follower,followee\nAda  M,Ben\nBen,Cy\nAda M,Cy", &[]).unwrap().degrees(),
        [2, 1, 0]
    );
    let one_way = graph(GRAPHS[0], &["network.directed=true", "network.affection=amount"]).unwrap();
    assert_eq!(one_way.ties(), [((0, 1), 4.0), ((1, 2), 2.0), ((0, 2), 1.0)].into());
}

#[test]
fn nodes_are_matched_by_name_id_or_order_and_the_rest_are_counted() {
    let both = |people: &str, ties: &str| {
        start(&[("population", people.as_bytes()), ("network", ties.as_bytes())], &[])
    };
    let with_ids = "id,name\n30,Ada\n20,Ben\n10,Cy Hart\n";
    let without = "name\nAda\nBen\nCy Hart\n";
    // NetworkX writes nodes that are numbers in this way.
    let gml = |[a, b]: [u8; 2]| {
        format!(
            "graph [ node [ id 0 label \"{a}\" ] node [ id 1 label \"{b}\" ] edge [ source 0 target 1 ] ]"
        )
    };
    for (people, ties) in [
        (with_ids, "ADA,cy  hart"),
        (with_ids, "30 10.0"),
        (with_ids, &gml([10, 30])),
        (without, "0 2"),
        (without, "1 3"),
        (without, &gml([2, 0])),
        ("ParticipantID\n3\n1\n2\n", "3 2"),
        ("code,age\nx,1\ny,2\nz,3\n", "x z"),
    ] {
        assert_eq!(
            both(people, ties).unwrap().ties().into_keys().collect::<Vec<_>>(),
            [(0, 2), (2, 0)],
            "{ties}"
        );
    }
    let reports = [
        both(with_ids, "Ada,Ben\nBen,Ada\nAda,Ada\nAda,Cy Hurt\nZed,Ben\n"),
        both(with_ids, "1 2"),
        both(without, "1 2"),
        both("name\nAda\nAda\nBen\n", "Ada Ben"),
        graph("boss,clerk\nAda,Ben\nBen,Cy\n", &[]),
        graph("Ada Moss Ben Reed\n", &[]),
        graph("source,target,weight\nAda,Ben,high\n", &[]),
        graph("graph [ node [ id 1 ]\nedge [ source 1 ] ]", &[]),
        graph("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", &[]),
        graph(GRAPHS[0], &["population.size=9"]),
        both("respondent\n3\n1\n2\n", "3 2"),
        graph("Ana,Ben\nana,Ben\n", &[]),
        graph("Friends 2024\nAna Ben\nBen Cy\n", &[]),
        graph("wave,who,whom\n1,Ana,Ben\n", &[]),
        graph("Ana Lee Ben {}\n", &[]),
        graph(GRAPHS[0], &["network.sheet=Ties"]),
    ];
    let reports = reports.map(|outcome| {
        outcome.map_or_else(|error| error, |started| started.world.remarks.warnings.join("\n"))
    });
    insta::assert_snapshot!(reports.join("\n\n"));
}

#[test]
fn a_files_ties_are_the_towns_at_any_size_whatever_its_families() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        (0..300)
            .map(|node| format!("{node} {}\n{node} {}\n", (node + 1) % 300, (node + 7) % 300))
            .collect::<String>(),
    )
    .unwrap();
    let mut town = WorldText::read("town").unwrap();
    town.set_text("network.file", file.path().to_str().unwrap()).unwrap();
    let town = World::load(&town).unwrap();
    let degrees = |agents| {
        Started { world: town.clone(), engine: town.with_agents(agents).start(1).unwrap() }
            .degrees()
    };
    assert_eq!([degrees(300), degrees(600)], [vec![4; 300], vec![4; 600]]);
    assert!(mean(degrees(100).into_iter().map(|degree| degree as f64)) > 3.5);
}

#[test]
fn generated_networks_have_their_shapes() {
    let hubs = start(&[], &["network.shape=preferential", "network.degree=6"]).unwrap().degrees();
    assert_eq!((hubs.iter().sum::<usize>(), hubs.iter().min()), (6 * 2000 - 12, Some(&3)));
    // The share with the least degree, m, tends to 2 / (m + 2).
    assert!(
        (mean(hubs.iter().map(|&degree| f64::from(degree == 3))) - 0.4).abs() < 0.04
            && hubs.iter().max() > Some(&60)
    );

    let blocks =
        start(&[], &["network.shape=blocks", "network.by=side", "network.homophily=0.6"]).unwrap();
    let ties = blocks.ties();
    let side = blocks.numbers("side");
    assert!(
        ties.len() == 16_000
            && (mean(ties.keys().map(|&(a, b)| f64::from(side[a] == side[b]))) - 0.8).abs() < 0.02
    );

    let homes =
        start(&[], &["network.groups.home={by='side', size=4, when='age < 50', affection=70}"])
            .unwrap();
    let side = homes.numbers("side");
    let age = homes.numbers("age");
    assert!(
        homes
            .ties()
            .iter()
            .all(|(&(a, b), &affection)| side[a] == side[b] && age[a] < 50.0 && affection == 70.0)
    );
    assert!(
        homes
            .degrees()
            .iter()
            .zip(age)
            .filter(|(degree, age)| *age < 50.0 && **degree != 3)
            .count()
            <= 6
    );

    let cast = "population.cast={A={}, B={}, C={}}";
    let named =
        start(&[], &[cast, "network.ties=[{between=['A','B'], affection=9}, {from='C', to='A'}]"])
            .unwrap();
    assert_eq!(named.ties(), [((0, 1), 9.0), ((1, 0), 9.0), ((2, 0), 0.0)].into());
}
