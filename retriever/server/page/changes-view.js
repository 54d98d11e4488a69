// What the last learning changed: each search's first results, before and after, side by side.

import { addressOf } from "./address.js";
import { $, counted, element, quoted, titleOf } from "./dom.js";
import { GRADES, gradeOf } from "./marking.js";
import { about, ask } from "./server.js";

const MOST_NAMED = 3; // searches, in the summary
const MOST_OPEN = 5;

export function changeSummary({ comparison }) {
  if (!comparison) return "";
  const { changed, unchanged } = comparison;
  if (!changed.length) return unchanged ? `The first results stayed the same for the ${counted(unchanged, "search", "searches")} that ${unchanged > 1 ? "were" : "was"} compared.` : "";
  const names = changed.slice(0, MOST_NAMED).map(({ query }) => quoted(query));
  if (changed.length > MOST_NAMED) names.push(counted(changed.length - MOST_NAMED, "other search", "other searches"));
  return `The results changed for ${new Intl.ListFormat("en").format(names)}.`;
}

export function lessons({ uses_marks: usesMarks, outcomes, clicked_searches: clicked }) {
  if (!usesMarks) return ["This index was built with a method that does not use marks. To use them, run “hdilr learn --method auto” once."];
  const summaries = Object.values(outcomes).map(({ summary }) => summary);
  const clicks = clicked ? [`The log has ${counted(clicked, "search", "searches")} with a click, which Learn reads as well as the marks.`] : [];
  if (summaries.length || (clicked && !about.marks)) return [...summaries, ...clicks];
  return [about.marks ? "The ranking does not use your marks now. Press Learn to apply them." : "There are no marks to learn from yet. Search and mark some results, then press Learn.", ...clicks];
}

export async function showChanges(_, { isCurrent }) {
  const state = await ask("GET", "learn");
  if (!isCurrent()) return;
  const missing = state.can_undo && !state.comparison && "Before and after can be shown only for learning that was started here since the server last started.";
  const lines = [changeSummary(state), ...lessons(state), missing].filter(Boolean);
  $("lessons").replaceChildren(...lines.map((line) => element("p", {}, line)));
  $("undo").hidden = !state.can_undo;
  $("changes").replaceChildren(...(state.comparison?.changed ?? []).map(comparedSearch));
}

function comparedSearch({ query, marks, before, after }, position) {
  const summary = element("summary", {}, element("bdi", {}, query), element("span", { className: "quiet" }, marks ? counted(marks, "mark") : "no marks of its own"));
  const sides = element("div", { className: "sides" }, side("Before", before, after, query), side("After", after, before, query));
  return element("details", { className: "card", open: position < MOST_OPEN }, summary, sides);
}

function side(name, hits, others, query) {
  const items = hits.map((hit, place) => {
    const other = others.findIndex(({ id, start }) => id === hit.id && start === hit.start);
    const mark = hit.grade !== null && GRADES.find(({ grade }) => grade === gradeOf(hit));
    const move = name === "Before" ? other < 0 && "dropped out" : other < 0 ? "new" : other !== place && `${other > place ? "↑" : "↓"} from ${other + 1}`;
    const section = hit.start !== null && hit.heading && hit.heading !== hit.title ? ` › ${hit.heading}` : "";
    return element(
      "li",
      {},
      element("a", { href: addressOf({ doc: hit.id, q: query, at: hit.start }), dir: "auto" }, titleOf(hit), section),
      hit.title && [...hits, ...others].some(({ id, title }) => title === hit.title && id !== hit.id) && element("span", { className: "quiet" }, ` ${hit.id}`),
      mark && element("span", { className: `badge ${mark.className}` }, mark.label),
      move && element("span", { className: "badge" }, move),
    );
  });
  return element("div", {}, element("h3", {}, name), items.length ? element("ol", {}, ...items) : element("p", { className: "quiet" }, "No results"));
}
