//! These tests cover the layouts of a table of ties, and the doubts between them.

use super::*;

/// Describes a file's people and ties, as in "3: 0-1 1>2=5". A `>` is a tie that goes one way, and
/// a weight is shown unless it is 1.
fn read(text: &str, keys: &[&str]) -> Result<String, String> {
    let keys = keys.iter().chain(&["affection=amount"]).map(|key| format!("network.{key}"));
    let keys: Vec<String> = keys.collect();
    let started = graph(text, &Vec::from_iter(keys.iter().map(String::as_str)))?;
    let ties = started.ties();
    let describe = |(&(a, b), &weight): (&(usize, usize), &f32)| {
        let is_mutual = ties.get(&(b, a)) == Some(&weight);
        let weight = if weight == 1.0 { String::new() } else { format!("={weight}") };
        (a < b || !is_mutual)
            .then(|| format!(" {a}{}{b}{weight}", if is_mutual { '-' } else { '>' }))
    };
    Ok(format!(
        "{}:{}",
        started.world.agents(),
        ties.iter().filter_map(describe).collect::<String>()
    ))
}

#[test]
fn a_table_with_one_reading_needs_no_key() {
    let cases = [
        ("ego,alter,knows\nA,B,1\nA,C,0\nB,C,0\n", "3: 0-1"),
        ("ego,alter,knows\nA,B,no\nA,C,yes\nB,C,no\n", "3: 0-2"),
        ("ego,alter,knows\nA,B,\nA,C,\nB,C,1\n", "3: 1-2"),
        ("source,target,weight\nA,B,0\nB,C,3\nC,D,\n", "4: 1-2=3"),
        ("\"\",\"V1\",\"V2\",\"V3\"\n\"1\",0,1,0\n\"2\",1,0,1\n\"3\",0,1,0\n", "3: 0-1 1-2"),
        (",id1,id2,id3\n1,0,1,0\n2,0,0,1\n3,0,0,0\n", "3: 0>1 1>2"),
        (",ADA.MOSS,X7\nAda Moss,0,2\n7,2,0\n", "2: 0-1=2"),
        ("A,B,C\n0,1,1\n1,0,0\n1,0,0\n", "3: 0-1 0-2"),
        ("time,caller,callee\n10,A,B\n20,B,C\n30,A,B\n", "3: 0-1 1-2"),
        ("wave,who,whom\n1,A,B\n2,B,C\n", "3: 0-1 1-2"),
        ("id,age,friend1,friend2\n1,30,2,3\n2,31,1,\n3,30,,\n", "3: 0-1 0>2"),
        ("name,friends\nA,\"B, C\"\nB,\nC,A\n", "3: 0>1 0-2"),
        ("5 6 7\n6\n7\n", "3: 0-1 0-2"),
        ("# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", "3: 0>1 1>2"),
        ("# t i j\n20 7 8\n40 8 9\n", "3: 0-1 1-2"),
        ("% asym positive\n1 2 2 1500000000\n2 3 1 1500000009\n", "3: 0>1=2 1>2"),
        ("graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 directed 1 ] ]", "2: 0>1"),
        (
            "%%MatrixMarket matrix coordinate pattern symmetric\n% x\n4 4 2\n2 1\n3 2\n",
            "4: 0-1 1-2",
        ),
        (",1,2,3\n1,0,1,0\n2,0,0,1\n3,1,0,0\n", "3: 0>1 1>2 2>0"),
        (",A,B,C,Total\nA,0,1,0,1\nB,0,0,1,1\nC,0,0,0,0\nTotal,0,1,1,2\n", "3: 0>1 1>2"),
        ("Name,A,B,C,D\nA,X,x\nB,,X,,x\nC,x,,X\n", "4: 0>1 1>3 2>0"),
        ("% sym positive\n1 2\t5\n2 3\t1\n", "3: 0-1=5 1-2"),
        ("V1,V2,V3\nA,B,2\nB,C,1\nC,D,1\nD,E,1\n", "5: 0-1=2 1-2 2-3 3-4"),
        ("ego_id,alter_id,ego_age,alter_age\n1,2,30,40\n", "2: 0-1"),
        ("nominator,nominee,sign\nA,B,1\nB,C,-1\n", "3: 0>1 1>2=-1"),
        ("Timestamp,Your name,Your friends?\n9:00,A,\"B, C\"\n9:05,B,A\n9:09,C,\n", "3: 0-1 0>2"),
        (
            "{\"nodes\":[{\"id\":1},{\"id\":2},{\"id\":3}],\"links\":[{\"source\":0,\"target\":2}]}",
            "3: 0-2",
        ),
        (
            "<gexf><graph><nodes><node id='a'/><node id='b'/><node id='c'/></nodes><edges>\
             <edge source='a' target='b' weight='0.0'/><edge source='b' target='c'/>\
             <edge source='a' target='c'><attvalue for='weight' value='2'/>\
             <attvalue for='weight' value='0'/></edge></edges></graph></gexf>",
            "3: 0-2=2 1-2",
        ),
        ("*Vertices 3\n*Arcslist\n1 2 3\n", "3: 0>1 0>2"),
        ("*Vertices 2\n*Matrix\n0 4\n0 0\n", "2: 0>1=4"),
        (
            "<graphml><graph edgedefault='directed'><node id='g'><graph><node id='g::a'/><node id='g::b'/></graph></node>\
             <edge source='g::a' target='g::b'/></graph></graphml>",
            "2: 0>1",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text, &[]).as_deref(), Ok(expected), "{text}");
    }
    assert_eq!(read(",A,B\nA,0,1\nB,1,0\n", &["directed=true"]).as_deref(), Ok("2: 0-1"));
}

