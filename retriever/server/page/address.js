// All that the page shows is named in its address, so Back, reloading and bookmarks work.
//
// A "place" is that address as an object: {view, q, like, where, sort, n, exactly, tuning, doc, at}.

import { reporting } from "./dom.js";

let show; // draws a place, and resolves to whether it is still the current one

export const currentPlace = () => placeIn(location.hash);

function placeIn(hash) {
  const { where, ...place } = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  return { ...place, where: parsedFilter(where) };
}

function parsedFilter(text) {
  try {
    const where = JSON.parse(text);
    return where && typeof where === "object" && !Array.isArray(where) ? where : {};
  } catch {
    return {};
  }
}

export function addressOf({ where = {}, ...place }) {
  const given = Object.entries(place).filter(([, value]) => value || value === 0);
  if (Object.keys(where).length) given.push(["where", JSON.stringify(where)]);
  return `#${new URLSearchParams(given)}`;
}

// Changes the address and draws nothing.
export function amend(place) {
  history.replaceState(history.state, "", addressOf(place));
}

export async function go(place, { replace = false, typing = false } = {}) {
  const address = addressOf(place);
  if (replace || address === addressOf(currentPlace())) {
    amend(place);
  } else {
    rememberPosition();
    history.pushState({ canGoBack: true }, "", address);
  }
  await show(currentPlace(), { typing });
}

export const canGoBack = () => Boolean(history.state?.canGoBack);

function rememberPosition() {
  const item = document.activeElement?.closest(".hit");
  const focused = item ? [...item.parentNode.children].indexOf(item) : undefined;
  history.replaceState({ ...history.state, top: scrollY, focused }, "");
}

// Draws the place in the address, and returns to where the reader was in it.
export async function restore() {
  const { top, focused } = history.state ?? {};
  if (!(await show(currentPlace(), { returning: true })) || top === undefined) return;
  document.querySelectorAll("section:not([hidden]) .hit")[focused]?.focus({ preventScroll: true });
  scrollTo(0, top);
}

export function followAddress(draw) {
  show = draw;
  history.scrollRestoration = "manual";
  addEventListener("popstate", reporting(restore));
  addEventListener("beforeunload", rememberPosition);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    reporting(go)(placeIn(link.hash));
  });
}
