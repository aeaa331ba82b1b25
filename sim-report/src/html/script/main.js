// Unpacks the data, and shows the page that the address names.

/** The title of each page, and the function that builds it, by its name in the address. */
const PAGES = new Map([
  ["society", ["Society", societyPage]],
  ["network", ["Network", networkPage]],
  ["people", ["People", peoplePage]],
  ["talk", ["Conversations", conversationsPage]],
  ["answers", ["Who answered", answersPage]],
]);

function showPage() {
  const [name, id] = location.hash.slice(1).split("/");
  const isPerson = name === "person" && /^\d+$/.test(id);
  const current = isPerson ? "people" : PAGES.has(name) ? name : "society";
  const { world, out, agents, tick, ticks, seed, mind, status, in_use, error, digest } = data.summary;
  const link = ([name, [title]]) => el("a", { href: `#${name}`, ariaCurrent: name === current ? "page" : null }, title);
  const main = document.querySelector("main");
  document.title = `${world}: a populace report`;
  document.querySelector("dialog").close();
  main.querySelectorAll(".js-plotly-plot").forEach((box) => Plotly.purge(box));
  fill(
    document.querySelector("header"),
    el("h1", world),
    note(`${counted(agents, "agent")} at the start, ${counted(tick, "tick")}, seed ${seed}, under the ${mind} mind`),
    status !== "complete" && el("p.warning", `When this was written, the run had reached tick ${count(tick)} of ${count(ticks)}, and its status was “${status === "running" && !in_use ? "killed" : status}”`, error ? `: ${error}` : "."),
    el("nav", [...PAGES].map(link)),
  );
  fill(main, isPerson ? personPage(id) : PAGES.get(current)[1]());
  fill(document.querySelector("footer"), `The run ${out}, with the digest ${digest}. Written by populace ${data.version}, with charts by Plotly.`);
  drawCharts();
}

(async () => {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (char) => char.charCodeAt(0));
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  // A seed may have more digits than a JavaScript number holds, so it comes as text.
  data.summary.seed = data.seed;
  addEventListener("hashchange", () => (showPage(), scrollTo(0, 0)));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showPage);
  document.querySelector("dialog").onclick = ({ target, currentTarget, clientX, clientY }) => {
    const { left, right, top, bottom } = currentTarget.getBoundingClientRect();
    const isOutside = clientX < left || clientX > right || clientY < top || clientY > bottom;
    if (target === currentTarget && isOutside) currentTarget.close();
  };
  showPage();
})();
