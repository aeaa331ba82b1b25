// The "Society" page: the run's totals, its metrics over time, and its events.

/** Counts the decisions that one source answered. */
const answered = (source) => sum(data.summary.questions.map((question) => question.sources[source] ?? 0));
const allDecisions = () => sum(data.summary.questions.map((question) => question.decisions));

function societyPage() {
  const { summary, metrics } = data;
  const tile = (value, label) => el("div.card", el("b", value), el("span.note", label));
  const events = Object.entries(summary.events).sort(([, a], [, b]) => b - a);
  const series = metrics.map(({ name, points }) => [name, points.map(([tick]) => tick), points.map(([, value]) => value)]);
  const isThinned = metrics.some(({ rows, points }) => points.length < rows);
  const warnings = el("a", { href: "#answers" }, counted(summary.warnings.length, "warning"));
  return [
    el(
      "div.tiles",
      tile(count(data.people), "people who ever lived"),
      tile(count(allDecisions()), "decisions"),
      tile(answered("model") ? percent(answered("model"), allDecisions()) : "none", "answered by the model"),
      tile(count(summary.conversations), "conversations"),
      tile(count(summary.voiced_turns), "turns with words"),
    ),
    summary.warnings.length > 0 && el("p.warning", "This run has ", warnings, "."),
    el("h2", "Metrics, by tick"),
    series.length ? timelines(series, 9) : note("This world has no metrics."),
    isThinned && note("Long series are sampled at even steps. The metrics table has every row."),
    el("h2", "What happened"),
    events.length
      ? paged(events, 15, (some) =>
          table("events", ["event", "#times", ""], some.map(([kind, times]) => [kind, count(times), meter(times, events[0][1])])),
        )
      : note("Nothing has happened yet."),
  ];
}