#[test]
fn a_table_with_two_readings_is_refused_with_the_key_that_settles_it() {
    let cases: [(&str, &[&str], &str); 19] = [
        (
            "20 71 72\n40 71 73\n60 71 72\n",
            &["source=2", "target=3", "repeats=sum"],
            "3: 0-1=2 0-2",
        ),
        ("1 2 1500000000\n2 3 1500000009\n", &["weight=false"], "3: 0-1 1-2"),
        ("A;B;C\nB;C;D\n", &["layout=adjacency_list"], "4: 0-1 0-2 1-2 1-3"),
        ("1 2 3\n2 3 1\n3 1 2\n", &["weight=3"], "3: 0-1=3 0-2=2 1-2"),
        ("1 2 1 9\n2 3 5 9\n", &["weight=3"], "3: 0-1 1-2=5"),
        ("0 2\n3 0\n", &["layout=matrix"], "2: 0>1=2 1>0=3"),
        ("boss,clerk\nA,B\nB,C\n", &["header=true"], "3: 0-1 1-2"),
        ("A,B\nC,D\n", &["header=false"], "4: 0-1 2-3"),
        ("source,target,kin\nA,B,0\nB,C,1\n", &["weight=kin"], "3: 1-2"),
        ("from,to,calls\nA,B,0\nB,C,4\nA,C,0\n", &["weight=calls"], "3: 1-2=4"),
        ("id,actor1,actor2\n1,2,3\n2,3,4\n", &["source=actor1", "target=actor2"], "3: 0-1 1-2"),
        ("id,friend1,friend2\n1,2,99\n2,1,99\n", &["missing=[99]"], "2: 0-1"),
        ("0 1 0 9\n0 0 1 0\n0 0 0 1\n0 0 0 0\n", &["missing=[9]"], "4: 0>1 1>2 2>3"),
        ("5 4\n1 2\n2 3\n3 4\n1 3\n", &["header=false"], "5: 0-1 0-2 1-2 2-3 3-4"),
        (
            "1 2 3 0 0\n2 0 0 0 0\n3 0 0 0 0\n",
            &["layout=adjacency_list", "missing=[0]"],
            "3: 0-1 0-2",
        ),
        ("id,friend1,friend2\n0,1,2\n1,0,\n2,0,\n", &["layout=nominations"], "3: 0-1 0-2"),
        ("0 1 2\n1 2\n2 0\n", &["layout=adjacency_list"], "3: 0-1 0-2 1-2"),
        ("A B 2\nB A 3\n", &["directed=true"], "2: 0>1=2 1>0=3"),
        ("A B 2\nA B 3\n", &["repeats=sum"], "2: 0-1=5"),
    ];
    for (text, keys, expected) in cases {
        let (key, _) = keys[0].split_once('=').unwrap();
        assert_refused(graph(text, &[]), &[&format!("`network.{key}")]);
        assert_eq!(read(text, keys).as_deref(), Ok(expected), "{text}");
    }
    for not_ties in ["name,age\nAda,30\nBen,41\n", ",Choir,Darts\nA,1,0\nB,0,1\nC,1,1\n"] {
        assert_refused(graph(not_ties, &[]), &["`network.source`"]);
    }
    assert_eq!(
        read("who,a,b\nA,B,\nB,C,A\n", &["source=who", "targets=['a', 'b']"]).as_deref(),
        Ok("3: 0-1 1>2")
    );
    assert_eq!(read("ego,alter\n1,2\n2,3\n3,0\n", &["missing=[0]"]).as_deref(), Ok("3: 0-1 1-2"));
    for (last_row, cause) in [("Cc,1,0,0", "such as `Cc`"), ("C,1,#REF!,0", "row 4 has `#REF!`")] {
        assert_refused(graph(format!(",A,B,C\nA,0,1,0\nB,0,0,1\n{last_row}\n"), &[]), &[cause]);
    }
    let groups = "Name,E1,E2,E3\nA,1,0,1\nB,0,1,1\nC,1,1,0\n";
    assert_refused(graph(groups, &["network.layout=matrix"]), &["different labels"]);
    assert_refused(graph("1 A\n2 B\n3 C\n#\n1 2\n2 3\n", &[]), &["TGF"]);
    let relations = "*Vertices 3\n*Arcs :1 \"like\"\n1 2\n*Arcs :2 \"dislike\"\n2 3\n";
    assert_refused(graph(relations, &[]), &["second relation"]);
    assert_refused(graph("% bip unweighted\n1 1\n", &[]), &["two-mode"]);
    assert_refused(
        graph("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1\n", &[]),
        &["1 of its 2"],
    );
}

