//! These tests cover names that clash, and keys that could have no effect.

use crate::fixtures::scratch::{POND, Scratch, failure};

#[test]
fn a_files_column_may_be_named_like_anything_in_the_world() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "name,trust,rumour,followers\nAda,1,1,1\nBen,2,2,2\n");
    for (world, column) in [("trust", "trust"), ("rumour", "rumour"), ("feed", "followers")] {
        let report = scratch.output(&format!("check {world} --people p.csv --ticks 1"));
        assert!(report.contains(&format!("`{column}` as `file_{column}`")), "{report}");
    }
}

#[test]
fn two_games_may_share_a_steps_key_if_one_is_given_a_name() {
    let scratch = Scratch::new();
    let game = |name: &str, more: &str| {
        format!(
            "[games.{name}]\nroles = ['p', 'p']\npayoff = 0\n[games.{name}.steps.vote]\n{more}\n\
             ask = 'Well?'\nlead = 'I'\noptions = {{ aye.text = 'a', nay.text = 'b' }}\n"
        )
    };
    let head = "format = 1\nextends = 'pond.toml'\n";
    scratch.write("w.toml", [head, &game("a", ""), &game("b", "name = 'poll'")].concat());
    assert!(scratch.output("check w.toml").contains("vote, poll"));
}

#[test]
fn each_mistake_is_named() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "name,x\nAda,high\n");
    let game =
        "{roles=['p','p'],payoff=0,steps.s={ask='a',lead='b',options={c.text='c',d.text='d'}}}";
    let cases = [
        ("feed --set feed.shows_when=ranking=='hto'".into(), "did you mean `hot`"),
        (format!("rumour --set games.rumour={game}"), "`rumour` already names a game"),
        (format!("pond.toml --set games.job={game}"), "`job` is a reserved word"),
        ("pond.toml --set network.kinds.clustering=true".into(), "`clustering` is a reserved"),
        ("pond.toml --set life.newborn=['energy=9']".into(), "their stats start after"),
        ("pond.toml --set memory.reflect_every=3".into(), "without a kind that `folds`"),
        ("pond.toml --set life.founders.married_when=true".into(), "without `partners_when`"),
        ("kuhn --set games.kuhn.hears=2".into(), "without a step that has a `scene`"),
        (
            "pond.toml --people p.csv --set population.attributes.x={mean=0,sd=1,min=5,max=1}"
                .into(),
            "`min` is above `max`",
        ),
    ];
    for (flags, message) in cases {
        let (status, stderr) = failure(&mut scratch.command(&format!("check {flags}")));
        assert!(status == 2 && stderr.contains(message), "{flags}: {stderr}");
    }
}

#[test]
fn a_run_cannot_go_on_with_other_values_in_its_posts() {
    let scratch = Scratch::new();
    scratch.output("run feed --mind rules --agents 40 --ticks 12 --out r");
    let more =
        "resume r --ticks 14 --allow-changes --set feed.carries.zeal=1 --set feed.rank=post.zeal";
    let (status, stderr) = failure(&mut scratch.command(more));
    assert!(status == 2 && stderr.contains("values that posts carry"), "{stderr}");
}

#[test]
fn a_file_beside_a_world_wins_over_a_built_in_of_its_name() {
    let scratch = Scratch::new();
    scratch.write("town", POND);
    scratch.write("w.toml", "format = 1\nextends = 'town'\n");
    assert_eq!(scratch.json("check w.toml")["world"], "pond");
}
