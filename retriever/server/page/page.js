// Starts the page, and hands each address to the view that shows it.

import { amend, currentPlace, followAddress, restore } from "./address.js";
import "./answering.js";
import { showChanges } from "./changes-view.js";
import { showDocument } from "./document-view.js";
import { $, counted, number, onSubmit, reporting } from "./dom.js";
import "./keys.js";
import { showUnlearned } from "./learning.js";
import { showLog } from "./log-view.js";
import { showMarks } from "./marks-view.js";
import { showQueue } from "./queue-view.js";
import { searchAgain, showSearch } from "./search-view.js";
import { about, download, events, renewAbout, useToken } from "./server.js";

const TUNING_VIEWS = new Map(Object.entries({ queue: showQueue, marks: showMarks, changes: showChanges, log: showLog }));

let latest = 0;
let shownView;

function viewFor(place) {
  if (place.doc) return ["document", showDocument];
  if (!about.search_only && TUNING_VIEWS.has(place.view)) return [place.view, TUNING_VIEWS.get(place.view)];
  return ["search", showSearch];
}

function reveal(name) {
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== `${name}-view`;
  for (const link of $("views").children) link.ariaCurrent = link.dataset.view === name ? "page" : null;
  $("keys").hidden = name !== "search" && name !== "queue";
  $("syntax").hidden = name !== "search";
  shownView = name;
}

// A view must draw nothing once `isCurrent` is false, since a later address has overtaken it.
async function show(place, how) {
  const ticket = ++latest;
  const isCurrent = () => ticket === latest;
  const [name, showView] = viewFor(place);
  const arriving = name !== shownView;
  if (arriving) {
    reveal(name);
    scrollTo(0, 0);
    const heading = document.querySelector(`#${name}-title`);
    // On a phone, the box would bring up the keyboard over the results.
    (heading ?? (place.q ? undefined : $("query")))?.focus({ preventScroll: true });
    if (heading) document.title = `${heading.textContent} – hdilr`;
  }
  try {
    await showView(place, { ...how, arriving, isCurrent });
  } catch (error) {
    if (isCurrent()) throw error;
  }
  return isCurrent();
}

async function start() {
  await renewAbout();
  $("unlock").hidden = true;
  await restore();
  await showUnlearned();
}

events.addEventListener("about", () => {
  document.body.classList.toggle("may-tune", !about.search_only);
  $("sign-in").hidden = !about.search_only;
  $("query").placeholder = `Search ${counted(about.documents, "document")}`;
  $("mark-count").textContent = about.marks ? number(about.marks) : "";
});
events.addEventListener("locked", () => {
  reveal();
  document.body.classList.remove("may-tune");
  $("unlock").hidden = false;
  $("token").focus();
});
$("sign-in").onclick = () => {
  $("unlock").hidden = false;
  $("token").focus();
};
onSubmit($("unlock"), async () => {
  const before = sessionStorage.token;
  useToken($("token").value);
  events.dispatchEvent(new Event("stale"));
  await start().catch(async (error) => {
    // A wrong token must not cost a searcher the one that works.
    if (before && about.search_only) {
      sessionStorage.token = before;
      await start();
    }
    throw error;
  });
});
// Marks and pins may have changed in another tab, or on another machine.
const tabs = new BroadcastChannel("marks");
events.addEventListener("marked", () => tabs.postMessage(""));
tabs.onmessage = document.onvisibilitychange = reporting(async () => {
  if (document.hidden || about.search_only !== false || !$("unlock").hidden) return;
  events.dispatchEvent(new Event("stale"));
  await Promise.all([renewAbout(), showUnlearned()]);
  if (shownView === "marks") await show(currentPlace(), { returning: true });
  if (shownView === "search") await searchAgain();
});
for (const control of document.querySelectorAll("[data-download]")) {
  control.onclick = reporting(() => download(control.dataset.download, control.dataset.name));
}
followAddress(show);

reporting(() => {
  // A link for searchers may carry the search token, which then leaves the address.
  const { token, ...place } = currentPlace();
  if (token) {
    useToken(token);
    amend(place);
  }
  return start();
})();
