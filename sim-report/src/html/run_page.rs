//! Renders a run's report as one HTML page that holds its data, its script and the plotting
//! library.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::write::GzEncoder;
use plotly::Plot;
use sha2::{Digest, Sha256};

use super::STYLE;
use super::file::MARKER;
use crate::sections::ReportData;

/// The files of `script/`, joined into one script. `main.js` starts it, and so comes last.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("script/elements.js"),
    include_str!("script/charts.js"),
    include_str!("script/society.js"),
    include_str!("script/network.js"),
    include_str!("script/people.js"),
    include_str!("script/conversations.js"),
    include_str!("script/answers.js"),
    include_str!("script/main.js"),
);

/// Renders the page.
///
/// No text from the run is in the markup. It is all in the compressed data, which the script
/// inserts as text nodes. The content security policy lets only these two scripts run, and lets
/// nothing be fetched.
pub(crate) fn run_page(data: &ReportData) -> io::Result<String> {
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    compressed.write_all(&serde_json::to_vec(data)?)?;
    let data = BASE64.encode(compressed.finish()?);
    // Only the first of Plotly's two scripts is needed. The second typesets formulas.
    let sources = Plot::offline_js_sources();
    let (plotly, _) = sources
        .split_once('>')
        .and_then(|(_, rest)| rest.split_once("</script>"))
        .ok_or_else(|| io::Error::other("the plotting library is missing"))?;
    let plotly_hash = BASE64.encode(Sha256::digest(plotly));
    let script_hash = BASE64.encode(Sha256::digest(SCRIPT));
    Ok(format!(
        r#"{MARKER}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{plotly_hash}' 'sha256-{script_hash}'; style-src 'unsafe-inline'; img-src data: blob:">
<title>populace report</title>
<link rel="icon" href="data:,">
<style>{STYLE}</style>
<header></header>
<main><p class="note">Opening the report. It needs JavaScript, and a browser from 2023 or later.</p></main>
<footer></footer>
<dialog></dialog>
<script type="application/gzip" id="data">{data}</script>
<script>{plotly}</script>
<script>{SCRIPT}</script>
</html>
"#
    ))
}
