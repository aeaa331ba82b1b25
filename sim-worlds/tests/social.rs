//! Tests the messages for mistakes in claims, feeds, judges and the steps of longer games.

use sim_worlds::{World, WorldText};

#[test]
fn their_mistakes_are_named() {
    #[rustfmt::skip]
    let mistakes = [
        ("feed", "feed.hours", "[1, 2]", "needs 24 numbers"),
        ("feed", "feed.read.options.like.does", "post", "belongs in `write`"),
        ("feed", "feed.read.options.like.amount", "1", "whose amount is the post"),
        ("feed", "feed.read.options.like.direction", "glad", "only a post or a comment has words"),
        ("feed", "feed.write.cues", "['agree']", "is about a post in a feed"),
        ("feed", "feed.carries.likes", "1", "`post.likes` is taken"),
        ("feed", "stats.followers.start", "1", "already names"),
        ("kuhn", "cues.jack.when", "post.likes > 1", "needs a [feed] block"),
        ("rumour", "claims.rumour.memory", "herd_rumour", "did you mean `heard_rumour`"),
        ("rumour", "claims.rumour.seeds", "age", "is about one agent"),
        ("rumour", "claims.rumour.hear.options.doubt.ends", "true", "belongs in `tell`"),
        ("rumour", "seeding", "hub", "did you mean `hubs`"),
        ("rumour", "pass_on", "20", "`pass_on` must be a number from 0 to 1"),
        ("rumour", "limits.seding.min", "0", "did you mean `seeding`"),
        ("rumour", "limits.seeding.min", "0", "either `values`, or `min` and `max`"),
        ("commons", "history", "9", "there is no `history` of `9`"),
        ("commons", "fine", "-1", "a number of at least 0"),
        ("rumour", "claims.rumour.tell.options.keep_quiet.ends", "false", "needs `ends = true`"),
        ("rumour", "claims.rumour.tell.turns", "2", "no effect here"),
        ("werewolf", "games.werewolf.steps.vote.each", "true", "neither `among` nor `in_turn`"),
        ("werewolf", "games.werewolf.steps.vote.options.third.text", "maybe", "needs two options"),
        ("werewolf", "games.werewolf.steps.vote.options.hang.effects", "[\"persuade('suspected', 1)\"]", "`audience` of a step"),
        ("werewolf", "games.werewolf.steps.vote.options.hang.weight", "deduced.teams", "has a `deduction`"),
        ("werewolf", "games.werewolf.steps.vote.then", "['werewolf.wolves = 1']", "cannot be changed"),
        ("werewolf", "games.werewolf.notes.seat", "1", "`werewolf.seat` is taken"),
        ("werewolf", "games.werewolf.judged", "true", "needs a [judge] block"),
        ("commons", "games.commons.mixing", "1", "no effect beside `along_ties`"),
        ("commons", "games.commons.steps.give.elects", "most", "that has `among`"),
        ("scenes", "judge.ratings", "['good', 'good']", "different ratings"),
        ("scenes", "judge.dimensions.goal.max", "-1", "must be from 0"),
        ("scenes", "judge.dimensions.trial", "{ min = 0, max = 1, ask = '?' }", "has a dimension of this name"),
    ];
    for (world, key, value, message) in mistakes {
        let mut text = WorldText::read(world).unwrap();
        text.set(key, value).unwrap();
        let error = World::load(&text).err().expect(key).to_string();
        assert!(error.contains(message), "{error}");
    }
}
