// Whatever comes from the index enters the page as text, never as markup.

const PAGE = 10;
const MOST_HITS = 1000;
const MOST_FILTERS = 6;
const LEARNERS = ["auto", "hdilr", "hdlr"];
const PARTS = { terms: "Query words", judged: "Feedback", factors: "Related words" };
const KEYS = { r: "relevant", n: "irrelevant", m: "similar", w: "why", Enter: "read" };

const $ = (id) => document.getElementById(id);

let shown = { view: {}, hits: [], verdicts: new Map() };
let filters = [];
let method;
let latest = 0; // an answer to any earlier search is dropped
let writes = Promise.resolve(); // verdicts are sent in the order of their clicks

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);
const titleOf = (hit) => clipped(hit.title || hit.id, 200);
const keyOf = (hit) => JSON.stringify([hit.id, hit.location?.start]);

// The server

async function request(verb, path, { body, parameters } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const address = parameters ? `${path}?${new URLSearchParams(parameters)}` : path;
  const response = await fetch(address, { method: verb, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    setLocked(true);
    throw new Error(sessionStorage.token ? "That is not the server’s token." : "");
  }
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ? `${detail[0].toUpperCase()}${detail.slice(1)}.` : `Error ${response.status}.`);
}

const ask = async (...call) => (await request(...call)).json();

// Makes a handler whose failure is shown to the user.
const reporting = (work) => async (...given) => {
  $("problem").textContent = "";
  try {
    await work(...given);
  } catch (error) {
    $("problem").textContent = error.message;
    if (error.message) $("problem").scrollIntoView({ block: "nearest" });
  }
};

function setLocked(locked) {
  $("unlock").hidden = !locked;
  $("search").hidden = $("learn").hidden = locked;
  $(locked ? "token" : "query").focus();
}

async function showHealth() {
  const health = await ask("GET", "health");
  method = health.method;
  $("size").textContent = counted(health.documents, "document");
  $("verdicts").textContent = counted(health.verdicts, "verdict");
}

// Filters. Each reads and writes its own part of `where`.

// Writing even the same value would interrupt someone who is typing a date.
function fill(control, value = "") {
  if (control.value !== value) control.value = value;
}

function valueFilter({ name, values, complete }, number) {
  const names = Object.keys(values).sort(new Intl.Collator("en", { numeric: true }).compare);
  const options = names.map((value) => new Option(`${clipped(value, 60)} (${values[value]})`, value));
  const control = complete ? element("select", {}, new Option("any", ""), ...options) : element("input", { placeholder: "any" });
  const label = element("label", { className: "filter" }, element("span", {}, name), control);
  control.ariaLabel = name;
  if (!complete) {
    label.append(element("datalist", { id: `values-${number}` }, ...options));
    control.setAttribute("list", `values-${number}`);
  }
  return { name, node: label, get: () => control.value || undefined, set: (value) => fill(control, value) };
}

function rangeFilter({ name, kind }) {
  const end = (word) => element("input", { type: kind, step: "any", placeholder: word, ariaLabel: `${name} ${word}` });
  const ends = Object.entries({ ">=": end("from"), "<=": end("to") });
  return {
    name,
    node: element("div", { className: "filter" }, element("span", {}, name), ends[0][1], "–", ends[1][1]),
    get() {
      const given = ends.filter(([, input]) => input.value).map(([operator, input]) => [operator, input.value]);
      return given.length ? Object.fromEntries(given) : undefined;
    },
    set: (range) => ends.forEach(([operator, input]) => fill(input, range?.[operator])),
  };
}

async function showFilters() {
  const { fields } = await ask("GET", "fields");
  // Text that differs in every document, such as a URL, makes no filter.
  const useful = fields.filter((f) => f.complete || f.kind !== "text" || Math.max(...Object.values(f.values)) > 1);
  filters = useful
    .sort((a, b) => b.complete - a.complete)
    .map((field, number) => (field.kind === "text" ? valueFilter(field, number) : rangeFilter(field)));
  const nodes = filters.map((filter) => filter.node);
  const rest = nodes.slice(MOST_FILTERS);
  const reveal = element("button", { type: "button", className: "link" }, counted(rest.length, "more filter"));
  reveal.onclick = () => {
    reveal.replaceWith(...rest);
    rest[0].querySelector("input, select").focus();
  };
  $("filters").replaceChildren(...nodes.slice(0, MOST_FILTERS), ...(rest.length ? [reveal] : []));
}

const chosenWhere = () => Object.fromEntries(filters.map((f) => [f.name, f.get()]).filter(([, test]) => test));

// A view is {query} or {like}, with `where` and `k`. It lives in the address, so Back works.

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const where = new Map(Object.entries(JSON.parse(given.get("where")) ?? {}));
  for (const filter of filters) filter.set(where.get(filter.name));
  $("query").value = given.get("q") ?? "";
  return { query: $("query").value.trim(), like: given.get("like"), where: chosenWhere(), k: PAGE };
}

async function go({ query, like }) {
  const where = chosenWhere();
  const parameters = new URLSearchParams(like ? { like } : { q: query });
  if (Object.keys(where).length) parameters.set("where", JSON.stringify(where));
  if (location.hash !== `#${parameters}`) history.pushState(null, "", `#${parameters}`);
  await showAddress();
}