#[test]
fn a_tie_with_no_weight_gets_the_worlds_own_feelings_and_no_amount() {
    let text = "source,target,weight\nA,B,\nB,C,2\nC,D,4\n";
    let started = graph(text, &["network.affection=7"]).unwrap();
    assert_eq!([(0, 1), (1, 2)].map(|pair| started.ties()[&pair]), [7.0, 50.0]);
    assert!(started.warnings().contains("no weight is given for 1 tie"));
    assert_refused(graph(text, &["network.affection=amount"]), &["have none"]);
}

#[test]
fn a_sorted_list_of_weighted_pairs_is_not_taken_for_timed_contacts() {
    let row =
        |node: usize| format!("{node} {} {}\n{node} {} 2\n", node + 1, node % 3 + 1, node + 2);
    let started = graph((0..40).map(row).collect::<String>(), &[]).unwrap();
    assert_eq!((started.world.agents(), started.ties().len()), (42, 160));
}

#[test]
fn nodes_are_never_matched_to_the_people_next_to_them() {
    let ties = |ids: [u8; 4], network: &str, settings: &[&str]| {
        let people: String = ids.iter().map(|id| format!("{id},3{id}\n")).collect();
        let people = format!("id,age\n{people}");
        start(&[("population", people.as_bytes()), ("network", network.as_bytes())], settings)
    };
    let pairs = |started: Result<Started, _>| Vec::from_iter(started.unwrap().ties().into_keys());
    let matrix = "0 1 0 0\n0 0 0 0\n0 0 0 1\n0 0 0 0\n";
    for ids in [[1, 2, 3, 4], [0, 1, 2, 3], [9, 7, 5, 3]] {
        assert_eq!(pairs(ties(ids, matrix, &[])), [(0, 1), (2, 3)]);
    }
    assert_refused(ties([2, 1, 3, 4], matrix, &[]), &["`network.match`"]);
    assert_eq!(pairs(ties([2, 1, 3, 4], matrix, &["network.match=id"])), [(1, 0), (2, 3)]);
    assert_refused(ties([1, 2, 3, 4], "from,to\n0,1\n2,3\n", &[]), &["count from 0"]);
}
