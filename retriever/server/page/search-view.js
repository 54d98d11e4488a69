// The search: results as one types, their total, and what can be done with each.

import { addressOf, amend, currentPlace, go } from "./address.js";
import { $, button, counted, element, number, onSubmit, quoted, reporting, titleOf } from "./dom.js";
import { FACET_LIMIT, facetNames, fieldNames, loadFilters, showFilters } from "./filters.js";
import { hitItem, keyOf, setBadge, whyTable } from "./hit.js";
import { withKey } from "./keys.js";
import { markButtons, markOn, pin, startOf, storedMarks, unpin } from "./marking.js";
import { logClick, loggingFor } from "./search-log.js";
import { about, ask, asSearched, events, renewAbout } from "./server.js";

const PAGE = 10;
const MOST_HITS = 990;
const TYPING_PAUSE = 120; // milliseconds

let shown; // {place, hits, marks, names, queryId, commit}, or undefined if no results are shown
let pause;
let press; // while a result is being clicked, a promise of the click's end
let isTyping = false; // If so, the next text replaces this one in the history.

// The server

function fetchHits(place, options) {
  const [path, body] = place.like ? ["similar", { id: place.like, where: place.where }] : ["search", asSearched(place)];
  return ask("POST", path, { body: { ...body, ...options } });
}

async function fetchAll(place, { isLogged, typing }) {
  const { q, like } = place;
  const k = Math.min(Math.max(Math.floor(place.n) || PAGE, PAGE), MOST_HITS);
  if (like) {
    const [answer, model] = await Promise.all([fetchHits(place, { k }), ask("GET", "documents", { parameters: { id: like } })]);
    return { ...answer, k, likeTitle: titleOf(model) };
  }
  const logging = q && isLogged && about.logs && loggingFor(q, typing);
  const answer = await fetchHits(place, { k, facets: facetNames(), facet_limit: FACET_LIMIT, ...logging });
  // The texts whose marks and pins apply. New ones go to the last, which the page names.
  const names = [q, answer.corrected, answer.completed].filter(Boolean).map((name) => name.trim());
  const marks = about.search_only ? [] : await Promise.all(names.map((query) => storedMarks({ query, reworded: true })));
  return { ...answer, k, names, marks: marks.flat(), facets: answer.facets ?? {} };
}

// Showing

export async function showSearch(place, { typing, returning, arriving, isCurrent }) {
  clearTimeout(pause);
  if (!typing) $("query").value = place.q ?? "";
  if (!typing) $("suggestions").replaceChildren();
  $("views").firstElementChild.href = addressOf(place);
  const isUnchanged = shown && addressOf(shown.place) === addressOf(place) && shown.commit === about.commit;
  const opensLike = place.like && place.like !== shown?.place.like && !returning;
  if (!(arriving && isUnchanged)) await search(place, { typing, isCurrent, isLogged: !place.tuning && (!returning || !history.state) });
  if (!isCurrent()) return;
  if (!typing) isTyping = false;
  document.title = [place.like ? $("status").textContent : place.q, "hdilr"].filter(Boolean).join(" – ");
  if (opensLike) {
    scrollTo(0, 0);
    $("status").focus({ preventScroll: true });
  }
}

