// The "Who answered" page: the source of each answer, the student's error, and what was chosen.
// It also has the dialog that shows one decision in full.

function answersPage() {
  const { summary, answers } = data;
  const sources = ["model", "student", "rules", "fit", "external"].filter((source) => answered(source) > 0);
  const asked = summary.questions.toSorted((a, b) => b.decisions - a.decisions);
  const audited = asked.filter(({ audits }) => audits > 0).map(({ name }) => [name, answers.questions[name]]);
  const error = ({ count, mean, interval }) => (count ? mean.toFixed(3) + (interval === null ? "" : ` ± ${interval.toFixed(3)}`) : "unknown");
  const hasStudent = sources.includes("student") || audited.length > 0;
  const row = ({ name, decisions, sources: by, audits }) => [
    name,
    count(decisions),
    ...sources.map((source) => el("span", { title: count(by[source] ?? 0) }, percent(by[source], decisions))),
    ...(hasStudent ? [count(audits), ...["student", "average"].map((who) => (by.student || audits ? error(answers.questions[name][who]) : "–"))] : []),
  ];
  const headings = ["question", "#decisions", ...sources.map((source) => `#${source}`), ...(hasStudent ? ["#audits", "#student's error", "#average's error"] : [])];
  const models = data.decisions.rows.filter((row) => row.source === "model");
  const spent = Object.entries(answers.tokens).map(([purpose, tokens]) => `${purpose} ${count(tokens)}`);
  return [
    summary.warnings.length > 0 && [el("h2", "Warnings"), summary.warnings.map((text) => el("p.warning", text))],
    el("h2", "Who answered"),
    asked.length ? table("questions", headings, asked.map(row)) : note("Nobody has been asked anything."),
    summary.model === null
      ? note("No model is loaded under the rules, which answer by the world file's weights and fits.")
      : note(`${summary.model} evaluated ${counted(summary.model_tokens, "token")}`, spent.length > 0 && `: ${spent.join(", ")}`, "."),
    audited.length > 0 && [
      el("h2", "The student's error"),
      note(
        "An audit is a question drawn at random that the model answers too. An error is the total variation distance from ",
        "the model's probabilities, before the student learns them: 0 is the same, and 1 has nothing in common. The student ",
        "is of use where it is closer than always giving the model's average answer. An interval is Student's, at 95%.",
      ),
      el("div.card", errorChart(audited)),
    ],
    models.length > 0 && [
      el("h2", "Decisions that the model answered"),
      note(models.length < answered("model") ? `A sample of ${count(models.length)}. ` : "", "Click one for its prompt and probabilities."),
      decisionTable(models, true),
    ],
    asked.length > 0 && [el("h2", "What was chosen"), el("div.grid", asked.map(choiceTable))],
  ];
}

/** Charts the student's error beside that of the model's average answer, for each question. */
function errorChart(audited) {
  const series = [["student", "the student", "c0"], ["average", "always the model's average", "c7"]];
  const traces = series.map(([who, name, shade]) => ({
    type: "bar",
    orientation: "h",
    name,
    y: audited.map(([question]) => escapeForPlotly(question)),
    x: audited.map(([, stats]) => stats[who].mean),
    error_x: { array: audited.map(([, stats]) => stats[who].interval), color: colour("ink"), thickness: 1, width: 2 },
    marker: { color: colour(shade) },
    hovertemplate: "%{x:.3f}<extra></extra>",
  }));
  const layout = {
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    xaxis: { showgrid: true, rangemode: "nonnegative" },
    yaxis: { autorange: "reversed", type: "category" },
  };
  const box = chart("div.chart", (box) => plot(box, traces, layout));
  box.style.height = `${80 + 34 * audited.length}px`;
  return box;
}

/** Shows how often each option of a question was chosen. */
function choiceTable({ name, decisions }) {
  const picks = Object.entries(data.answers.questions[name].choices).sort(([, a], [, b]) => b - a);
  const row = ([option, times]) => [option, meter(times, decisions), el("span", { title: count(times) }, percent(times, decisions))];
  return picks.length > 0 && table(`choices-${name}`, [name, "", "#share"], picks.map(row));
}

function decisionTable(rows, withAgent) {
  const headings = ["#tick", ...(withAgent ? ["agent"] : []), "question", "choice", withAgent ? "as" : "by"];
  const row = (decision) => [
    count(decision.tick),
    ...(withAgent ? [personLink(decision.agent, decision.name)] : []),
    decision.question,
    el("button.link", { onclick: () => openDecision(decision) }, decision.choice),
    withAgent ? decision.purpose : decision.source,
  ];
  return paged(rows, 15, (some) => table("decisions", headings, some.map(row)));
}

/** Opens a dialog with one decision's probabilities and prompt. */
function openDecision({ decision, tick, name, other_name, question, choice, source, options, probs, student_probs, cues, memories, prompt, rebuilt }) {
  const share = (value) => `${(100 * value).toFixed(1)}%`;
  const row = (option, at) => [option === choice ? el("b", option) : option, meter(probs[at]), share(probs[at]), ...(student_probs ? [share(student_probs[at])] : [])];
  const turns = rebuilt?.flatMap((text, at) => (text ? [`${["system", "user", "assistant"][at]}: ${text}`] : []));
  const dialog = document.querySelector("dialog");
  fill(
    dialog,
    el("form", { method: "dialog" }, el("button", "Close")),
    el("h2", `${name}: ${choice}`),
    note(`Decision ${decision}: ${question}`, other_name !== null && `, about ${other_name}`, `, at tick ${count(tick)}. The ${source} gave the probabilities, and a random draw picked.`),
    table("probabilities", ["option", "", `#${source}`, ...(student_probs ? ["#student"] : [])], options.map(row)),
    cues.length + memories.length > 0 && chips([...cues.map((cue) => ["cue", cue]), ...memories.map((memory) => ["memory", memory])]),
    el("h3", prompt ? "What the model saw" : "What the model would have seen"),
    prompt || turns ? el("pre", { id: "prompt" }, prompt ?? turns.join("\n")) : el("p.warning", `The prompt could not be rebuilt: ${data.decisions.problem}`),
    turns && note("The model was not asked. This prompt was rebuilt by replaying the run."),
  );
  dialog.showModal();
}
