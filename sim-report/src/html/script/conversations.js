// The "Conversations" page: a sample of the conversations, diary entries and stories.

function conversationsPage() {
  const { totals, kept } = data.talk;
  // The sorts are in the order of the arrays in `sections/conversations.rs`.
  const sorts = [
    ["In the model's words", "Conversations that have words"],
    ["As moves alone", "Conversations that were never put into words"],
    ["Diaries and stories", "Diary entries and stories"],
  ];
  const words = ({ question, turns }) => [question, ...turns.flatMap((turn) => [turn.name, turn.move, turn.text ?? ""])];
  const all = kept.flatMap((some, sort) => some.map((exchange) => ({ ...exchange, sort })));
  const section = (found, sort) => {
    const [title, what] = sorts[sort];
    const some = found.filter((exchange) => exchange.sort === sort);
    const share = kept[sort].length < totals[sort] && `, of which this report has a sample of ${count(kept[sort].length)}`;
    return some.length > 0 && [el("h2", title), note(`${what}: ${count(totals[sort])}`, share, "."), conversationCards(some)];
  };
  if (!all.length) return note("Nobody has spoken in this run.");
  return searchable("Search by name, move or words", all, words, (found) => [0, 2, 1].map((sort) => section(found, sort)));
}

/** Marks words that `populace voice` wrote. */
function afterTheFact() {
  return el("span.note", " (written after the fact)");
}

/** Shows each conversation as a card. */
function conversationCards(all) {
  const turn = ({ agent, name, move, text, after_the_fact }) =>
    el("p", agent === null ? name : personLink(agent, name), el("span.tag", move), text !== null && el("q", text), after_the_fact && afterTheFact());
  const card = ({ tick, question, turns }) => {
    const unheard = turns.length === 1 && turns[0].listener !== null && `, with ${turns[0].listener}`;
    return el("article.card", el("span.note", `${question}, tick ${count(tick)}`, unheard), turns.map(turn));
  };
  return paged(all, 12, (some) => el("div.grid", some.map(card)));
}
