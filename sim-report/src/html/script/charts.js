// Draws charts with Plotly. A chart can be drawn only once it is in the page and has a size.

/** The functions that draw the charts which have been created but not yet drawn. */
const undrawn = [];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Escapes text for Plotly, which interprets some tags in any text that it is given. */
const escapeForPlotly = (text) => String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** Draws `traces` in `box`, in the report's style. */
function plot(box, traces, { xaxis, yaxis, ...layout } = {}, config = {}) {
  const axis = { gridcolor: colour("rule"), zerolinecolor: colour("rule"), automargin: true, fixedrange: true };
  const styled = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("faint"), family: "system-ui, sans-serif", size: 11 },
    margin: { l: 8, r: 8, t: 6, b: 8 },
    showlegend: false,
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, ticksuffix: " ", ...yaxis },
    ...layout,
  };
  return Plotly.react(box, traces, styled, { responsive: true, displayModeBar: false, ...config });
}

/** Creates the element for a chart. The next `drawCharts` passes it to `draw`. */
function chart(name, draw) {
  const box = el(name);
  undrawn.push(() => draw(box));
  return box;
}

const drawCharts = () => undrawn.splice(0).forEach((draw) => draw());

/** Creates a card that charts one value over the ticks. */
function timeline(name, ticks, values) {
  const trace = {
    x: ticks,
    y: values,
    mode: ticks.length > 2 ? "lines" : "lines+markers",
    line: { color: colour("c0"), width: 1.7 },
    hovertemplate: "tick %{x}: %{y:,.4~r}<extra></extra>",
  };
  const ends = el("span.note", `${formatValue(values[0])} → ${formatValue(values.at(-1))}`);
  const box = chart("div.chart", (box) => plot(box, [trace], { hovermode: "x", xaxis: { zeroline: false } }));
  return el("section.card", el("h3", ends, name), box);
}

/** Calls `timeline` with each list of arguments in `all`. Those after `first` are collapsed. */
function timelines(all, first) {
  const grid = (some) => el("div.grid", some.map((series) => timeline(...series)));
  const rest = all.slice(first);
  const label = `${count(rest.length)} more: ${rest.slice(0, 6).map(([name]) => name).join(", ")}`;
  const more = () => timelines(rest, 30);
  return [grid(all.slice(0, first)), rest.length > 0 && collapsed(label + (rest.length > 6 ? ", …" : ""), more)];
}
