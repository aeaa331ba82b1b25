//! Tests of what is shown of a run: summaries, life stories and the report.

mod show;
