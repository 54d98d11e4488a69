// Facets, ranges and sorting. The controls only ever show the address's filter, and never hold
// one of their own, so what is shown is what is applied.

import { currentPlace, go } from "./address.js";
import { $, button, clipped, element, isWide, labelOf, number, reporting, spelt } from "./dom.js";
import { about, ask, asSearched } from "./server.js";

const FIRST_FILTERS = 5;
const FIRST_VALUES = 6; // of one facet
const MOST_FACETS = 10;
const MOST_ORDERS = 6; // fields in the menu
export const FACET_LIMIT = 30;
const OPERATORS = new Map(Object.entries({ ">=": "from", "<=": "to", ">": "over", "<": "under", "!=": "not" }));

let filters = [];
let loadedCommit;

const isRange = (test) => test !== null && typeof test === "object" && !Array.isArray(test);
const valuesOf = (test) => (test === undefined || isRange(test) ? [] : [test].flat().map(String));
const same = (a, b) => a.toLowerCase() === b.toLowerCase(); // of fields' names; values keep their case
const isCode = ({ name }) => /(^|[\W_])(id|isbn\d*|sku|ean|upc|gtin|barcode|zip|phone)$/i.test(name);
const testOn = (where, name) => Object.entries(where).find(([field]) => same(field, name))?.[1];

const without = (where, name) => Object.fromEntries(Object.entries(where).filter(([field]) => !same(field, name)));
export const fieldNames = () => filters.map(({ name }) => name);
export const facetNames = () => filters.filter(({ isFacet }) => isFacet).slice(0, MOST_FACETS).map(({ name }) => name);

function apply(name, test, how) {
  const place = currentPlace();
  const where = without(place.where, name);
  return go({ ...place, n: undefined, where: Object.keys(test).length ? { ...where, [name]: test } : where }, how);
}

function toggle(name, value, isOn) {
  const others = valuesOf(testOn(currentPlace().where, name)).filter((each) => each !== value);
  return apply(name, isOn ? [...others, value] : others);
}

function facet({ name, values: commonest, complete }) {
  const list = element("div", {});
  const node = element("fieldset", {}, element("legend", {}, labelOf(name)), list);
  let showsAll = false;
  let searched; // the test and the counts of the search that is shown
  const typed = element("input", { type: "search", ariaLabel: `Find a value of ${labelOf(name)}`, placeholder: "find a value", maxLength: 200 });
  if (!complete || Object.keys(commonest).length > FIRST_VALUES) list.before(typed);
  typed.oninput = reporting(async () => {
    const [sought, place] = [typed.value, currentPlace()];
    const body = { ...asSearched(place), k: 1, facets: [name], facet_limit: FACET_LIMIT, facet_query: sought };
    const counts = sought.trim() ? (await ask("POST", "search", { body })).facets[name] : searched[1];
    if (sought === typed.value) draw(searched[0], counts);
  });

  function show(...given) {
    searched = given;
    typed.value = "";
    draw(...given);
  }

  // Without `counts`, it offers the whole collection's commonest values.
  function draw(test, counts) {
    const chosen = valuesOf(test);
    const isChosen = (value) => chosen.includes(value);
    const found = Object.entries(counts ?? commonest).sort((a, b) => b[1] - a[1]);
    const absent = typed.value ? [] : chosen.filter((value) => !found.some(([each]) => each === value)).map((value) => [value]);
    const listed = [...found.filter(([value], place) => showsAll || place < FIRST_VALUES || isChosen(value)), ...absent];
    const rows = listed.map(([value, count]) => {
      const box = element("input", { type: "checkbox", value, checked: isChosen(value) });
      box.onchange = reporting(() => toggle(name, value, box.checked));
      const shownCount = counts && (count ?? (found.length < FACET_LIMIT ? 0 : undefined));
      return element("label", {}, box, element("bdi", {}, clipped(value, 60)), shownCount >= 0 && element("span", { className: "quiet" }, number(shownCount)));
    });
    const showAll = () => {
      showsAll = true;
      draw(test, counts);
      list.querySelectorAll("input")[FIRST_VALUES]?.focus();
    };
    const focused = list.contains(document.activeElement) && document.activeElement.value;
    list.replaceChildren(...rows);
    if (found.length + absent.length > rows.length) list.append(button("Show more", showAll, { className: "link", ariaLabel: `Show more values of ${labelOf(name)}` }));
    [...list.querySelectorAll("input")].find(({ value }) => value === focused)?.focus({ preventScroll: true });
    if (typed.value && !rows.length) list.append(element("p", { className: "quiet" }, "No result has such a value."));
    node.hidden = !list.children.length;
  }

  return { name, node, show, isFacet: true };
}

