// The building blocks of every page. Strings always become text nodes, and never markup.

/** The report's data: the JSON of `ReportData`, in `sections/mod.rs`. `main.js` unpacks it. */
let data;

/**
 * Creates an element. `name` is a tag with any classes, as in "p.note". A plain object among
 * `parts` sets properties. Null, undefined and false are skipped, and the rest become children.
 */
function el(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part.constructor === Object) Object.assign(element, part);
    else element.append(part);
  }
  return element;
}

const fill = (element, ...parts) => element.replaceChildren(...el("div", parts).childNodes);
const note = (...parts) => el("p.note", parts);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const count = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** Formats any value of a table for display. */
function formatValue(value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value;
  if (Math.abs(value) >= 1e15) return value.toExponential(3);
  // A number of four digits gets no comma, since it may be a year.
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en", { useGrouping: "min2" });
  return value.toLocaleString("en", { maximumSignificantDigits: 4 });
}

/** Formats a share, with enough digits that it is never rounded to 0% or 100%. */
function percent(part, whole) {
  if (!part) return "–";
  const share = (100 * part) / whole;
  const digits = Math.max(1, Math.ceil(-Math.log10(Math.min(share, 100 - share) || 1)) + 1);
  return `${share.toFixed(share === 100 ? 0 : digits)}%`;
}

const personLink = (agent, name) => el("a", { href: `#person/${agent}` }, name);
const meter = (value, max = 1) => el("meter", { max, value });

/** Creates a table. A heading that starts with "#" marks a column of numbers. */
function table(id, headings, rows) {
  const cell = (tag, at, content) => el(headings[at][0] === "#" ? `${tag}.number` : tag, content);
  const head = headings.map((heading, at) => cell("th", at, heading.replace(/^#/, "")));
  const body = rows.map((row) => el("tr", row.map((content, at) => cell("td", at, content))));
  return el("div.card.scroll", el("table", { id }, el("thead", el("tr", head)), el("tbody", body)));
}

/** Shows the first `step` items through `draw`, with a button that shows more. */
function paged(items, step, draw) {
  const box = el("div");
  const show = (shown) => {
    const more = el("button", { onclick: () => show(shown + 3 * step) }, "Show more");
    const rest = el("p", more, el("span.tag", `${count(shown)} of ${count(items.length)}`));
    fill(box, draw(items.slice(0, shown)), items.length > shown && rest);
  };
  show(step);
  return box;
}

/** Removes accents and capitals, for searching. */
const normalise = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** The text in each search box, by its label. It is kept while the reader visits other pages. */
const searchTexts = new Map();

/** Creates a search box, and draws the items whose `words` include every word that is typed. */
function searchable(label, items, words, draw) {
  const texts = items.map((item) => normalise(words(item).join(" ")));
  const results = el("div");
  const oninput = () => {
    searchTexts.set(label, box.value);
    const wanted = normalise(box.value).split(/\s+/);
    const found = items.filter((_, at) => wanted.every((word) => texts[at].includes(word)));
    fill(results, found.length ? draw(found) : note("Nothing matches."));
  };
  const box = el("input", { type: "search", value: searchTexts.get(label) ?? "", placeholder: label, ariaLabel: label, oninput });
  oninput();
  return [el("div.controls", box), results];
}

/** Creates a collapsed section. `make` builds its contents when it is first opened. */
function collapsed(label, make) {
  const box = el("details", el("summary", label));
  box.addEventListener("toggle", () => (box.append(el("div", make())), drawCharts()), { once: true });
  return box;
}

/** Shows pairs of a name and a value as a row of small labels. */
const chips = (pairs) =>
  el("div.chips", pairs.map(([name, value]) => el("span", el("span.note", name), " ", formatValue(value))));
