// Learning, and going back. The server says whether it is learning, so a reload or another tab
// shows that too.

import { currentPlace, go } from "./address.js";
import { changeSummary, lessons } from "./changes-view.js";
import { $, button, counted, element, reporting } from "./dom.js";
import { showMoves } from "./search-view.js";
import { about, allWritten, ask, events, renewAbout, request } from "./server.js";

const POLL = 1000; // milliseconds

let isBusy = false;

function say(...lines) {
  $("learned").replaceChildren(...lines.filter(Boolean).map((line) => element("p", {}, ...[line].flat())));
}

const dismiss = () => button("Dismiss", () => say(), { className: "link" });

// Runs `work`, which changes the ranking, and then shows what is on the page anew.
async function changing(message, work, conclude) {
  if (isBusy) return;
  isBusy = true;
  $("learn").ariaDisabled = $("undo").ariaDisabled = "true";
  say(message, "You can go on searching meanwhile.");
  try {
    await work();
    const state = await ask("GET", "learn");
    if (state.failure) throw new Error(`Learning failed: ${state.failure}.`);
    await renewAbout();
    await ($("changes-view").hidden ? showMoves() : go(currentPlace()));
    await showUnlearned();
    conclude(state);
  } catch (error) {
    say();
    throw error;
  } finally {
    isBusy = false;
    $("learn").ariaDisabled = $("undo").ariaDisabled = "false";
  }
}

function sayWhatChanged(state) {
  if (!$("changes-view").hidden) return say(["Learning has finished. ", dismiss()]);
  const link = element("a", { href: "#view=changes", onclick: () => say() }, "See before and after");
  return say(`Learning has finished. ${changeSummary(state)}`, ...lessons(state), [link, " · ", dismiss()]);
}

export async function showUnlearned() {
  if (about.search_only) return;
  const { unlearned_marks: count, uses_marks: usesMarks } = await ask("GET", "learn");
  $("unlearned").textContent = count && usesMarks ? `${counted(count, "mark")} not learned yet` : "";
  if (count && usesMarks) $("learn").classList.add("primary");
}

// Each of these routes learns, and answers once the new ranking is in use.
export function learnBy(path, body) {
  const learn = async () => {
    await allWritten();
    $("learn").classList.remove("primary");
    await request("POST", path, { body });
  };
  return changing("Learning…", learn, sayWhatChanged);
}

async function waitForServer() {
  while (about.learning) {
    await new Promise((resolve) => setTimeout(resolve, POLL));
    await renewAbout();
  }
}

function sayUndone() {
  say("The ranking from before the last learning is back.", ["Your marks are all kept, and the next Learn uses them again. ", dismiss()]);
}

$("learn").onclick = reporting(() => learnBy("learn"));
$("undo").onclick = reporting(() => changing("Going back…", () => request("POST", "learn/undo"), sayUndone));
events.addEventListener("marked", reporting(showUnlearned));
events.addEventListener("about", () => {
  if (about.learning && !isBusy) reporting(changing)("Learning…", waitForServer, sayWhatChanged);
});
