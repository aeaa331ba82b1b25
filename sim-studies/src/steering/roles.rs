//! A file of roles and axes, whose directions `populace steer` finds.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use sim_worlds::input_file::{Count, FileChecker, Named, Spanned, Text};
use sim_worlds::{LoadError, Remarks, WorldText};

const BUILT_IN: [(&str, &str); 1] = [("examples", include_str!("../../../data/roles.toml"))];
/// Of an axis's roles at either end.
const MOST_ROLES: usize = 16;
/// Of a role's characters.
const LONGEST: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RolesConfig {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    #[serde(default)]
    roles: Named<Text>,
    #[serde(default)]
    axes: Named<AxisConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AxisConfig {
    from: Spanned<Vec<Text>>,
    to: Spanned<Vec<Text>>,
}

/// The way from some roles to others. Each completes "You are".
pub(super) struct RoleContrast {
    pub(super) name: String,
    /// With none, it is from the plain assistant.
    pub(super) from: Vec<String>,
    pub(super) to: Vec<String>,
}

impl RoleContrast {
    /// `file` is a path or a built-in name.
    pub(super) fn read_all(file: &str) -> Result<(Vec<Self>, Remarks), LoadError> {
        let source = WorldText::read_or_find("file of roles", file, &BUILT_IN)?;
        let mut checker = FileChecker::new(&source);
        let Some(file) = checker.parse::<RolesConfig>()? else {
            return Err(checker.report());
        };
        let mut all = Vec::new();
        for (name, text) in checker.entries(&file.roles) {
            all.push(Self::new(&mut checker, &all, name, [&[], std::slice::from_ref(text)]));
        }
        for (name, AxisConfig { from, to }) in checker.entries(&file.axes) {
            for end in [from, to] {
                let fits = (1..=MOST_ROLES).contains(&end.get_ref().len());
                checker.require(
                    fits,
                    end.span(),
                    format!("this needs from 1 to {MOST_ROLES} roles"),
                );
            }
            let ends =
                [from, to].map(|end| BTreeSet::from_iter(end.get_ref().iter().map(Text::get_ref)));
            let message = "both ends have the same roles, so the axis has no direction";
            checker.require(ends[0] != ends[1] || ends[0].is_empty(), to.span(), message);
            all.push(Self::new(&mut checker, &all, name, [from.get_ref(), to.get_ref()]));
        }
        checker.require(!all.is_empty(), 0..0, "there must be `[roles]` or `[axes]`");
        Ok((all, checker.finish()?))
    }

    fn new(
        checker: &mut FileChecker<'_>,
        earlier: &[Self],
        name: &Text,
        ends: [&[Text]; 2],
    ) -> Self {
        let is_new =
            earlier.iter().all(|it| it.name.to_lowercase() != name.get_ref().to_lowercase());
        checker.require(
            is_new,
            name.span(),
            "this names a file, and another role or axis has that name",
        );
        let mut role = |text: &Text| {
            let role = text.get_ref().trim().trim_end_matches('.');
            let message =
                format!("a role has from 1 to {LONGEST} characters, such as \"a weary nurse\"");
            checker.require((1..=LONGEST).contains(&role.chars().count()), text.span(), message);
            role.to_owned()
        };
        let [from, to] = ends.map(|end| end.iter().map(&mut role).collect());
        Self { name: name.to_string(), from, to }
    }
}
