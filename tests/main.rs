//! End-to-end tests. They drive the binary in scratch folders, or its library with a fake model.

mod asking;
mod authoring;
mod built_in;
mod calibrate;
mod command_line;
mod export;
mod fake_model;
mod groups;
mod judge;
mod mind_state;
mod minds;
mod names;
mod plan;
#[cfg(feature = "llama")]
mod real_model;
/// What was written against a release must still compile, as it stands.
#[path = "released/0.1.0/api.rs"]
#[rustfmt::skip]
#[allow(warnings)]
mod released_0_1_0;
mod replay;
mod resume;
mod scratch;
mod screen;
mod show;
#[cfg(feature = "llama")]
mod steering;