async function showAddress() {
  $("learned").replaceChildren();
  await show(viewInAddress());
}

async function answerTo({ query, like, where, k }) {
  const options = { k, where, explain: true };
  if (like) return ask("POST", "similar", { body: { id: like, ...options } });
  if (!query) return { hits: [], note: "Search, mark hits as relevant or not, then learn from your feedback." };
  await writes;
  const [answer, { verdicts }] = await Promise.all([
    ask("POST", "search", { body: { query, ...options } }),
    ask("GET", "feedback", { parameters: { query } }),
  ]);
  return { ...answer, verdicts };
}

// Returns whether the view was shown, and not overtaken by a later one.
async function show(view) {
  const ticket = ++latest;
  $("hits").ariaBusy = "true";
  try {
    const { hits, note, verdicts = [] } = await answerTo(view);
    if (ticket !== latest) return false;
    shown = { view, hits, verdicts: new Map(verdicts.map(({ id, relevant }) => [id, relevant])) };
    $("hits").replaceChildren(...hits.map(hitItem));
    showVerdicts();
    const full = hits.length === view.k;
    const subject = view.like ? `like ${view.like}` : `for “${clipped(view.query, 100)}”`;
    $("status").textContent = note ?? `${full ? "The best " : ""}${counted(hits.length, "hit")} ${subject}`;
    $("more").hidden = !full || view.k >= MOST_HITS;
    document.title = view.like || view.query ? `${view.like || view.query} – hdilr` : "hdilr";
    return true;
  } finally {
    if (ticket === latest) $("hits").ariaBusy = "false";
  }
}

// Hits

// `spans` count code points, which JavaScript's strings do not.
function marked(text, spans) {
  const points = Array.from(text);
  const pieces = [];
  let done = 0;
  for (const [start, end] of spans) {
    pieces.push(points.slice(done, start).join(""), element("mark", {}, points.slice(start, end).join("")));
    done = end;
  }
  return [...pieces, points.slice(done).join("")];
}

function factsOf({ id, title, location, metadata }) {
  const spelt = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
  const fields = Object.entries(metadata).filter(([, value]) => value !== null).slice(0, 4);
  return [
    title && id,
    location?.heading !== title && location?.heading,
    location && (location.page ? `page ${location.page}` : `line ${location.line}`),
    ...fields.map(([name, value]) => `${name}: ${[value].flat().map(spelt).join(", ")}`),
  ].filter(Boolean);
}

function whyRows({ score, explanation }) {
  const figure = (value) => element("td", { className: "number" }, value.toFixed(2).replace("-", "−"));
  const parts = Object.entries(explanation).filter(([name, part]) => part.score || name === "terms");
  const whole = parts.reduce((sum, [, part]) => sum + Math.abs(part.score), 0) || 1;
  const rows = parts.map(([name, part]) => {
    const bar = element("div", { className: part.score < 0 ? "against" : "" });
    bar.style.width = `${(100 * Math.abs(part.score)) / whole}%`;
    const stems = element("td", { className: "quiet" }, part.words.slice(0, 6).join(", ") || (name in PARTS ? "none" : part.description));
    return element("tr", {}, element("th", { scope: "row" }, PARTS[name] ?? name[0].toUpperCase() + name.slice(1)), figure(part.score), element("td", { className: "share" }, bar), stems);
  });
  return [...rows, element("tr", { className: "total" }, element("th", { scope: "row" }, "Score"), figure(score), element("td", { colSpan: 2 }))];
}

function hitItem(hit) {
  const item = $("hit").content.firstElementChild.cloneNode(true);
  item.querySelector("h2 button").textContent = titleOf(hit);
  item.querySelector(".facts").append(...factsOf(hit).map((fact) => element("bdi", {}, clipped(fact, 80))));
  item.querySelector(".snippet").append(...marked(hit.snippet, hit.marks));
  item.querySelector(".why").append(...whyRows(hit));
  item.onclick = reporting(({ target }) => ACTIONS[target.dataset.action]?.(hit, item, target));
  return item;
}

function showVerdicts() {
  shown.hits.forEach((hit, place) => {
    for (const button of $("hits").children[place].querySelectorAll("[aria-pressed]")) {
      button.hidden = Boolean(shown.view.like); // a verdict is about a query
      button.ariaPressed = String(shown.verdicts.get(hit.id) === (button.dataset.action === "relevant"));
    }
  });
}

// A button shows as pressed only once its verdict is stored. Pressing it again takes that back.
function judge({ id }, relevant) {
  const { view: { query }, verdicts } = shown;
  const write = writes.then(async () => {
    if (verdicts.get(id) === relevant) {
      await request("DELETE", "feedback", { parameters: { query, id } });
      verdicts.delete(id);
    } else {
      await request("POST", "feedback", { body: { query, id, relevant } });
      verdicts.set(id, relevant);
    }
    showVerdicts();
    $("learn").classList.add("primary");
    await showHealth();
  });
  writes = write.catch(() => {});
  return write;
}

