// The keyboard. Letters act only while a result has the focus, so that a stray key stores no mark.

import { $ } from "./dom.js";

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const item = target.closest(".hit");
  const isSearching = !$("search-view").hidden;
  if (key === "/" && isSearching && !target.matches("input, select")) {
    $("query").focus();
    $("query").select();
  } else if (key === "ArrowDown" && (item || target === $("query"))) {
    (item ? item.nextElementSibling : $("hits").firstElementChild)?.focus();
  } else if (key === "ArrowUp" && item) {
    (item.previousElementSibling ?? (isSearching ? $("query") : item)).focus();
  } else if (item && !event.repeat && (/^[a-z]$/.test(key) || (key === "Enter" && target === item))) {
    item.querySelector(`[data-key="${key}"]`)?.click();
  } else {
    return;
  }
  event.preventDefault();
}

export function withKey(key, control) {
  control.dataset.key = key;
  return control;
}

addEventListener("keydown", onKey);
