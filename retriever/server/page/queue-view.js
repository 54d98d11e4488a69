// What to mark next: the logged and pasted searches, and for one of them, unmarked documents.

import { addressOf, amend, currentPlace, go } from "./address.js";
import { $, counted, element, onSubmit, quoted, reporting } from "./dom.js";
import { fieldNames, loadFilters } from "./filters.js";
import { hitItem, setBadge } from "./hit.js";
import { markButtons, startOf } from "./marking.js";
import { about, allWritten, ask, events, write } from "./server.js";

const POOL = 12;
const MOST_SEEN = 1000;
const SOURCES = { words: "by its words", meaning: "by related words", similar: "like a relevant one" };

let shownQuery; // whose documents are listed
let seen = []; // those that were listed for it, marked or not
let order = []; // of the searches; it stays put while one works through them

const queryKey = (text) => text.trim().toLowerCase().split(/\s+/).join(" ");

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
  seen = [];
  $("pool").replaceChildren();
  $("more-pool").hidden = true;
  const advice = about.logs ? "Those that people make will be listed too." : "If the server is started with --log, those that people make are listed too.";
  $("pool-status").textContent = query ? "Looking for documents…" : `Add some searches that matter to you. ${advice}`;
  if (query) await showPool(query, isCurrent);
}

async function showSearches(reorder) {
  await allWritten();
  const waiting = new Map((await ask("GET", "queue")).queries.map((each) => [each.query, each]));
  order = [...new Set([...(reorder ? [] : order.filter((query) => waiting.has(query))), ...waiting.keys()])];
  const item = (query) => {
    const { searches, marks } = waiting.get(query);
    const facts = [searches && `searched ${counted(searches, "time")}`, marks && counted(marks, "mark")];
    const link = element("a", { href: addressOf({ view: "queue", q: query }) }, element("bdi", {}, query), element("span", { className: "quiet" }, facts.filter(Boolean).join(" · ")));
    return element("li", {}, link);
  };
  $("queue").replaceChildren(...order.map(item));
  $("forget-pasted").hidden = ![...waiting.values()].some(({ added }) => added);
  return order;
}

function highlight(query) {
  $("queue").querySelectorAll("a").forEach((link, place) => (link.ariaCurrent = order[place] === query ? "true" : null));
}

async function showPool(query, isCurrent) {
  const [{ hits }] = await Promise.all([ask("POST", "pool", { body: { query, k: POOL, seen: seen.slice(-MOST_SEEN) } }), loadFilters()]);
  if (!isCurrent()) return;
  const items = hits.map((hit) => {
    const item = hitItem(hit, { query, fields: fieldNames(), actions: [markButtons({ query, id: hit.id, start: startOf(hit) })] });
    setBadge(item, [hit.rank ? `now number ${hit.rank}` : "not shown now", SOURCES[hit.source]].filter(Boolean).join(" · "));
    return item;
  });
  shownQuery = query;
  seen.push(...hits.map((hit) => ({ id: hit.id, start: startOf(hit) })));
  $("more-pool").hidden = hits.length < POOL;
  $("pool").replaceChildren(...items);
  $("pool-status").textContent = hits.length ? `Which of these should ${quoted(query)} find?` : `There is nothing more to mark for ${quoted(query)}.`;
  items[0]?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

onSubmit($("paste"), async () => {
  const added = $("pasted").value.split("\n").map(queryKey).filter(Boolean);
  await write("POST", "queue", { body: { queries: added } });
  $("paste").reset();
  return go({ view: "queue", q: added[0] });
});
$("forget-pasted").onclick = reporting(async () => {
  await write("DELETE", "queue");
  return go({ view: "queue" });
});
$("more-pool").onclick = reporting(() => {
  const query = shownQuery;
  return showPool(query, () => query === shownQuery);
});
events.addEventListener("marked", reporting(async () => {
  if ($("queue-view").hidden) {
    shownQuery = undefined;
    return;
  }
  await showSearches(false);
  highlight(shownQuery);
}));
