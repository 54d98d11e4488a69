// One document, with its headings, its code, and the words that were searched for.

import { addressOf, amend, canGoBack, currentPlace } from "./address.js";
import { $, button, element, highlighted, isWide, labelOf, offsetsIn, spelt, titleOf } from "./dom.js";
import { ask } from "./server.js";

const AT_ONCE = 200_000; // characters; the rest of a longer text is shown on request
const SHORT_LINE = 50; // A break after a shorter line was meant, and is not just wrapping.
const INLINE = /`([^`\n]+)`|\*\*([^*\n]+)\*\*|(?<![\w*])\*(\w[^*\n]*)(?<! )\*(?![\w*])|\n/g;
const LIST_ITEM = /^\s*([-*+•|>]|\d+[.)])\s/;

export async function showDocument({ doc, q, at }, { isCurrent }) {
  for (const id of ["document-title", "document-id", "document-text", "document-fields"]) $(id).replaceChildren();
  $("contents").hidden = true;
  $("document-back").href = addressOf({ q });
  const found = await ask("GET", "documents", { parameters: { id: doc, layout: true, query: q } });
  if (!isCurrent()) return;
  document.title = `${titleOf(found)} – hdilr`;
  $("document-title").textContent = titleOf(found);
  $("document-id").textContent = found.title ? found.id : "";
  $("document-fields").replaceChildren(...Object.entries(found.metadata).flatMap(field));
  const [start, end = start + 1] = at?.split("-").map(Number) ?? [];
  showContents(found);
  showText(found, start, end);
}

function field([name, value]) {
  if (value === null || value === "") return [];
  const text = spelt(value);
  const shown = /^https?:\/\/\S+$/.test(text) ? element("a", { href: text, rel: "noreferrer" }, text) : text;
  return [element("dt", {}, labelOf(name)), element("dd", { dir: "auto" }, shown)];
}

// Shows the text around the passage from `start` to `end`, which is set off and scrolled to.
function showText(found, start, end, width = AT_ONCE) {
  const offset = offsetsIn(found.text);
  const [from, to] = [offset(start), offset(end)];
  const spans = found.marks.map((span) => span.map(offset));
  const every = piecesOf(found, offset);
  const near = every.filter((piece) => piece.end > (from || 0) - width / 2 && piece.start < (from || 0) + width);
  const nodes = near.map((piece) => {
    const node = render(found.text, piece, spans);
    node.classList.toggle("found", piece.start < to && piece.end > from);
    return node;
  });
  const whole = button("This is a part of a long document. Show all of it", () => showText(found, start, end, Infinity));
  $("document-text").replaceChildren(...(near.length < every.length ? [whole] : []));
  for (const node of nodes) $("document-text").append(node);
  const target = $("document-text").querySelector(".found");
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (target !== nodes[0]) target.scrollIntoView();
}

// Cuts the text into headings, code blocks and paragraphs, each with its start and end.
function piecesOf({ text, title, headings, blocks, fields }, offset) {
  const lineEnd = (start) => (text.indexOf("\n", start) + 1 || text.length + 1) - 1;
  const special = [
    ...headings.map(({ start, level, text: label }) => ({ start: offset(start), end: lineEnd(offset(start)), level, label })),
    ...blocks.map(([start, end]) => ({ start: offset(start), end: offset(end), isCode: true })),
    ...fields.map(([name, start]) => ({ start: offset(start), end: offset(start), level: 2, label: labelOf(name), isName: true })),
  ].sort((a, b) => a.start - b.start);
  const pieces = [];
  let done = 0;
  for (const next of [...special, { start: text.length, end: text.length }]) {
    if (next.start < done) continue;
    for (const paragraph of text.slice(done, next.start).matchAll(/\S.*(?:\r?\n[^\S\n]*\S.*)*/g)) {
      const start = done + paragraph.index;
      if (!/^[=~-]{3,}$/.test(paragraph[0])) pieces.push({ start, end: start + paragraph[0].length });
    }
    if (next.label || next.isCode) pieces.push(next);
    done = next.end;
  }
  const repeatsTitle = (piece) => (piece.label ?? text.slice(piece.start, piece.end)) === title;
  return pieces.length && repeatsTitle(pieces[0]) ? pieces.slice(1) : pieces;
}

function render(text, { start, end, level, label, isCode, isName }, spans) {
  if (label) {
    const at = isName ? -1 : text.slice(start, end).indexOf(label);
    const words = at < 0 ? [label] : highlighted(text, spans, start + at, start + at + label.length);
    return element(level > 2 ? "h4" : "h3", { dir: "auto", ariaLevel: 3 }, ...words);
  }
  if (isCode) {
    const [, opening = "", code] = text.slice(start, end).match(/^(\s*(?:`{3,}|~{3,}).*\n)?([^]*)$/);
    const length = code.replace(/\s*(`{3,}|~{3,})?\s*$/, "").length;
    return element("pre", {}, ...highlighted(text, spans, start + opening.length, start + opening.length + length));
  }
  return paragraph(text, start, end, spans);
}

// Of Markdown's notation within a paragraph, only code and emphasis are shown as such.
function paragraph(text, start, end, spans) {
  const node = element("p", { dir: "auto" });
  let [done, lineStart] = [start, start];
  for (const match of text.slice(start, end).matchAll(INLINE)) {
    const at = start + match.index;
    node.append(...highlighted(text, spans, done, at));
    done = at + match[0].length;
    if (match[0] === "\n") {
      const isMeant = at - lineStart < SHORT_LINE || LIST_ITEM.test(text.slice(done, done + 20));
      node.append(isMeant ? element("br") : " ");
      lineStart = done;
    } else {
      const [tag, fence] = match[1] ? ["code", 1] : match[2] ? ["strong", 2] : ["em", 1];
      node.append(element(tag, {}, ...highlighted(text, spans, at + fence, done - fence)));
    }
  }
  node.append(...highlighted(text, spans, done, end));
  return node;
}

// Moving within the document adds nothing to the history, so Back still leads to the results.
function showContents(found) {
  const headings = found.headings.filter(({ level, text }) => level <= 3 && text !== found.title).slice(0, 300);
  const items = headings.map(({ start, level, text }) => {
    const place = { ...currentPlace(), at: start };
    const onclick = (event) => {
      event.preventDefault();
      amend(place);
      showText(found, start, start + 1);
    };
    return element("li", { className: level > 2 ? "lower" : "" }, element("a", { href: addressOf(place), onclick }, text));
  });
  $("contents").querySelector("ul").replaceChildren(...items);
  $("contents").hidden = items.length < 3;
  $("contents").open = isWide();
}

$("document-back").onclick = (event) => {
  if (!canGoBack()) return;
  event.preventDefault();
  history.back();
};
