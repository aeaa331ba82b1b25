//! The worlds that ship inside the program.

use std::path::Path;

use super::world_text::WorldText;

/// The name and the text of each built-in world.
pub const BUILT_IN: [(&str, &str); 22] = [
    ("town", include_str!("../../../worlds/town.toml")),
    ("village", include_str!("../../../worlds/village.toml")),
    ("campus", include_str!("../../../worlds/campus.toml")),
    ("house", include_str!("../../../worlds/house.toml")),
    ("office", include_str!("../../../worlds/office.toml")),
    ("fishery", include_str!("../../../worlds/fishery.toml")),
    ("kuhn", include_str!("../../../worlds/kuhn.toml")),
    ("contact", include_str!("../../../worlds/contact.toml")),
    ("rumour", include_str!("../../../worlds/rumour.toml")),
    ("feed", include_str!("../../../worlds/feed.toml")),
    ("schelling", include_str!("../../../worlds/schelling.toml")),
    ("epidemic", include_str!("../../../worlds/epidemic.toml")),
    ("naming", include_str!("../../../worlds/naming.toml")),
    ("election", include_str!("../../../worlds/election.toml")),
    ("trust", include_str!("../../../worlds/trust.toml")),
    ("ultimatum", include_str!("../../../worlds/ultimatum.toml")),
    ("dictator", include_str!("../../../worlds/dictator.toml")),
    ("dilemma", include_str!("../../../worlds/dilemma.toml")),
    ("commons", include_str!("../../../worlds/commons.toml")),
    ("avalon", include_str!("../../../worlds/avalon.toml")),
    ("werewolf", include_str!("../../../worlds/werewolf.toml")),
    ("scenes", include_str!("../../../worlds/scenes.toml")),
];

pub(crate) fn built_in(name: &str) -> Option<WorldText> {
    BUILT_IN
        .iter()
        .find(|&&(known, _)| known == name)
        .map(|(name, text)| WorldText::new(name, text))
}

/// Returns the message for a name that is neither a file nor a built-in world.
pub(crate) fn no_such_world(name: &str, path: &Path) -> String {
    if path.with_extension("toml").is_file() {
        return format!("there is no such file; did you mean `{name}.toml`?");
    }
    let names = BUILT_IN.map(|(name, _)| name).join(", ");
    format!("there is no such file, and the built-in worlds are: {names}")
}