const ACTIONS = {
  relevant: (hit) => judge(hit, true),
  irrelevant: (hit) => judge(hit, false),
  async similar(hit) {
    await go({ like: hit.id });
    $("hits").firstElementChild?.focus({ preventScroll: true });
    scrollTo(0, 0);
  },
  why(hit, item, button) {
    const table = item.querySelector(".why");
    table.hidden = !table.hidden;
    button.ariaExpanded = String(!table.hidden);
  },
  async read(hit) {
    const { text } = await ask("GET", "documents", { parameters: { id: hit.id } });
    $("reader-title").textContent = titleOf(hit);
    $("reader-text").replaceChildren(...(hit.location ? marked(text, [[hit.location.start, hit.location.end]]) : [text]));
    $("reader").showModal();
    $("reader").scrollTop = 0;
    $("reader-text").querySelector("mark")?.scrollIntoView();
  },
};

// Learning

// Badges each hit that moved, and says what became of the list.
function showMoves(before) {
  const ranks = new Map(before.map((hit, place) => [keyOf(hit), place + 1]));
  const moves = { rose: 0, fell: 0, "left the list": 0 };
  shown.hits.forEach((hit, place) => {
    const was = ranks.get(keyOf(hit));
    ranks.delete(keyOf(hit));
    if (was === place + 1) return;
    const rose = !was || was > place + 1;
    const badge = $("hits").children[place].querySelector(".moved");
    badge.textContent = was ? `${rose ? "↑ up" : "↓ down"} from ${was}` : "new";
    badge.classList.toggle("up", rose);
    moves[rose ? "rose" : "fell"]++;
  });
  moves["left the list"] = ranks.size;
  const said = Object.entries(moves).filter(([, count]) => count);
  if (!said.length) return before.length ? "These hits kept their order." : "";
  return `${said.map(([verb, count], place) => `${place ? count : counted(count, "hit")} ${verb}`).join(", ")}.`;
}

function lessons(learning) {
  if (!LEARNERS.includes(method)) return [`This index’s method, ${method}, takes no feedback. Run “learn --method auto” once.`];
  const summaries = Object.values(learning).map((outcome) => outcome.summary);
  return summaries.length ? summaries : ["There is no feedback yet. Mark a hit as relevant or not first."];
}

async function learn() {
  if ($("learn").ariaDisabled === "true") return;
  const say = (...lines) => $("learned").replaceChildren(...lines.map((line) => element("p", {}, line)));
  $("learn").ariaDisabled = "true";
  say("Learning…", "You can go on searching meanwhile.");
  try {
    await writes;
    $("learn").classList.remove("primary");
    const { learning } = await ask("POST", "learn");
    await showHealth();
    const { view, hits } = shown;
    const busy = $("hits").ariaBusy === "true"; // with a newer search, which must not be overtaken
    const moves = !busy && (await show(view)) ? showMoves(hits) : "";
    say(`Learned. ${moves}`, ...lessons(learning));
  } catch (error) {
    say();
    throw error;
  } finally {
    $("learn").ariaDisabled = "false";
  }
}

async function download({ target: { dataset } }) {
  const file = await (await request("GET", `feedback/${dataset.export}`)).blob();
  if (!file.size) throw new Error("There is no feedback yet.");
  const href = URL.createObjectURL(file);
  element("a", { href, download: dataset.name }).click();
  URL.revokeObjectURL(href);
}

// Letters act only while a hit has the focus, so that a stray key stores no verdict.
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("reader").open) return;
  const item = target.closest(".hit");
  if (key === "/" && !target.matches("input, select")) {
    $("query").focus();
    $("query").select();
  } else if (key === "ArrowDown" && (item || target === $("query"))) {
    (item ? item.nextElementSibling : $("hits").firstElementChild)?.focus();
  } else if (key === "ArrowUp" && item) {
    (item.previousElementSibling ?? $("query")).focus();
  } else if (item && KEYS[key] && !event.repeat && (key !== "Enter" || target === item)) {
    item.querySelector(`[data-action="${KEYS[key]}"]:not([hidden])`)?.click();
  } else {
    return;
  }
  event.preventDefault();
}

async function start() {
  await Promise.all([showHealth(), showFilters()]);
  // What was typed or sent while those loaded is newer than the address.
  if (!latest && !$("query").value) await showAddress();
}

function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    reporting(work)();
  };
}

onSubmit($("search"), () => go({ query: $("query").value.trim() }));
onSubmit($("unlock"), () => {
  sessionStorage.token = $("token").value;
  setLocked(false);
  return start();
});
$("filters").onchange = reporting(() => {
  const query = $("query").value.trim();
  return go(query ? { query } : { like: shown.view.like, query });
});
$("more").onclick = reporting(async () => {
  const { view, hits } = shown;
  if (await show({ ...view, k: Math.min(2 * view.k, MOST_HITS) })) $("hits").children[hits.length]?.focus();
});
$("learn").onclick = reporting(learn);
for (const button of document.querySelectorAll("[data-export]")) button.onclick = reporting(download);
addEventListener("keydown", onKey);
addEventListener("popstate", reporting(showAddress));
reporting(start)();
