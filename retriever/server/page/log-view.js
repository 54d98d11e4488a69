// The log's reports: the commonest searches, those with no results, and those with no click.

import { addressOf, currentPlace, go } from "./address.js";
import { $, counted, element, number, reporting } from "./dom.js";
import { about, ask, request } from "./server.js";

const REPORTS = [
  { list: "commonest", count: "searches", title: "Commonest", advice: "What most people want." },
  { list: "no_hits", count: "without_hits", title: "No results", advice: "Open one to give it a document or a synonym." },
  { list: "no_click", count: "without_click", title: "No click", advice: "Marks may help these most.", view: "queue" },
];

export async function showLog(_, { isCurrent }) {
  const report = await ask("GET", "log/report");
  if (!isCurrent()) return;
  const { searches, with_click: withClick } = report;
  const lines = [
    searches ? `The log holds ${counted(searches, "search", "searches")}, of which ${number(withClick)} led to a click. Learn uses the clicks as well as your marks.` : "The log is empty.",
    about.logs ? "" : "This server logs nothing. Start it with --log to keep searches and clicks.",
  ];
  $("log-status").textContent = lines.join(" ");
  $("log-actions").hidden = !searches;
  $("reports").replaceChildren(...(searches ? REPORTS.map((each) => card(each, report[each.list])) : []));
}

function card({ count, title, advice, view }, rows) {
  const row = (counts) => {
    const link = element("a", { href: addressOf({ view, q: counts.query, tuning: 1 }), dir: "auto" }, counts.query);
    return element("tr", {}, element("th", { scope: "row" }, link), element("td", { className: "number" }, number(counts[count])));
  };
  const table = rows.length ? element("table", { ariaLabel: title }, ...rows.map(row)) : element("p", {}, "None");
  return element("div", { className: "card" }, element("h3", {}, title), element("p", { className: "quiet" }, advice), table);
}

$("erase").onclick = reporting(async () => {
  if (!confirm("Erase every logged search and click? This cannot be undone.")) return;
  await request("DELETE", "log");
  await go(currentPlace());
  $("log-title").focus();
});
