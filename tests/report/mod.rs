//! These tests cover what is shown of a run: summaries, life stories and the report.

mod show;
