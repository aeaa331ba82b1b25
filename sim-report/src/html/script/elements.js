// The page's parts. Strings become text nodes, and never markup.

/** What `mod.rs` packed. */
let data;

/** `name` is a tag with any classes, as in "p.note". A plain object among `parts` has properties. */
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

function figure(value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value;
  if (Math.abs(value) >= 1e15) return value.toExponential(3);
  // Four digits may be a year.
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en", { useGrouping: "min2" });
  return value.toLocaleString("en", { maximumSignificantDigits: 4 });
}

/** A share that is neither none nor all is never shown as either. */
function percent(part, whole) {
  if (!part) return "–";
  const share = (100 * part) / whole;
  const digits = Math.max(1, Math.ceil(-Math.log10(Math.min(share, 100 - share) || 1)) + 1);
  return `${share.toFixed(share === 100 ? 0 : digits)}%`;
}

const person = (agent, name) => el("a", { href: `#person/${agent}` }, name);
const meter = (value, max = 1) => el("meter", { max, value });

/** A heading that starts with "#" is of a column of numbers. */
function table(id, headings, rows) {
  const cell = (tag, at, content) => el(headings[at][0] === "#" ? `${tag}.number` : tag, content);
  const head = headings.map((heading, at) => cell("th", at, heading.replace(/^#/, "")));
  const body = rows.map((row) => el("tr", row.map((content, at) => cell("td", at, content))));
  return el("div.card.scroll", el("table", { id }, el("thead", el("tr", head)), el("tbody", body)));
}

/** Shows `step` of `items` through `draw`, with a button for more. */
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

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** By each search box's label. It outlasts a visit to someone's page. */
const typed = new Map();

/** A search box, and `draw` of the items whose `words` have every word that is typed. */
function searchable(label, items, words, draw) {
  const [texts, results] = [items.map((item) => folded(words(item).join(" "))), el("div")];
  const oninput = () => {
    typed.set(label, box.value);
    const wanted = folded(box.value).split(/\s+/);
    const found = items.filter((_, at) => wanted.every((word) => texts[at].includes(word)));
    fill(results, found.length ? draw(found) : note("Nothing matches."));
  };
  const box = el("input", { type: "search", value: typed.get(label) ?? "", placeholder: label, ariaLabel: label, oninput });
  oninput();
  return [el("div.controls", box), results];
}

/** What `make` gives is drawn when it is first opened. */
function later(label, make) {
  const box = el("details", el("summary", label));
  box.addEventListener("toggle", () => (box.append(el("div", make())), drawCharts()), { once: true });
  return box;
}

const chips = (pairs) =>
  el("div.chips", pairs.map(([name, value]) => el("span", el("span.note", name), " ", figure(value))));
