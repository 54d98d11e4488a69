// What the page tells the server's log. The texts that lead up to a search share one id, so that
// the log keeps only the last of them.

import { request } from "./server.js";

let latest = {}; // {text, id, isFinished}

// The options that a search for this text needs to be logged.
export function loggingFor(text, typing) {
  const before = latest.text ?? "";
  // Someone who deletes a search that found nothing has not searched for its first letters.
  if (typing && text !== before && before.startsWith(text)) return {};
  const refines = before && !latest.isFinished && text.startsWith(before.slice(0, Math.ceil(before.length / 2)));
  const id = refines || text === before ? latest.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
  latest = { text, id, isFinished: !typing };
  return { log: true, query_id: id };
}

export function logClick(queryId, id) {
  latest = {};
  const body = { query_id: queryId, action_name: "click", event_attributes: { object: { object_id: id } } };
  return request("POST", "events", { body, keepalive: true });
}
