//! Pages of tables, with no script.

use super::{MARK, STYLE};

const OWN_STYLE: &str = "table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule); }
th:first-child, td:first-child, .causes td, .causes th { text-align: left; white-space: normal; }
td:has(svg) { width: 35%; min-width: 140px; } svg { display: block; overflow: visible; } .card { overflow-x: auto; }
.flag { background: var(--warn); padding: 2px 6px; border-radius: 4px; }";

/// The `body` opens `<main>`.
pub fn document(name: &str, mut body: String, warnings: &[String]) -> String {
    body.extend(warnings.first().map(|_| "<h2>Warnings</h2>"));
    body.extend(warnings.iter().map(|it| format!("<p class=warning>{}</p>\n", escaped(it))));
    format!(
        r#"{MARK}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{STYLE}{OWN_STYLE}</style>
{body}</main>
<footer>populace {version}</footer>
</html>
"#,
        title = escaped(name),
        version = sim_data::VERSION,
    )
}

/// The cells are markup.
pub fn table(
    class: &str,
    header: &[&str],
    rows: impl IntoIterator<Item: AsRef<[String]>>,
) -> String {
    let row = |row: &[String]| format!("<tr><td>{}</tr>\n", row.join("<td>"));
    let rows: String = rows.into_iter().map(|it| row(it.as_ref())).collect();
    format!(
        "<div class=\"card {class}\"><table><tr><th>{}</tr>\n{rows}</table></div>",
        header.join("<th>")
    )
}

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
