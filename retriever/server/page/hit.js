// One result, as the search and the list of what to mark both show it.

import { addressOf } from "./address.js";
import { capitalised, clipped, element, highlighted, labelOf, offsetsIn, spelt, titleOf } from "./dom.js";
import { withKey } from "./keys.js";

const MOST_FACTS = 4;
const PART_NAMES = { terms: "The words searched for", judged: "Marks", factors: "Related words" };

export const keyOf = (hit) => JSON.stringify([hit.id, hit.location?.start]);

// `fields` names the metadata to show first. `onOpen` is called when a link to the document is used.
export function hitItem(hit, { query, fields = [], onOpen, actions }) {
  const { location } = hit;
  const link = (text, at) => element("a", { href: addressOf({ doc: hit.id, q: query, at }), onclick: onOpen, onauxclick: onOpen }, ...[text].flat());
  const span = location && `${location.start}-${location.end}`;
  const heading = location?.heading !== hit.title && location?.heading;
  const title = link(highlighted(titleOf(hit), (hit.title_marks ?? []).map((mark) => mark.map(offsetsIn(hit.title)))), heading ? undefined : span);
  const section = heading && link(clipped(heading, 120), span);
  withKey("Enter", section || title);
  const offset = offsetsIn(hit.snippet);
  return element(
    "li",
    { className: "hit card", tabIndex: -1 },
    element("div", { className: "heading" }, element("h2", { dir: "auto" }, title, section && element("span", { className: "section" }, section)), element("span", { className: "badge" })),
    hit.snippet !== hit.title && element("p", { className: "snippet", dir: "auto" }, ...highlighted(hit.snippet, hit.marks.map((mark) => mark.map(offset)))),
    element("p", { className: "facts quiet" }, ...factsOf(hit, fields).map((fact) => element("bdi", {}, clipped(fact, 80)))),
    element("div", { className: "actions" }, ...actions),
  );
}

export function setBadge(item, text, className = "") {
  Object.assign(item.querySelector(".badge"), { textContent: text, className: `badge ${className}` });
}

function factsOf({ id, title, snippet, location, metadata }, fields) {
  const rank = ([name]) => fields.indexOf(name.toLowerCase()) + 1 || fields.length + 1;
  const shown = Object.entries(metadata)
    .filter(([, value]) => value !== null && value !== "" && spelt(value) !== snippet && !/^https?:/.test(spelt(value)))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MOST_FACTS);
  return [
    title && !/^\d+$/.test(id) && id,
    location && (location.page ? `page ${location.page}` : !location.heading && `line ${location.line}`),
    ...shown.map(([name, value]) => `${labelOf(name)}: ${spelt(value)}`),
  ].filter(Boolean);
}

// The parts of a result's score, largest first.
export function whyTable({ score, explanation }) {
  const figure = (value) => element("td", { className: "number" }, value.toFixed(2).replace("-", "−"));
  const parts = Object.entries(explanation).sort(([, a], [, b]) => b.score - a.score);
  const largest = Math.max(...parts.map(([, part]) => Math.abs(part.score))) || 1;
  const isSmall = (part) => Math.abs(part.score) < largest / 10;
  const row = (label, value, words = []) => {
    const bar = element("div", { className: value < 0 ? "against" : "" });
    bar.style.width = `${Math.min(100, (100 * Math.abs(value)) / largest)}%`;
    const carriers = words.length > 0 && element("span", { className: "quiet" }, `: ${words.slice(0, 6).join(", ")}`);
    return element("tr", {}, element("th", { scope: "row" }, label, carriers), figure(value), element("td", { className: "share" }, bar));
  };
  const rows = parts.filter(([, part]) => !isSmall(part)).map(([name, part]) => row(PART_NAMES[name] ?? capitalised(part.description || name), part.score, part.words));
  const rest = parts.reduce((sum, [, part]) => sum + (isSmall(part) ? part.score : 0), 0);
  if (Math.abs(rest) >= 0.005) rows.push(row("Smaller reasons together", rest));
  const total = element("tr", { className: "total" }, element("th", { scope: "row" }, "Score"), figure(score), element("td", { className: "share" }));
  return element("table", { className: "why", ariaLabel: "The parts of the score" }, ...rows, total);
}
