//! Reads a file of roles and axes, whose directions `populace steer` finds.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use sim_worlds::input_file::{Count, FileChecker, Named, Spanned, Text};
use sim_worlds::{LoadError, Remarks, WorldText};

const BUILT_IN: [(&str, &str); 1] = [("examples", include_str!("../../../data/roles.toml"))];
/// Each end of an axis may have at most this many roles.
const MAX_ROLES_AT_END: usize = 16;
/// A role may have at most this many characters.
const MAX_ROLE_CHARS: usize = 600;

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

/// Two sets of roles, whose difference is a direction. Each role completes the words "You are".
pub(super) struct RoleContrast {
    pub(super) name: String,
    /// If this list is empty, the direction starts from the plain assistant.
    pub(super) from: Vec<String>,
    pub(super) to: Vec<String>,
}

impl RoleContrast {
    /// Reads every role and axis in `file`, which is a path or a built-in name.
    pub(super) fn read_all(file: &str) -> Result<(Vec<Self>, Remarks), LoadError> {
        let source = WorldText::read_or_find("file of roles", file, &BUILT_IN)?;
        let mut checker = FileChecker::new(&source);
        let Some(file) = checker.parse::<RolesConfig>()? else {
            return Err(checker.report());
        };
        let mut contrasts = Vec::new();
        for (name, text) in checker.entries(&file.roles) {
            contrasts.push(Self::new(
                &mut checker,
                &contrasts,
                name,
                [&[], std::slice::from_ref(text)],
            ));
        }
        for (name, AxisConfig { from, to }) in checker.entries(&file.axes) {
            for end in [from, to] {
                let fits = (1..=MAX_ROLES_AT_END).contains(&end.get_ref().len());
                checker.require(
                    fits,
                    end.span(),
                    format!("this needs from 1 to {MAX_ROLES_AT_END} roles"),
                );
            }
            let ends =
                [from, to].map(|end| BTreeSet::from_iter(end.get_ref().iter().map(Text::get_ref)));
            let message = "both ends have the same roles, so the axis has no direction";
            checker.require(ends[0] != ends[1] || ends[0].is_empty(), to.span(), message);
            contrasts.push(Self::new(
                &mut checker,
                &contrasts,
                name,
                [from.get_ref(), to.get_ref()],
            ));
        }
        checker.require(!contrasts.is_empty(), 0..0, "there must be `[roles]` or `[axes]`");
        Ok((contrasts, checker.finish()?))
    }

    fn new(
        checker: &mut FileChecker<'_>,
        earlier: &[Self],
        name: &Text,
        ends: [&[Text]; 2],
    ) -> Self {
        let is_new =
            earlier.iter().all(|other| other.name.to_lowercase() != name.get_ref().to_lowercase());
        checker.require(
            is_new,
            name.span(),
            "this names a file, and another role or axis has that name",
        );
        let mut role = |text: &Text| {
            let role = text.get_ref().trim().trim_end_matches('.');
            let message = format!(
                "a role has from 1 to {MAX_ROLE_CHARS} characters, such as \"a weary nurse\""
            );
            checker.require(
                (1..=MAX_ROLE_CHARS).contains(&role.chars().count()),
                text.span(),
                message,
            );
            role.to_owned()
        };
        let [from, to] = ends.map(|end| end.iter().map(&mut role).collect());
        Self { name: name.to_string(), from, to }
    }
}
