// Requests to the server, and what it last said about itself.

import { capitalised, element } from "./dom.js";

export const about = {}; // the answer to GET /about
export const events = new EventTarget(); // "about" when that is renewed, "locked" when a token is needed

const MOST_KEPT_ALIVE = 15_000; // characters; a browser refuses to keep a large request alive

let writes = Promise.resolve();

export async function request(method, path, { body, parameters, keepalive } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const given = Object.entries(parameters ?? {}).filter(([, value]) => value !== undefined && value !== null);
  const address = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  const response = await fetch(address, { method, headers, keepalive, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    events.dispatchEvent(new Event("locked"));
    throw new Error(sessionStorage.token ? "That is not the server’s token." : "");
  }
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ? `${capitalised(detail)}.` : `The server answered with error ${response.status}.`);
}

// The body of a search for a place. Its filter is a refinement, so a facet keeps its other values.
export const asSearched = ({ q = "", where, sort, exactly }) => ({ query: q, refine: where, sort, syntax: true, prefix: true, typos: !exactly, count: true, log: false });

export const ask = async (...call) => (await request(...call)).json();

// Writes are sent in the order of their clicks, and are completed even if the page is left.
export function write(method, path, options) {
  const sent = writes.then(() => request(method, path, { ...options, keepalive: JSON.stringify(options ?? {}).length < MOST_KEPT_ALIVE }));
  writes = sent.catch(() => {});
  return sent;
}

export const allWritten = () => writes;

export async function renewAbout() {
  Object.assign(about, await ask("GET", "about"));
  events.dispatchEvent(new Event("about"));
}

// A pasted token often brings a space or a line break with it.
export function useToken(text) {
  const token = text.replace(/[\s\u200b-\u200d]/g, "");
  if (/[^!-~]/.test(token)) throw new Error("That is not the server’s token.");
  sessionStorage.token = token;
}

export async function download(path, name) {
  const file = await (await request("GET", path)).blob();
  if (!file.size) throw new Error("There is nothing to download yet.");
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