async function search(place, { typing, isCurrent, isLogged }) {
  $("hits").ariaBusy = "true";
  try {
    if (!typing) await renewAbout();
    await loadFilters();
    const answer = await fetchAll(place, { isLogged, typing });
    await press; // A result must not be replaced between the press and the click.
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
  const { hits, k, marks, corrected, suggested, facets, names = [] } = answer;
  const results = { place, hits, marks, names, queryId: answer.query_id, commit: about.commit };
  shown = succeeded ? results : undefined;
  $("hits").replaceChildren(...hits.map((hit) => itemFor(hit, results)));
  $("status").textContent = hits.length ? summary(place, answer) : answer.note ?? "There are no results.";
  offerMore(hits.length === k, hits.length);
  const linkTo = (q, exactly) => element("a", { href: addressOf({ ...place, n: undefined, q, exactly }) }, q);
  $("corrected").hidden = !corrected && !suggested;
  $("corrected").replaceChildren(
    ...(corrected ? ["Showing results for ", element("strong", {}, corrected), ". Search instead for ", linkTo(place.q, 1), ". "] : []),
    ...(suggested ? ["Did you mean ", linkTo(suggested), "?"] : []),
  );
  showFilters(place, facets);
  events.dispatchEvent(new CustomEvent("searched", { detail: { query: names.at(-1), isEmpty: !answer.total } }));
}

function offerMore(hasMore, count) {
  $("more").hidden = !hasMore || count >= MOST_HITS;
  $("too-deep").hidden = !hasMore || count < MOST_HITS;
  $("too-deep").textContent = `Only the first ${number(MOST_HITS)} can be listed. To see others, add a word or a filter, or sort another way.`;
}

function summary({ q, like }, { total, names, likeTitle }) {
  if (like) return `Documents like ${quoted(likeTitle)}`;
  const subject = q ? ` for ${quoted(names.at(-1))}` : "";
  if (!total) return `No document has these words. These are the nearest results${subject}`;
  return `${counted(total, q && !about.marks_passages ? "result" : "document")}${subject}`;
}

function itemFor(hit, results) {
  const { place: { where, sort }, marks, names, hits } = results;
  const query = names.at(-1);
  const mayTune = query && !about.search_only;
  const actions = [
    mayTune && markButtons({ query, id: hit.id, start: startOf(hit) }, markOn(hit, marks, query)),
    withKey("m", element("a", { href: addressOf({ like: hit.id, where }) }, "More like this")),
    mayTune && !sort && withKey("w", button("Why here?", ({ target }) => toggleWhy(hit, results, item, target), { className: "link", ariaExpanded: "false" })),
    ...(mayTune ? pinButtons(names, hit) : []),
  ];
  const fields = [sort?.replace(/^-/, ""), ...fieldNames()];
  const item = hitItem(hit, { query, fields, actions, onOpen: () => onOpen(hit, results).catch(() => {}) });
  if (hit.pinned && mayTune) setBadge(item, "pinned");
  if (hit !== hits[0] && hit === hits.find(({ related }) => related)) {
    item.prepend(element("p", { className: "related-from" }, "Related results, which lack some of the words"));
  }
  return item;
}

// Actions on a result

// A search that was not logged when it was made, as after a reload, is logged with its first click.
async function onOpen(hit, results) {
  if (!about.logs || !results.place.q || results.place.tuning) return;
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

function pinButtons(names, hit) {
  const forget = () => Promise.all(names.map((name) => unpin(name, hit.id)));
  const store = (hidden) => forget().then(() => pin(names.at(-1), hit.id, hidden));
  // The list moves after each of these, so the second click of a double click would hit another.
  const action = (label, change, news) =>
    button(label, async ({ detail }) => {
      if (detail > 1) return;
      await change();
      await searchAgain({ tuning: 1 });
      $("status").append(`. ${quoted(titleOf(hit))} ${news}`);
      $("hits").firstElementChild?.focus({ preventScroll: true });
    }, { className: "link" });
  if (hit.pinned) return [action("Unpin", forget, "is no longer pinned.")];
  return [
    action("Pin", () => store(false), "is pinned to the top."),
    action("Hide", () => store(true), "is hidden; Marks can bring it back."),
  ];
}

export async function searchAgain(changes) {
  if ($("search-view").hidden) return;
  if (changes) amend({ ...currentPlace(), ...changes });
  const address = location.hash;
  await search(currentPlace(), { isCurrent: () => location.hash === address });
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
  offerMore(more.length === PAGE, hits.length);
  $("hits").children[Math.min(offset, hits.length - 1)].focus();
  place.n = String(offset + PAGE);
  if (!$("search-view").hidden) amend(place);
}

// The box

function searchFor(text, typing) {
  const { where, sort } = currentPlace();
  const replace = isTyping;
  isTyping = typing || isTyping;
  // A space at the end says that the last word is whole.
  return go({ q: text.trimStart(), where, sort }, { replace, typing });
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
    if ($("search-view").hidden) return undefined; // A result was opened meanwhile.
    const text = $("query").value;
    const searching = searchFor(text, true);
    suggest(text).catch(() => {}); // The search reports whatever is wrong.
    return searching;
  }), TYPING_PAUSE);
};
onSubmit($("search"), () => searchFor($("query").value, false));
$("hits").onpointerdown = () => {
  press = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => setTimeout(resolve, 50), { once: true });
  });
};
$("more").onclick = reporting(showMore);
// Marks and pins may change in another view, and then these results must be fetched again.
events.addEventListener("marked", () => $("search-view").hidden && (shown = undefined));
events.addEventListener("stale", () => shown && (shown.commit = undefined));
addEventListener("popstate", () => (isTyping = false));
