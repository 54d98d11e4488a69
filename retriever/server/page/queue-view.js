// What to mark next: the logged and pasted searches, and for one of them, unmarked documents.

import { addressOf, amend, currentPlace, go } from "./address.js";
import { $, counted, element, onSubmit, quoted, reporting } from "./dom.js";
import { fieldNames, loadFilters } from "./filters.js";
import { hitItem, setBadge } from "./hit.js";
import { markButtons, startOf, storedMarks } from "./marking.js";
import { about, ask, events } from "./server.js";

const POOL = 12;
const SOURCES = { words: "by its words", meaning: "by related words", similar: "like a relevant one" };

let shownQuery; // whose documents are listed
let order = []; // of the searches; it stays put while one works through them

const queryKey = (text) => text.trim().toLowerCase().split(/\s+/).join(" ");
const pasted = () => JSON.parse(localStorage.pastedSearches ?? "[]");

export async function showQueue(place, { arriving, returning, isCurrent }) {
  const queries = await showSearches(arriving && !returning);
  if (!isCurrent()) return;
  const query = place.q ?? queries[0];
  amend({ view: "queue", q: query });
  highlight(query);
  const next = queries[queries.indexOf(query) + 1];
  Object.assign($("next-search"), { hidden: !next, href: addressOf({ view: "queue", q: next }) });
  if (returning && query && query === shownQuery) return;
  shownQuery = undefined;
  $("pool").replaceChildren();
  $("more-pool").hidden = true;
  const advice = about.logs ? "Those that people make will be listed too." : "If the server is started with --log, those that people make are listed too.";
  $("pool-status").textContent = query ? "Looking for documents…" : `Add some searches that matter to you. ${advice}`;
  if (query) await showPool(query, isCurrent);
}

async function showSearches(reorder) {
  const [{ queries: logged }, marks] = await Promise.all([ask("GET", "queue"), storedMarks()]);
  const marked = Map.groupBy(marks, ({ query }) => query);
  const counts = new Map(logged.map((each) => [each.query, each]));
  const unmarkedFirst = pasted().sort((a, b) => marked.has(a) - marked.has(b));
  const every = new Set([...unmarkedFirst, ...counts.keys()]);
  order = [...new Set([...(reorder ? [] : order.filter((query) => every.has(query))), ...every])];
  const item = (query) => {
    const facts = [counts.has(query) && `searched ${counted(counts.get(query).searches, "time")}`, marked.has(query) && counted(marked.get(query).length, "mark")];
    const link = element("a", { href: addressOf({ view: "queue", q: query }) }, element("bdi", {}, query), element("span", { className: "quiet" }, facts.filter(Boolean).join(" · ")));
    return element("li", {}, link);
  };
  $("queue").replaceChildren(...order.map(item));
  $("forget-pasted").hidden = !unmarkedFirst.length;
  return order;
}

function highlight(query) {
  $("queue").querySelectorAll("a").forEach((link, place) => (link.ariaCurrent = order[place] === query ? "true" : null));
}

async function showPool(query, isCurrent) {
  const [{ hits }] = await Promise.all([ask("POST", "pool", { body: { query, k: POOL } }), loadFilters()]);
  if (!isCurrent()) return;
  const items = hits.map((hit) => {
    const item = hitItem(hit, { query, fields: fieldNames(), actions: [markButtons({ query, id: hit.id, start: startOf(hit) })] });
    setBadge(item, [hit.rank ? `now number ${hit.rank}` : "not shown now", SOURCES[hit.source]].filter(Boolean).join(" · "));
    return item;
  });
  shownQuery = query;
  $("pool").replaceChildren(...items);
  $("pool-status").textContent = hits.length ? `Which of these should ${quoted(query)} find?` : `There is nothing more to mark for ${quoted(query)}.`;
  items[0]?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

onSubmit($("paste"), () => {
  const added = $("pasted").value.split("\n").map(queryKey).filter(Boolean);
  localStorage.pastedSearches = JSON.stringify([...new Set([...pasted(), ...added])]);
  $("paste").reset();
  return go({ view: "queue", q: added[0] });
});
$("forget-pasted").onclick = reporting(() => {
  delete localStorage.pastedSearches;
  return go({ view: "queue" });
});
$("more-pool").onclick = reporting(() => go(currentPlace()));
events.addEventListener("marked", reporting(async () => {
  if ($("queue-view").hidden) {
    shownQuery = undefined;
    return;
  }
  $("more-pool").hidden = false;
  await showSearches(false);
  highlight(shownQuery);
}));
