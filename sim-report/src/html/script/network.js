// The "Network" page: a picture of the ties, with a slider over the ticks.

/** The chosen frame and colouring. They are kept while the reader visits other pages. */
const networkView = { frame: null, by: "ties drawn" };

function networkPage() {
  const { frames, kinds } = data.network;
  const listed = new Map(data.list.rows.map((row) => [row[0], row]));
  networkView.frame ??= frames.length - 1;

  const colourings = new Map([["ties drawn", degrees]]);
  for (const name of Object.keys(frames[0].colours)) colourings.set(name, (frame) => frame.colours[name] ?? []);
  data.list.columns.slice(3).forEach((name, at) => {
    colourings.set(`${name} on arrival`, (frame) => frame.agents.map((agent) => listed.get(agent)[at + 3]));
  });

  const caption = el("p.note", { id: "caption" });
  const tick = el("output", { id: "tick" });
  // The most common kind is drawn first and faintest, so that the rarer kinds show. Those are
  // sorted by name, so that each keeps its colour.
  const order = Object.keys(kinds).sort((a, b) => kinds[b] - kinds[a]);
  order.push(...order.splice(1).sort());
  const draw = () => {
    const frame = frames[networkView.frame];
    const names = frame.agents.map((agent) => listed.get(agent)[1]);
    const traces = [...order.map((kind, rank) => tieTrace(frame, kind, rank)), peopleTrace(frame, names, colourings.get(networkView.by)(frame))];
    const axis = { visible: false, fixedrange: false };
    const legend = { orientation: "h", y: 0, yanchor: "top", itemsizing: "constant" };
    const layout = { xaxis: axis, yaxis: axis, showlegend: true, legend, hovermode: "closest", uirevision: 1 };
    tick.value = count(frame.tick);
    fill(caption, networkCaption(frame));
    return plot(box, traces, layout, { showTips: false });
  };
  const box = chart("div.chart.tall", async () => {
    await draw();
    box.on("plotly_click", ({ points }) => (location.hash = `person/${points[0].customdata}`));
  });
  const set = (key, read) => (event) => ((networkView[key] = read(event.target.value)), draw());
  const slider = el("input", { type: "range", min: 0, max: frames.length - 1, value: networkView.frame, oninput: set("frame", Number) });
  const options = [...colourings.keys()].map((name) => el("option", { selected: name === networkView.by }, name));
  return [
    el(
      "div.controls",
      el("label.wide", "Tick", slider, tick),
      el("label", "Colour by", el("select", { onchange: set("by", String) }, options)),
    ),
    caption,
    el("div.card", box),
    note(
      "Click someone for their page, or a kind of tie to hide it. Drag to zoom, and double-click to go back. ",
      "A pair has one line, of the kind of its stronger tie. ",
      frames.length < data.samples && `The slider has ${frames.length} of the ${count(data.samples)} sampled ticks.`,
    ),
  ];
}

function networkCaption({ population, ties, agents, pairs, lines }) {
  return [
    `${counted(population, "person", "people")} and ${counted(ties, "directed tie")}. `,
    agents.length < population && `The picture is a sample: ${count(agents.length)} who began as one neighbourhood, and only the ties among them. `,
    lines[0].length < pairs && `It has the ${count(lines[0].length)} strongest of their ${count(pairs)} pairs.`,
  ];
}

/** Counts the lines that each person has in the picture. */
function degrees({ agents, lines: [from, to] }) {
  const counts = agents.map(() => 0);
  for (const at of [...from, ...to]) counts[at] += 1;
  return counts;
}

/** Builds the lines for one kind of tie. `rank` is the kind's place in the order of drawing. */
function tieTrace(frame, kind, rank) {
  const [from, to, kinds] = frame.lines;
  const wanted = Object.keys(data.network.kinds).indexOf(kind);
  const x = [];
  const y = [];
  kinds.forEach((lineKind, at) => {
    if (lineKind !== wanted) return;
    x.push(frame.x[from[at]], frame.x[to[at]], null);
    y.push(frame.y[from[at]], frame.y[to[at]], null);
  });
  const opacity = Math.min(0.8, (rank ? 22 : 13) / Math.sqrt(x.length + 1));
  const line = { width: 1, color: colour(`c${(rank + 7) % 8}`) };
  return { x, y, opacity, line, name: escapeForPlotly(kind), uid: `kind${rank}`, mode: "lines", hoverinfo: "skip" };
}

/** Builds the dots for the people, coloured by `values`. */
function peopleTrace(frame, names, values) {
  const marker = { size: Math.max(5, Math.min(16, Math.min(200, innerWidth / 4) / Math.sqrt(names.length))), line: { width: 0.6, color: colour("card") } };
  const colorbar = { thickness: 10, len: 0.5, outlinewidth: 0 };
  if (values.every((value) => typeof value === "number")) {
    // The scale leaves out the extremes, or a few of them would give everyone else the same colour.
    const sorted = values.toSorted((a, b) => a - b);
    const [cmin, cmax] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
    Object.assign(marker, { color: values, colorscale: "Viridis", cmin, cmax, colorbar });
  } else {
    const counts = new Map();
    for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
    const common = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)).slice(0, 7);
    const labels = [...common.map((value) => escapeForPlotly(String(formatValue(value)).slice(0, 20))), ...(counts.size > 7 ? ["others"] : [])];
    const colorscale = labels.flatMap((_, at) => [0, 1].map((end) => [(at + end) / labels.length, colour(`c${at}`)]));
    Object.assign(colorbar, { tickvals: labels.map((_, at) => at), ticktext: labels });
    const color = values.map((value) => (common.includes(value) ? common.indexOf(value) : 7));
    Object.assign(marker, { color, colorscale, cmin: -0.5, cmax: labels.length - 0.5, colorbar });
  }
  const hovertext = names.map((name, at) => `${escapeForPlotly(name)}<br>${escapeForPlotly(networkView.by)}: ${escapeForPlotly(formatValue(values[at]))}`);
  const { x, y, agents: customdata } = frame;
  return { x, y, customdata, marker, hovertext, mode: "markers", hoverinfo: "text", showlegend: false };
}
