// Giving a search an answer that it does not find: a document to pin or to mark, or a synonym.

import { $, button, clipped, element, onSubmit, quoted, titleOf } from "./dom.js";
import { learnBy } from "./learning.js";
import { markButtons, markOn, pin, startOf, storedMarks } from "./marking.js";
import { searchAgain } from "./search-view.js";
import { ask, asSearched, events } from "./server.js";

const OFFERED = 5;

let query; // the search that is to be answered

const asEntry = (text) => text.trim().replace(/[\\,=#]/g, "\\$&");

function row(hit, marks) {
  const pinIt = async () => {
    await pin(query, hit.id, false);
    await searchAgain({ tuning: 1 });
    $("status").append(`. ${quoted(titleOf(hit))} is pinned to the top.`);
    $("status").focus();
  };
  const name = element("bdi", {}, titleOf(hit), element("span", { className: "quiet" }, ` · ${clipped(hit.snippet, 80)}`));
  return element("li", {}, name, button("Pin", pinIt), markButtons({ query, id: hit.id, start: startOf(hit) }, markOn(hit, marks, query)));
}

onSubmit($("find-answer"), async () => {
  const body = { ...asSearched({ q: $("answer-query").value }), k: OFFERED };
  const [{ hits, note }, marks] = await Promise.all([ask("POST", "search", { body }), storedMarks({ query, reworded: true })]);
  $("answers").replaceChildren(...(hits.length ? hits.map((hit) => row(hit, marks)) : [element("li", {}, note)]));
});
onSubmit($("synonym"), () => learnBy("synonyms", { rule: [query, $("synonym-text").value].map(asEntry).join(", ") }));
events.addEventListener("searched", ({ detail }) => {
  if (detail.query === query) return;
  ({ query } = detail);
  Object.assign($("answering"), { hidden: !query, open: detail.isEmpty });
  $("answers").replaceChildren();
  for (const form of $("answering").querySelectorAll("form")) form.reset();
});
