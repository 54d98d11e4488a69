// One document, with its headings, its code, and the words that were searched for.

import { addressOf, amend, canGoBack, currentPlace } from "./address.js";
import { $, button, element, highlighted, isWide, labelOf, offsetsIn, spelt, titleOf } from "./dom.js";
import { ask } from "./server.js";

const AT_ONCE = 200_000; // characters; the rest of a longer text is shown on request
const SHORT_LINE = 50; // A break after a shorter line was meant, and is not just wrapping.
const INLINE = /`([^`\n]+)`|\*\*([^*\n]+)\*\*|(?<![\w*])\*(\w[^*\n]*)(?<! )\*(?![\w*])|\n/g;
const LIST_ITEM = /^([^\S\n]*)(?:[-*+•]|(\d{1,9})[.)])[^\S\n]+/;
const TABLE_RULE = /^(?=.*\|)[\s|:-]*-[\s|:-]*$/;
const CELL = /(?:\\.|`[^`]*`|[^|])+/g;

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
function showText(found, start, end) {
  const offset = offsetsIn(found.text);
  const [from, to] = [offset(start), offset(end)];
  const spans = found.marks.map((span) => span.map(offset));
  const every = piecesOf(found, offset);
  const [least, most] = [(from || 0) - AT_ONCE / 2, (from || 0) + AT_ONCE];
  const near = every.filter((piece) => piece.end > least && piece.start < most);
  const nodes = near.map((piece) => {
    const node = render(found.text, piece, spans);
    node.classList.toggle("found", piece.start < to && piece.end > from);
    return node;
  });
  // The pieces that are left out at either end are added in place, so the reader does not move.
  const rest = (label, pieces) => {
    const control = button(label, () => {
      const added = document.createDocumentFragment();
      for (const piece of pieces) added.append(render(found.text, piece, spans));
      const first = Object.assign(added.firstChild, { tabIndex: -1 });
      control.replaceWith(added);
      first.focus();
    });
    return pieces.length ? [control] : [];
  };
  const [before, after] = [every.filter((piece) => piece.end <= least), every.filter((piece) => piece.start >= most)];
  $("document-text").replaceChildren(...rest("This is a long document. Show it from its start", before));
  for (const node of [...nodes, ...rest("The document goes on. Show the rest", after)]) $("document-text").append(node);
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
      if (!/^[=~*-]{3,}$/.test(paragraph[0])) pieces.push(...blocksOf(paragraph[0], done + paragraph.index));
    }
    if (next.label || next.isCode) pieces.push(next);
    done = next.end;
  }
  const repeatsTitle = (piece) => (piece.label ?? text.slice(piece.start, piece.end)) === title;
  return pieces.length && repeatsTitle(pieces[0]) ? pieces.slice(1) : pieces;
}

// Cuts lines that stand together into prose, lists and tables. The last two come with their lines.
function blocksOf(block, offset) {
  const lines = Array.from(block.matchAll(/.+/g), ({ 0: line, index }) => ({ line, start: offset + index, end: offset + index + line.length }));
  const blocks = [];
  lines.forEach((each, place) => {
    const last = blocks.at(-1);
    const isRow = each.line.includes("|") && (last?.kind === "table" || TABLE_RULE.test(lines[place + 1]?.line ?? "") || /^\s*\|.*\|\s*$/.test(each.line));
    const kind = isRow ? "table" : LIST_ITEM.test(each.line) || last?.kind === "list" ? "list" : "prose";
    if (last?.kind !== kind) blocks.push({ kind, start: each.start, lines: [] });
    blocks.at(-1).lines.push(each);
    blocks.at(-1).end = each.end;
  });
  return blocks;
}

function table(text, lines, spans) {
  const hasHead = TABLE_RULE.test(lines[1]?.line ?? "");
  const node = element("table", {});
  lines.forEach(({ line, start }, place) => {
    const cells = [...line.matchAll(CELL)].filter(({ 0: cell, index }) => cell.trim() || (index && index + cell.length < line.length));
    const filled = cells.map(({ 0: cell, index }) => prose(hasHead && !place ? "th" : "td", text, start + index, start + index + cell.length, spans));
    if (!TABLE_RULE.test(line)) node.append(element("tr", {}, ...filled));
  });
  return element("div", { className: "table", tabIndex: 0 }, node);
}

function list(text, lines, spans) {
  const items = [];
  for (const { line, start, end } of lines) {
    const [mark, indent, figure] = line.match(LIST_ITEM) ?? [];
    if (mark) items.push({ start: start + mark.length, depth: indent.length, figure });
    items.at(-1).end = end;
  }
  const open = []; // the lists that an item may join, the innermost last
  for (const { start, end, depth, figure } of items) {
    while (open.length > 1 && depth < open.at(-1).depth) open.pop();
    if (!open.length || depth > open.at(-1).depth + 1) {
      const node = figure ? element("ol", { start: figure }) : element("ul", {});
      open.at(-1)?.node.lastChild.append(node);
      open.push({ node, depth });
    }
    open.at(-1).node.append(prose("li", text, start, end, spans));
  }
  return open[0].node;
}

function render(text, { start, end, level, label, isCode, isName, kind, lines }, spans) {
  if (kind === "table") return table(text, lines, spans);
  if (kind === "list") return list(text, lines, spans);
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
  return prose("p", text, start, end, spans);
}

// Of Markdown's notation within a paragraph, only code and emphasis are shown as such.
function prose(name, text, start, end, spans) {
  const node = element(name, { dir: "auto" });
  let [done, lineStart] = [start, start];
  for (const match of text.slice(start, end).matchAll(INLINE)) {
    const at = start + match.index;
    node.append(...highlighted(text, spans, done, at));
    done = at + match[0].length;
    if (match[0] === "\n") {
      const isMeant = at - lineStart < SHORT_LINE || text[done] === ">";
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
