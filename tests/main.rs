//! These end-to-end tests drive the binary in scratch folders, or its library with a fake model.
//!
//! Each folder holds one subject's tests, both these and those that pytest runs. `python/` (the
//! Python package) and `project/` (the architecture, the manual and past releases) are pytest only.

mod fixtures;
mod minds;
mod models;
/// Code that was written against a release must still compile without changes.
#[path = "released/0.1.0/api.rs"]
#[rustfmt::skip]
#[allow(warnings)]
mod released_0_1_0;
mod report;
mod runs;
mod studies;
mod training;
mod worlds;
