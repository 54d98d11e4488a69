// Every mark and pin in one list, where each can be changed or taken back.

import { addressOf } from "./address.js";
import { $, button, counted, element, titleOf } from "./dom.js";
import { markButtons, pin, storedMarks, unpin } from "./marking.js";
import { ask } from "./server.js";

const AT_ONCE = 50; // searches

let groups = [];

export async function showMarks(_, { isCurrent }) {
  const marks = await storedMarks({ titles: true });
  const { pins } = await ask("GET", "pins");
  if (!isCurrent()) return;
  groups = [...Map.groupBy([...pins, ...marks], ({ query }) => query.toLowerCase())].map(([query, entries]) => ({
    query,
    entries,
    words: [query, ...entries.flatMap(({ id, title }) => [id, title])].join("\n").toLowerCase(),
  }));
  $("marks-filter").hidden = !groups.length;
  showGroups(AT_ONCE);
}

function showGroups(most) {
  const sought = $("marks-filter").value.trim().toLowerCase();
  const found = groups.filter(({ words }) => words.includes(sought));
  $("marks-status").textContent = groups.length ? counted(found.length, "search", "searches") : "There are no marks yet. Search, and mark the results, or start from “To mark”.";
  $("marks").replaceChildren(...found.slice(0, most).map((group) => (group.node ??= groupCard(group))));
  if (found.length > most) $("marks").append(button("Show more", () => showGroups(2 * most)));
}

function groupCard({ query, entries }) {
  const heading = element("h3", { dir: "auto" }, element("a", { href: addressOf({ q: query, tuning: 1 }) }, query));
  return element("div", { className: "card" }, heading, element("ul", { className: "marked" }, ...entries.map(row)));
}

// A row stays in place when its mark is taken back, so that the mark can be given again.
function row(entry) {
  const { query, id, start, title, heading } = entry;
  const isPin = "hidden" in entry;
  const isGone = !isPin && title === undefined;
  const name = isGone ? `${id} (no longer in the index)` : element("a", { href: addressOf({ doc: id, q: query, at: start }) }, titleOf(entry));
  const passage = start !== undefined && element("span", { className: "quiet" }, heading ? ` › ${heading}` : ", one passage");
  const controls = isPin ? pinControl(entry) : markButtons({ query, id, start }, entry);
  return element("li", {}, element("bdi", {}, name, passage, title && element("span", { className: "quiet" }, ` · ${id}`)), controls);
}

function pinControl({ query, id, hidden }) {
  const label = hidden ? "Hidden" : "Pinned";
  const set = async (isOn) => {
    await (isOn ? pin(query, id, hidden) : unpin(query, id));
    state.ariaPressed = String(isOn);
    if (!isOn) state.focus();
    takeBack.disabled = !isOn;
  };
  const state = button(label, () => set(true), { className: hidden ? "bad" : "good", ariaPressed: "true" });
  const takeBack = button("Take back", () => set(false), { className: "link take-back" });
  return element("div", { className: "grades" }, state, takeBack);
}

$("marks-filter").oninput = () => showGroups(AT_ONCE);
