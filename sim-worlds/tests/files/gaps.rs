//! These tests cover what a world does with a gap (a missing value).

use sim_core::{Answer, Mind, MindError, Question, Round};

use super::*;

const PEOPLE: &str = "name,pay,owner,vote\nAda,10,yes,left\nBen,,,\nCy,30,no,right\n";
const BIRTHS: &str = "life.gives_birth_when=true";

struct NoMind;

impl Mind for NoMind {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        unreachable!("these worlds ask nothing")
    }
}

/// Returns the value at tick 0 of the metric with these keys.
fn metric(keys: &str, settings: &[&str]) -> Option<f64> {
    let metric = format!("metrics.m={{{keys}}}");
    let mut started = people(PEOPLE, &[settings, &[&metric]].concat()).unwrap();
    started.engine.open(&mut NoMind).unwrap().metrics[0].value
}

#[test]
fn a_comparison_with_a_gap_is_false_and_known_tests_for_one() {
    let counts = [
        ("pay > 0", 2),
        ("pay <= 0", 0),
        ("pay != 10", 1),
        ("pay == pay", 2),
        ("not (pay > 20)", 2),
        ("vote != 'left'", 1),
        ("owner", 1),
        ("not owner", 1),
        ("owner or pay > 20", 2),
        ("true and owner", 1),
        ("if(owner, true, false)", 1),
        ("known(pay)", 2),
        ("not known(vote)", 1),
        ("known(age)", 3),
        ("known(pay) and pay * 2 > 30", 1),
        ("not known(pay) or pay * 2 > 30", 2),
    ];
    for (when, count) in counts {
        let found = metric(&format!("value=1, statistic='sum', when=\"{when}\""), &[]);
        assert_eq!(found, Some(count.into()), "{when}");
    }
}

#[test]
fn an_aggregate_leaves_out_the_members_for_whom_it_reads_a_gap() {
    let settings = [
        "network.ties=[{between=['Ada', 'Ben', 'Cy']}]",
        "rewards.needs_no_guard.value='mean(ties, other.pay)'",
    ];
    for (value, sum) in [
        ("mean(everyone, other.pay)", 60.0),
        ("share(everyone, other.owner)", 1.5),
        ("count(everyone, not known(other.pay))", 3.0),
        ("count(ties if other.pay * 2 > 0)", 4.0),
        ("mean(ties, other.pay)", 60.0),
        ("1 + mean(ties, other.pay - pay)", 2.0),
        ("rank(pay)", 3.0),
        ("count(group(vote))", 2.0),
    ] {
        let found = metric(&format!("value='{value}', statistic='sum'"), &settings);
        assert_eq!(found, Some(sum), "{value}");
    }
}

#[test]
fn a_metric_leaves_out_those_for_whom_it_reads_a_gap() {
    let rich = ["cues.rich={when='pay > 20', text=''}"];
    let means = [
        ("pay", 20.0),
        ("100 / max(pay, 20) * 3", 12.5),
        ("vote == 'left'", 0.5),
        ("owner", 0.5),
        ("rich", 0.5),
        ("age < 0 and owner", 0.0),
        ("age >= 0 or owner", 1.0),
        ("3 * known(pay)", 2.0),
        ("if(known(pay), pay, 5)", 15.0),
    ];
    for (value, mean) in means {
        assert_eq!(metric(&format!("value=\"{value}\""), &rich), Some(mean), "{value}");
    }
    for value in ["age < 0 and owner", "owner and age < 0"] {
        assert_eq!(metric(&format!("value='1 + ({value})', statistic='sum'"), &[]), Some(2.0));
    }
    assert_eq!(metric("value='pay', when='not known(vote)'", &[]), None);
}

#[test]
fn arithmetic_on_a_gap_is_refused_unless_it_is_guarded() {
    let event = |when: &str, effect: &str| {
        format!("events.e={{when=\"{when}\", with='tie', effects=[\"{effect}\"]}}")
    };
    let unguarded = [
        event("true", "mood += pay"),
        event("true", "pay += 1"),
        event("true", "mood = min(pay, 3)"),
        event("pay + 1 > 5", "mood = 1"),
        event("known(vote)", "mood = pay"),
        event("known(pay) or true", "mood = pay"),
        event("not (pay > 3)", "mood = pay"),
        event("known(other.pay)", "mood = pay"),
        event("true", "mood = if(known(pay), 0, pay)"),
        "stats.mood.start=pay".into(),
        "rewards.r={value='pay'}".into(),
    ];
    for setting in unguarded {
        assert_refused(
            people(PEOPLE, &[&setting]),
            &["`pay` has gaps", "`known(pay)`", "`population.fill.pay`"],
        );
        people(PEOPLE, &[&setting, "population.fill.pay=0"]).unwrap();
    }
    assert_refused(
        people(PEOPLE, &[&event("true", "mood = 2 * other.owner")]),
        &["known(other.owner)"],
    );
    let guarded = [
        event("known(pay)", "mood = pay"),
        event("pay > 3 and owner", "mood = pay * owner"),
        event("paid", "pay += 1"),
        event("true", "mood = other.pay if known(other.pay)"),
        event("true", "mood = if(not known(pay), 0, pay)"),
        "rewards.r={value='pay', when='known(pay)'}".into(),
        "choices.c={ask='', lead='', options={a={text='a'}, b={text='b', when='paid', weight='pay'}}}".into(),
    ];
    for setting in guarded {
        people(PEOPLE, &["cues.paid={when='known(pay)', text=''}", &setting]).unwrap();
    }
    let options = "choices.c={ask='', lead='', options={a={text='a', when='owner'}, b={text='b', when='not owner'}}}";
    assert_refused(people(PEOPLE, &[options]), &["no open option, as when `owner` is a gap"]);
}

