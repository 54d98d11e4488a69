// The search: results as one types, their total, and what can be done with each.

import { addressOf, amend, currentPlace, go } from "./address.js";
import { $, button, counted, element, onSubmit, quoted, reporting, titleOf } from "./dom.js";
import { FACET_LIMIT, chosenFacets, facetNames, fieldNames, loadFilters, showFilters, without } from "./filters.js";
import { hitItem, keyOf, setBadge, whyTable } from "./hit.js";
import { withKey } from "./keys.js";
import { markButtons, markOn, pin, startOf, storedMarks, unpin } from "./marking.js";
import { logClick, loggingFor } from "./search-log.js";
import { about, ask, events, renewAbout } from "./server.js";

const PAGE = 10;
const MOST_HITS = 990;
const TYPING_PAUSE = 150; // milliseconds

let shown; // {place, hits, marks, queryId, commit}, or undefined if no results are shown
let pause;
let isTyping = false; // If so, the next text replaces this one in the history.

// The server

function question({ q = "", like, where, sort, exactly }) {
  if (like) return ["similar", { id: like, where }];
  return ["search", { query: q, where, sort, syntax: true, typos: !exactly, log: false }];
}

function fetchHits(place, options) {
  const [path, body] = question(place);
  return ask("POST", path, { body: { ...body, ...options } });
}

// A facet with a chosen value is counted without its own filter, so that others can be added to it.
async function fetchFacets(place, name) {
  const { facets } = await fetchHits({ ...place, where: without(place.where, name) }, { k: 1, facets: [name], facet_limit: FACET_LIMIT });
  return facets;
}

async function fetchAll(place, { isLogged, typing }) {
  const { q, like } = place;
  const k = Math.min(Math.max(Math.floor(place.n) || PAGE, PAGE), MOST_HITS);
  const counting = !like;
  const options = {
    k,
    ...(counting && { count: true, facets: facetNames(), facet_limit: FACET_LIMIT }),
    ...(q && isLogged && about.logs && loggingFor(q, typing)),
  };
  const [answer, marks, ...recounted] = await Promise.all([
    fetchHits(place, options),
    q && !about.search_only ? storedMarks({ query: q }) : [],
    ...(counting ? chosenFacets(place.where).map((name) => fetchFacets(place, name)) : []),
  ]);
  return { ...answer, k, marks, facets: counting ? Object.assign({}, answer.facets, ...recounted) : undefined };
}

// Showing

export async function showSearch(place, { typing, returning, arriving, isCurrent }) {
  clearTimeout(pause);
  if (!typing) $("query").value = place.q ?? "";
  if (!typing) $("suggestions").replaceChildren();
  document.title = place.q || place.like ? `${place.q || place.like} – hdilr` : "hdilr";
  $("views").firstElementChild.href = addressOf(place);
  const isUnchanged = shown && addressOf(shown.place) === addressOf(place) && shown.commit === about.commit;
  if (!(arriving && isUnchanged)) await search(place, { typing, isCurrent, isLogged: !returning || !history.state });
  if (!typing && isCurrent()) isTyping = false;
}

async function search(place, { typing, isCurrent, isLogged }) {
  $("hits").ariaBusy = "true";
  try {
    if (!typing) await renewAbout();
    await loadFilters();
    const answer = await fetchAll(place, { isLogged, typing });
    if (isCurrent()) showAnswer(place, answer);
  } catch (error) {
    // The results of an earlier search must not pass for this one's.
    if (isCurrent()) showAnswer(place, { hits: [], note: "There are no results, because the search failed." }, false);
    throw error;
  } finally {
    if (isCurrent()) $("hits").ariaBusy = "false";
  }
}

function showAnswer(place, answer, succeeded = true) {
  const { hits, k, marks, corrected, facets } = answer;
  const results = { place, hits, marks, queryId: answer.query_id, commit: about.commit, searched: corrected ?? place.q };
  shown = succeeded ? results : undefined;
  $("hits").replaceChildren(...hits.map((hit) => itemFor(hit, results)));
  $("status").textContent = hits.length ? summary(place, answer) : answer.note ?? "There are no results.";
  $("more").hidden = hits.length !== k || k >= MOST_HITS;
  $("corrected").hidden = !corrected;
  if (corrected) {
    const original = element("a", { href: addressOf({ ...place, exactly: 1 }) }, place.q);
    $("corrected").replaceChildren("Showing results for ", element("strong", {}, corrected), ". Search instead for ", original, ".");
  }
  showFilters(place, facets);
}

function summary({ q, like }, { hits, k, total, corrected }) {
  if (like) return `Documents like ${like}`;
  const subject = q ? ` for ${quoted(corrected ?? q)}` : "";
  if (total === undefined) return `${hits.length === k ? "The best results" : counted(hits.length, "result")}${subject}`;
  if (!total) return `No document has these words. These are the nearest results${subject}`;
  const documents = new Set(hits.map(({ id }) => id)).size;
  const noun = q && !about.marks_passages ? "result" : "document";
  return `${counted(total, noun)}${subject}${documents > total ? ", and others on related subjects" : ""}`;
}

