//! Renders static pages of tables, with no script, such as an experiment's report.

use sim_data::VERSION;

use super::STYLE;
use super::file::MARKER;

const TABLE_STYLE: &str = "table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule); }
th:first-child, td:first-child, .causes td, .causes th { text-align: left; white-space: normal; }
td:has(svg) { width: 35%; min-width: 140px; } svg { display: block; overflow: visible; } .card { overflow-x: auto; }
.flag { background: var(--warn); padding: 2px 6px; border-radius: 4px; }";

/// Wraps `body` in a whole page, and lists any `warnings` after it. `body` is markup that must open
/// `<main>` and leave it open.
pub fn table_page(title: &str, mut body: String, warnings: &[String]) -> String {
    body.extend(warnings.first().map(|_| "<h2>Warnings</h2>"));
    body.extend(
        warnings.iter().map(|text| format!("<p class=warning>{}</p>\n", escape_html(text))),
    );
    format!(
        r#"{MARKER}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{STYLE}{TABLE_STYLE}</style>
{body}</main>
<footer>populace {VERSION}</footer>
</html>
"#,
        title = escape_html(title),
    )
}

/// Renders a table. The header and the cells are markup, so the caller must escape any text.
pub fn html_table(
    class: &str,
    header: &[&str],
    rows: impl IntoIterator<Item: AsRef<[String]>>,
) -> String {
    let row = |row: &[String]| format!("<tr><td>{}</tr>\n", row.join("<td>"));
    let rows: String = rows.into_iter().map(|cells| row(cells.as_ref())).collect();
    format!(
        "<div class=\"card {class}\"><table><tr><th>{}</tr>\n{rows}</table></div>",
        header.join("<th>")
    )
}

/// Escapes text for use between tags. It does not escape quotes, so it is not for attributes.
pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