#[test]
fn those_who_come_later_have_gaps_where_the_file_has_none() {
    let whole = "name,pay\nAda,10\n";
    let mut started =
        people(whole, &[BIRTHS, "interventions.i={at=1, effects=['mood = pay']}"]).unwrap();
    started.engine.step(&mut NoMind).unwrap();
    assert_eq!(started.texts("pay"), ["10", ""]);
    for setting in ["interventions.i={at=2, effects=['mood = pay']}", "life.heredity.pay=0.5"] {
        assert_refused(
            people(whole, &[BIRTHS, setting]),
            &["born or arrive later", "population.fill.pay"],
        );
    }
    let mut started = people(whole, &[BIRTHS, "population.fill.pay=draw"]).unwrap();
    started.engine.step(&mut NoMind).unwrap();
    assert_eq!(started.texts("pay"), ["10", "10"]);
}

#[test]
fn a_gap_is_filled_only_as_the_world_asks() {
    let fills = ["population.fill={pay=0.5, owner=false, vote='undecided'}"];
    let started = people(PEOPLE, &fills).unwrap();
    assert_eq!(
        ["pay", "owner", "vote"].map(|name| started.texts(name).remove(1)),
        ["0.5", "no", "undecided"]
    );
    assert_refused(people(PEOPLE, &["population.fill.pay=lots"]), &["`pay` is a number"]);
    assert_refused(people(PEOPLE, &["population.fill.pai=1"]), &["did you mean `pay`"]);
    assert_refused(people(PEOPLE, &["population.fill.age=1"]), &["population.attributes"]);
}

#[test]
fn a_sentence_that_would_show_a_gap_is_left_out() {
    let text = "name,pay,persona\nAda,1.5,You sail.\nBen,,\n";
    let cases = [
        ("You are {name}. You earn {pay} a day. Be brief.", "You are Ben. Be brief."),
        ("Dr. {name} earns {pay}! Why?", "Why?"),
        ("I am {name}. I say \\\"{pay}.\\\" Yes. {pay}", "I am Ben. Yes. "),
        ("I am {name}. {persona} I fish.", "I am Ben.  I fish."),
        ("Hi. I serve the U.S. Army at No. 5 for approx. {pay}, etc. and more. Bye.", "Hi. Bye."),
        ("I am {name}", "I am Ben "),
    ];
    for (persona, expected) in cases {
        let choice = "choices.c={ask='', lead='', options={a={text='a'}, b={text='b'}}}";
        let started =
            people(text, &[choice, &format!("population.persona=\"{persona}\"")]).unwrap();
        let catalog = &started.world.catalog;
        let society = started.engine.society();
        let [ada, ben] = [0, 1].map(|agent| {
            catalog.questions[0].persona.fill(catalog, society.persona(agent.into()), None)
        });
        assert_eq!(ben.trim(), expected.trim());
        assert!(
            ada.contains("You sail.") && ada.contains("1.5") == persona.contains("{pay}"),
            "{ada}"
        );
    }
}

#[test]
fn those_whose_group_is_not_known_share_none() {
    let text = "age,home\n1,7\n2,7\n3,\n4,\n";
    assert_eq!(people(text, &["network.groups.home={by='home'}"]).unwrap().degrees(), [1, 1, 0, 0]);
}

#[test]
fn a_value_far_outside_the_worlds_range_is_refused_with_its_row() {
    for (text, value) in
        [("age\n34\n999\n", "`999`"), ("age\n34\n-9\n", "`-9`"), ("reading\n3\n-99\n", "`-99`")]
    {
        assert_refused(people(text, &[]), &["row 3", value, "population.missing"]);
        people(text, &["population.missing=[999, -9, -99]"]).unwrap();
    }
    assert_eq!(people("age\n104\n", &[]).unwrap().numbers("age"), [104.0]);
}

#[test]
fn a_question_cannot_be_left_out_for_a_gap() {
    let choice =
        |keys: &str| format!("choices.c={{{keys}, options={{a={{text='a'}}, b={{text='b'}}}}}}");
    for keys in [
        "ask='Spend {pay}?', lead=''",
        "ask='', lead='Well. With {pay} I'",
        "ask='Spend {pay}? ', lead=''",
    ] {
        assert_refused(
            people(PEOPLE, &[&choice(keys)]),
            &["cannot do without", "population.fill.pay"],
        );
    }
    for keys in [
        "ask='You have {pay}. {name}, spend?', lead=''",
        "when='known(pay)', ask='{pay}?', lead=''",
    ] {
        people(PEOPLE, &[&choice(keys)]).unwrap();
    }
}

#[test]
fn nobody_is_laid_off_for_a_gap() {
    let work =
        "work={starts_when=true, laid_off_when='owner', employers={mill={positions=3, pay=[1]}}}";
    let mut started = people(PEOPLE, &[work]).unwrap();
    started.engine.step(&mut NoMind).unwrap();
    let society = started.engine.society();
    assert_eq!(
        [0, 1, 2].map(|agent| society
            .agents::<sim_worlds::Career>()
            .get(agent.into())
            .job
            .is_some()),
        [false, true, true]
    );
}
