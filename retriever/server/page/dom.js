// Small tools for the page's elements. Whatever comes from the index enters as text, never as markup.

export const $ = (id) => document.getElementById(id);

// Children that are false, null or undefined are left out.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export function button(label, work, properties = {}) {
  return element("button", { type: "button", onclick: reporting(work), ...properties }, label);
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);
export const quoted = (text) => `“${clipped(text, 100)}”`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const titleOf = ({ title, id }) => clipped(title || id, 200);

export const labelOf = (field) => field.replaceAll("_", " ");

export function spelt(value) {
  const one = (each) => (typeof each === "object" ? JSON.stringify(each) : String(each).replace(/^(\d{4})\.0$/, "$1")); // as tables write a year
  return [value].flat().map(one).join(", ");
}

// Makes a handler whose failure is shown to the user.
export const reporting = (work) => async (...given) => {
  $("problem").textContent = "";
  try {
    await work(...given);
  } catch (error) {
    $("problem").textContent = error.message;
  }
};

export function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    reporting(work)();
  };
}

// The server counts code points, and JavaScript counts halves of some. This converts an offset.
export function offsetsIn(text) {
  const wide = Array.from(text.matchAll(/[\u{10000}-\u{10ffff}]/gu), (match, before) => match.index - before);
  return (offset) => {
    let [low, high] = [0, wide.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (wide[middle] < offset) low = middle + 1;
      else high = middle;
    }
    return offset + low;
  };
}

// The text from `start` to `end`, with the spans that lie in it highlighted.
export function highlighted(text, spans, start = 0, end = text.length) {
  const pieces = [];
  for (const [from, to] of spans) {
    if (from >= end) break;
    if (from < start || to > end) continue;
    pieces.push(text.slice(start, from), element("mark", {}, text.slice(from, to)));
    start = to;
  }
  return [...pieces, text.slice(start, end)];
}

export const isWide = () => matchMedia("(min-width: 50rem)").matches;