function range({ name, kind }) {
  const ends = [">=", "<="].map((operator) => {
    const word = OPERATORS.get(operator);
    const input = element("input", { type: kind, step: "any", placeholder: word, ariaLabel: `${labelOf(name)} ${word}` });
    // A date changes with each digit of its year. One visit to the box makes one step of the history.
    let replace = false;
    input.onblur = () => (replace = false);
    input.onchange = reporting(() => {
      const how = { replace };
      replace = true;
      const test = testOn(currentPlace().where, name);
      const others = Object.entries(isRange(test) ? test : {}).filter(([each]) => each !== operator);
      return apply(name, Object.fromEntries(input.value ? [...others, [operator, input.value]] : others), how);
    });
    return { operator, input };
  });

  function show(test) {
    for (const { operator, input } of ends) {
      // Writing even the same value would interrupt someone who is typing a date.
      const value = String((isRange(test) ? test[operator] : undefined) ?? "");
      if (input.dataset.applied !== value && input.value !== value) input.value = value;
      input.dataset.applied = value;
    }
  }

  const node = element("fieldset", {}, element("legend", {}, labelOf(name)), element("div", { className: `range of-${kind}s` }, ...ends.map(({ input }) => input)));
  return { name, kind, node, show };
}

// Builds the controls, and builds them again once the index has changed.
export async function loadFilters() {
  const { commit } = about;
  if (loadedCommit === commit) return;
  const { fields } = await ask("GET", "fields");
  if (loadedCommit === commit) return;
  if (loadedCommit === undefined) $("filters").open = isWide();
  loadedCommit = commit;
  const largestGroup = ({ values }) => Math.max(...Object.values(values));
  const groups = (field) => field.complete || largestGroup(field) > Math.max(1, about.documents / 1000);
  const isLink = ({ values }) => Object.keys(values).some((value) => /^https?:/.test(value));
  // What groups documents comes first. Text that differs in nearly all of them makes no filter.
  const rank = (field) => (isCode(field) ? 2 : field.kind === "text" ? 0 : 1);
  const useful = fields.filter((field) => field.kind !== "text" || (!isLink(field) && groups(field)));
  filters = useful.sort((a, b) => rank(a) - rank(b) || largestGroup(b) - largestGroup(a)).map((field) => (field.kind === "text" ? facet(field) : range(field)));
  const nodes = filters.map(({ node }) => node);
  $("first-filters").replaceChildren(...nodes.slice(0, FIRST_FILTERS));
  $("more-filters").lastElementChild.replaceChildren(...nodes.slice(FIRST_FILTERS));
  $("more-filters").hidden = nodes.length <= FIRST_FILTERS;
  $("filters").hidden = !nodes.length;
}

// `counts` are the facets of the search that is shown, if it has any.
export function showFilters({ where, sort = "", q, like }, counts) {
  for (const { name, node, show } of filters) {
    const test = testOn(where, name);
    show(test, counts && testOn(counts, name));
    if (test !== undefined && $("more-filters").contains(node)) $("more-filters").open = true;
  }
  $("applied").replaceChildren(...Object.entries(where).flatMap(chips));
  const orders = [["", q ? "best match" : "order added"], ["title", "title, A to Z"], ...sortable().flatMap(ordersBy)];
  if (!orders.some(([value]) => value === sort)) orders.push([sort, sort]);
  $("sort").replaceChildren(...orders.map(([value, label]) => new Option(label, value)));
  $("sort").value = sort;
  $("sorting").hidden = Boolean(like);
}

// What is boosted matters to the collection, and a code's order means nothing.
function sortable() {
  const isBoosted = ({ name }) => about.boosts.includes(name);
  const isUsual = ({ name, kind }) => kind === "date" || /price|cost|year|date|rating$|score$|sold|sales/i.test(name);
  const rank = (field) => (isBoosted(field) ? 0 : isUsual(field) ? 1 : 2);
  return filters.filter((field) => field.kind && !isCode(field)).sort((a, b) => rank(a) - rank(b)).slice(0, MOST_ORDERS);
}

function ordersBy({ name, kind }) {
  const [last, first] = kind === "date" ? ["newest", "oldest"] : ["highest", "lowest"];
  return [[`-${name}`, `${labelOf(name)}, ${last} first`], [name, `${labelOf(name)}, ${first} first`]];
}

// Every applied test has a chip, even one on a field or a value that no document has any more.
function chips([name, test]) {
  const chip = (text, remove) => {
    const label = `${labelOf(name)}: ${clipped(text, 60)}`;
    const work = () => {
      $("query").focus({ preventScroll: true });
      return remove();
    };
    return button(label, work, { className: "chip", ariaLabel: `Remove the filter ${label}` });
  };
  const values = valuesOf(test);
  if (values.length) return values.map((value) => chip(value, () => toggle(name, value, false)));
  const bounds = Object.entries(test ?? {}).map(([operator, value]) => `${OPERATORS.get(operator) ?? operator} ${spelt(value)}`);
  return [chip(bounds.join(" ") || "nothing", () => apply(name, []))];
}

$("sort").onchange = reporting(() => go({ ...currentPlace(), n: undefined, sort: $("sort").value }));
