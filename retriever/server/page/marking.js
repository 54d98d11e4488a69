// The buttons that mark a document for a search, and those that pin or hide it.

import { $, button, element } from "./dom.js";
import { withKey } from "./keys.js";
import { about, allWritten, ask, events, renewAbout, write } from "./server.js";

export const GRADES = [
  { grade: 2, label: "Best", key: "b", className: "good" },
  { grade: 1, label: "Relevant", key: "r", className: "good" },
  { grade: 0, label: "Not relevant", key: "n", className: "bad" },
];

// A grade that a program gave may be higher than any button's.
export const gradeOf = ({ relevant, grade }) => Math.min(grade ?? Number(relevant), GRADES[0].grade);

// Where a result's own mark lies: on its passage in a split index, and otherwise on the document.
export const startOf = (hit) => (about.marks_passages ? hit.location?.start : undefined);

export async function storedMarks(parameters) {
  await allWritten();
  return (await ask("GET", "feedback", { parameters })).verdicts;
}

// A mark on a whole document also stands for each of its passages.
// One on the very search comes before one on a rewording.
export function markOn(hit, marks, query) {
  const isReworded = (mark) => mark.query !== query.trim().toLowerCase();
  const own = marks.filter(({ id }) => id === hit.id).sort((a, b) => isReworded(a) - isReworded(b));
  return own.find(({ start }) => start === startOf(hit)) ?? own.find(({ start }) => start === undefined || !about.marks_passages);
}

// Pressing a grade twice sets it twice, so a double click loses nothing. Taking back has its own
// button. A grade shows as pressed only once it is stored.
export function markButtons(target, stored) {
  let marked = stored; // It may be on a rewording of the search, and is changed there.
  const grades = GRADES.map(({ grade, label, key, className }) =>
    withKey(key, button(label, () => give(grade), { className })),
  );
  const takeBack = withKey("t", button("Take back", withdraw, { className: "link take-back" }));

  function showGrade(given) {
    grades.forEach((control, place) => (control.ariaPressed = String(GRADES[place].grade === given)));
    if (given === undefined && document.activeElement === takeBack) grades[0].focus();
    takeBack.disabled = given === undefined;
  }

  async function give(grade) {
    marked = { ...target, query: marked?.query ?? target.query };
    await write("POST", "feedback", { body: { ...marked, relevant: grade > 0, grade } });
    showGrade(grade);
    await changed();
  }

  async function withdraw() {
    await write("DELETE", "feedback", { parameters: { query: marked.query, id: target.id, start: marked.start } });
    showGrade(undefined);
    await changed();
  }

  showGrade(stored && gradeOf(stored));
  return element("div", { className: "grades", role: "group", ariaLabel: "Mark" }, ...grades, takeBack);
}

function changed() {
  $("learn").classList.add("primary");
  events.dispatchEvent(new Event("marked"));
  return renewAbout();
}

const announce = () => events.dispatchEvent(new Event("marked"));
export const pin = (query, id, hidden) => write("POST", "pins", { body: { query, id, hidden } }).then(announce);
export const unpin = (query, id) => write("DELETE", "pins", { parameters: { query, id } }).then(announce);