function itemFor(hit, results) {
  const { place: { q: query, where, sort }, marks } = results;
  const mayTune = query && !about.search_only;
  const actions = [
    mayTune && markButtons({ query, id: hit.id, start: startOf(hit) }, markOn(hit, marks)),
    withKey("m", element("a", { href: addressOf({ like: hit.id, where }) }, "More like this")),
    mayTune && !sort && withKey("w", button("Why here?", ({ target }) => toggleWhy(hit, results, item, target), { className: "link", ariaExpanded: "false" })),
    ...(mayTune ? pinButtons(query, hit) : []),
  ];
  const fields = [sort?.replace(/^-/, ""), ...fieldNames()];
  const item = hitItem(hit, { query: results.searched, fields, actions, onOpen: () => onOpen(hit, results).catch(() => {}) });
  if (hit.pinned && mayTune) setBadge(item, "pinned");
  return item;
}

// Actions on a result

// A search that was not logged when it was made, as after a reload, is logged with its first click.
async function onOpen(hit, results) {
  if (!about.logs || !results.place.q) return;
  results.queryId ??= (await fetchHits(results.place, { k: results.hits.length, log: true })).query_id;
  await logClick(results.queryId, hit.id);
}

async function toggleWhy(hit, { place, hits }, item, control) {
  const opening = control.ariaExpanded !== "true";
  control.ariaExpanded = String(opening);
  item.querySelector(".why")?.remove();
  if (!opening) return;
  const answer = await fetchHits(place, { k: hits.indexOf(hit) + 1, explain: true });
  const explained = answer.hits.find((each) => keyOf(each) === keyOf(hit));
  if (!explained?.explanation) throw new Error("The results have changed since this search. Search again.");
  if (control.ariaExpanded === "true" && !item.querySelector(".why")) item.append(whyTable(explained));
}

function pinButtons(query, hit) {
  // The list moves after each of these, so the second click of a double click would hit another.
  const action = (label, change, news) =>
    button(label, async ({ detail }) => {
      if (detail > 1) return;
      await change();
      await searchAgain();
      $("status").append(`. ${quoted(titleOf(hit))} ${news}`);
      $("hits").firstElementChild?.focus({ preventScroll: true });
    }, { className: "link" });
  if (hit.pinned) return [action("Unpin", () => unpin(query, hit.id), "is no longer pinned.")];
  return [
    action("Pin", () => pin(query, hit.id, false), "is pinned to the top."),
    action("Hide", () => pin(query, hit.id, true), "is hidden; Marks can bring it back."),
  ];
}

async function searchAgain() {
  const address = location.hash;
  if (!$("search-view").hidden) await search(currentPlace(), { isCurrent: () => location.hash === address });
}

// After learning, each result that moved says from where.
export async function showMoves() {
  const before = shown;
  await searchAgain();
  if (!before?.place.q || shown?.place.q !== before.place.q || shown === before) return;
  const key = about.marks_passages ? keyOf : ({ id }) => id;
  const ranks = new Map(before.hits.map((hit, place) => [key(hit), place + 1]));
  shown.hits.forEach((hit, place) => {
    const [item, was] = [$("hits").children[place], ranks.get(key(hit))];
    if (!was) setBadge(item, "new", "good");
    else if (was > place + 1) setBadge(item, `↑ up from ${was}`, "good");
    else if (was < place + 1) setBadge(item, `↓ down from ${was}`);
  });
}

async function showMore() {
  const results = shown;
  const { place, hits, queryId } = results;
  const offset = hits.length;
  const paging = place.like ? { k: offset + PAGE } : { k: PAGE, offset, log: Boolean(queryId), query_id: queryId };
  const more = (await fetchHits(place, paging)).hits.slice(place.like ? offset : 0);
  if (shown !== results || hits.length !== offset) return;
  hits.push(...more);
  $("hits").append(...more.map((hit) => itemFor(hit, results)));
  $("more").hidden = more.length < PAGE || hits.length >= MOST_HITS;
  $("hits").children[Math.min(offset, hits.length - 1)].focus();
  place.n = String(offset + PAGE);
  if (!$("search-view").hidden) amend(place);
}

// The box

function searchFor(text, typing) {
  const { where, sort } = currentPlace();
  const replace = isTyping;
  isTyping = typing || isTyping;
  return go({ q: text.trim(), where, sort }, { replace, typing });
}

async function suggest(text) {
  const { suggestions } = text.trim() ? await ask("POST", "suggest", { body: { query: text, k: 5, where: currentPlace().where } }) : {};
  if (text !== $("query").value || !isTyping) return;
  const others = (suggestions ?? []).filter((each) => each.toLowerCase() !== text.trim().toLowerCase());
  const choose = (each) => {
    $("query").focus();
    return searchFor(each, false);
  };
  $("suggestions").replaceChildren(...others.map((each) => button(each, () => choose(each), { className: "chip" })));
}

$("query").oninput = () => {
  clearTimeout(pause);
  pause = setTimeout(reporting(() => {
    const text = $("query").value;
    const searching = searchFor(text, true);
    suggest(text).catch(() => {}); // The search reports whatever is wrong.
    return searching;
  }), TYPING_PAUSE);
};
onSubmit($("search"), () => searchFor($("query").value, false));
$("more").onclick = reporting(showMore);
// Marks and pins may change in another view, and then these results must be fetched again.
events.addEventListener("marked", () => $("search-view").hidden && (shown = undefined));
addEventListener("popstate", () => (isTyping = false));
