// The "People" page, which lists people, and the page of one person's life.

function peoplePage() {
  const { columns, rows, left } = data.list;
  const hasPage = new Set(data.lives.map((life) => life.agent));
  const headings = columns.map((name, at) => (typeof rows[0][at] === "number" ? `#${name}` : name));
  const ifAnyLeft = (value) => (Object.keys(left).length ? [value] : []);
  headings.splice(3, 0, ...ifAnyLeft("#left"));
  const row = ([agent, name, arrived, ...rest]) => [
    agent,
    hasPage.has(agent) ? personLink(agent, name) : name,
    ...[arrived, ...ifAnyLeft(left[agent]), ...rest].map(formatValue),
  ];
  const sorted = rows.toSorted((a, b) => hasPage.has(b[0]) - hasPage.has(a[0]));
  const words = (row) => row.filter((value, at) => at === 0 || typeof value === "string");
  return [
    searchable("Search by name, id or any attribute in words", sorted, words, (found) =>
      paged(found, 40, (some) => table("people", headings, some.map(row))),
    ),
    note(
      "Attributes are as on arrival. ",
      hasPage.size < data.people && [
        `This run is sampled: ${count(hasPage.size)} of its ${count(data.people)} people have a page`,
        rows.length < data.people && `, and ${count(rows.length)} are listed`,
        ". For anyone else's, add --agent ID to populace report.",
      ],
    ),
  ];
}

function personPage(id) {
  const agent = Number(id);
  const life = data.lives.find((life) => life.agent === agent);
  if (!life) {
    const name = data.list.rows.find((row) => row[0] === agent)?.[1];
    return [
      el("h2", name ?? `Agent ${id}`),
      el("p", "This report has no page for them. One of these gives their life:"),
      el("pre", `populace report RUN --agent ${id}\npopulace show RUN ${id}`),
    ];
  }
  const { tick: ticks = [], ...columns } = life.states;
  const isId = (name) => name === "partner" || name === "household";
  const states = Object.entries(columns).filter(([name]) => !isId(name));
  const isCharted = ([, values]) => values.some((value) => typeof value === "number") && new Set(values).size > 1;
  const series = states.filter(isCharted).map(([name, values]) => [name, ticks, values]);
  // Money moves to sixth place, so that it is among the charts that are shown at first.
  series.splice(5, 0, ...series.splice(series.findIndex(([name]) => name === "money") >>> 0, 1));
  const isText = ([, values]) => typeof values.at(-1) === "string";
  const decisions = data.decisions.rows.filter((row) => row.agent === agent);
  const talks = data.talk.kept.slice(0, 2).flat().filter(({ turns }) => turns.some((turn) => turn.agent === agent));
  const tie = (tie) => [personLink(tie.other, tie.name), tie.kind, formatValue(tie.affection), formatValue(tie.respect)];
  const { start, end } = data.decisions.ticks;
  const quoted = life.story.filter(({ sort }) => sort === "diary" || sort === "said").length;
  return [
    el("h2", { id: "name" }, life.name),
    note(`Agent ${agent}, here from tick ${count(life.arrived)} to ${count(life.left ?? data.summary.tick)}. On arrival:`),
    chips(Object.entries(life.attributes)),
    states.some(isText) && [
      note(`At tick ${count(ticks.at(-1))}:`),
      chips(states.filter(isText).map(([name, values]) => [name, values.at(-1)])),
    ],
    series.length > 0 && [el("h2", "How they fared, by tick"), timelines(series, 6)],
    ticks.length < life.samples && note(`These have a sample of ${count(ticks.length)} of their ${count(life.samples)} rows in the states table.`),
    ticks.length > 0 && collapsed(`Every figure at tick ${count(ticks.at(-1))}`, () => chips(states.map(([name, values]) => [name, values.at(-1)]))),
    el(
      "div.halves",
      el(
        "section",
        el("h2", "Story"),
        life.story.length ? el("ol.story.card", { id: "story" }, life.story.map(storyEntry)) : note("There is nothing to tell."),
        note(
          `By tick: milestones, and a sample of their ${counted(life.memories, "memory", "memories")}, in the world file's words. `,
          life.lines > 0 && `In quotes, ${count(quoted)} of the ${counted(life.lines, "line")} that the model gave them.`,
        ),
      ),
      el(
        "section",
        el("h2", ticks.length ? `Ties at tick ${count(ticks.at(-1))}` : "Ties"),
        life.ties.length
          ? paged(life.ties, 15, (some) => table("ties", ["to", "kind", "#affection", "#respect"], some.map(tie)))
          : note("They have none."),
        el("h2", "Decisions"),
        decisions.length > 0 && decisionTable(decisions, false),
        note(
          decisions.length ? "A sample" : "They made none in the stretch that this report samples",
          `, from ticks ${count(start)} to ${count(end)}. `,
          decisions.length > 0 && "Click one for its prompt and probabilities. ",
          (start > 1 || end < data.summary.tick) && "For other ticks, add --decisions-from TICK to populace report.",
        ),
      ),
    ),
    life.events.length > 0 && [el("h2", "All that they did, and that happened to them"), el("div", { id: "counts" }, chips(life.events))],
    talks.length > 0 && [el("h2", "Some of their conversations"), conversationCards(talks)],
  ];
}

function storyEntry({ tick, sort, kind, other, text }) {
  const tag = sort === "diary" && kind;
  const link = other !== null && el("a.tag", { href: `#person/${other}`, title: "The other person's page" }, "→");
  return el("li", el("span.number", count(tick)), el(`span.${sort}`, text, tag && el("span.tag", tag), link));
}
