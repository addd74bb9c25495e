// The filters and the list. A view is its address: everything on show follows from what is after "#responses?".

const PAGE_SIZE = 25;
const SELECTS = ["benchmark", "model", "shots", "subset", "metric", "repeat", "verdict", "against", "against_shots", "better"];
const VERDICTS = ["right", "partly right", "wrong", "opinion", "judged", "no verdict", "unanswered"];
const BETTER = { "": "that differ", first: "left wins", second: "right wins", any: "all" };
const count = (number, noun) => `${number.toLocaleString("en")}${noun ? ` ${noun}${number === 1 ? "" : "s"}` : ""}`;

const models = [...byId("model").options].map((option) => [option.value, option.text]);
let current = {};
let entries = [];
let isTyping = false;

function addressOf(view) {
  const query = new URLSearchParams([...SELECTS, "q", "open"].filter((name) => view[name]).map((name) => [name, view[name]]));
  return `#responses?${query}`;
}

// The address of a link in a table or a chart, which names its results by number.
function linkAddress({ cell, rival, item, ...view }) {
  const [own, other] = [cells[cell], cells[rival]];
  if (own) Object.assign(view, { benchmark: own.benchmark, model: own.model, shots: String(own.shots) });
  if (other) Object.assign(view, { against: other.model, against_shots: other.shots === own.shots ? "" : String(other.shots) });
  // pass@k, the majority vote and macro F1 are no scores of single responses.
  if (!valuesOf("metrics", view.benchmark).includes(view.metric)) delete view.metric;
  return addressOf({ ...view, q: item });
}

const valuesByBenchmark = new Map();

function valuesOf(field, benchmark) {
  const key = `${field} ${benchmark ?? ""}`;
  if (!valuesByBenchmark.has(key)) {
    const values = new Set();
    for (const row of rows) {
      if (!benchmark || row.cell.benchmark === benchmark) row[field].forEach((value) => values.add(value));
    }
    valuesByBenchmark.set(key, [...values].sort((a, b) => a.includes(":") - b.includes(":") || inOrder(a, b)));
  }
  return valuesByBenchmark.get(key);
}

function fillFilters(view) {
  const own = (name) => [...new Set(cells.map((cell) => String(cell[name])))].sort(inOrder);
  const repeats = Math.max(...cells.filter((cell) => !view.benchmark || cell.benchmark === view.benchmark).map((cell) => cell.repeats), 1);
  const named = (first, values) => [["", first], ...values.map((value) => [value, value])];
  const choices = {
    benchmark: named("all", own("benchmark")),
    model: [["", "all"], ...models],
    against: [["", "none"], ...models],
    shots: named("all", own("shots")),
    against_shots: named("the same", own("shots")),
    subset: named("all", valuesOf("subsets", view.benchmark)),
    metric: named("the headline", valuesOf("metrics", view.benchmark)),
    repeat: named("all", Array.from({ length: repeats }, (_, place) => String(place + 1))),
    verdict: named("all", VERDICTS),
    better: Object.entries(BETTER),
  };
  const isPaired = Boolean(view.model && view.against);
  const isHidden = { repeat: repeats < 2 && !view.repeat, verdict: isPaired, better: !isPaired, against_shots: !isPaired };
  for (const name of SELECTS) {
    const chosen = view[name] ?? "";
    // A choice stays even if this file has nothing under it, so that no other responses pass for it.
    if (!choices[name].some(([value]) => value === chosen)) choices[name].push([chosen, chosen]);
    byId(name).replaceChildren(...choices[name].map(([value, title]) => new Option(title, value)));
    byId(name).value = chosen;
    byId(name).parentNode.hidden = Boolean(isHidden[name]);
  }
  byId("against").disabled = !view.model;
  if (byId("search").value.trim() !== (view.q ?? "")) byId("search").value = view.q ?? "";
}

function show(wanted) {
  current = wanted;
  fillFilters(wanted);
  byId("to-responses").href = addressOf(wanted);
  const { found, pattern, inPrompts } = wanted.q ? search(wanted.q) : { found: rows };
  const view = { ...wanted, pattern };
  const cellsOf = (model, shots) => new Set(cells.filter((cell) => (!view.benchmark || cell.benchmark === view.benchmark)
    && (!model || cell.model === model) && (!shots || String(cell.shots) === shots)));
  const within = (list, chosen) => list.filter((row) => chosen.has(row.cell) && (!view.subset || row.subsets.includes(view.subset))
    && (!view.metric || row.metrics.includes(view.metric)) && (!view.repeat || String(row.repeat + 1) === view.repeat));
  const chosen = cellsOf(view.model, view.shots);
  const told = view.model && view.against
    ? listPairs(within(rows, chosen), within(rows, cellsOf(view.against, view.against_shots || view.shots)), new Set(found), view)
    : listResponses(within(found, chosen), view);
  if (inPrompts && found.length) told.push("Only whole prompts hold this text, with their examples and instructions.");
  const held = rows.filter((row) => chosen.has(row.cell)).length;
  const total = [...chosen].reduce((sum, cell) => sum + cell.requests, 0);
  if (held < total) told.push(`This file holds ${count(held)} of these results' ${count(total, "response")}; the rest were left out for size.`);
  byId("found").textContent = told.join(" ");
  byId("list").replaceChildren();
  const opened = (view.open ?? "").split(".").filter((place) => /^\d+$/.test(place) && place < entries.length).map(Number);
  showMore(Math.max(...opened, PAGE_SIZE - 1) + 1);
  for (const place of opened) byId("list").children[place].open = true;
}

function listResponses(candidates, view) {
  const matches = candidates.filter((row) => !view.verdict || verdictOf(row, view) === view.verdict);
  entries = matches.map((row) => () => responseEntry(row, view));
  byId("sides").replaceChildren();
  const unanswered = view.verdict === "wrong" ? candidates.filter((row) => row.outcome !== "answered").length : 0;
  return [`${count(matches.length, "response")}.`, ...(unanswered ? [`Another ${count(unanswered)} went unanswered.`] : [])];
}

function listPairs(firsts, seconds, found, view) {
  const pairs = pairsOf(firsts, seconds, view).filter(({ sides }) => sides.flat().some((row) => found.has(row)));
  const matches = pairs.filter(({ better }) => view.better === "any" || (view.better ? better === view.better : better));
  entries = matches.map((pair) => () => pairEntry(pair, view));
  const names = [[view.model, view.shots], [view.against, view.against_shots]];
  byId("sides").replaceChildren(...names.map(([model, shots]) => element("b", "", view.against_shots && shots ? `${model}, ${shots}-shot` : model)));
  if (!pairs.length) return ["0 items. Here the two share none under the same protocol."];
  const won = (side) => count(pairs.filter(({ better }) => better === side).length);
  return [`${count(matches.length, "item")}. Of the ${count(pairs.length)} that both were asked, the left model wins ${won("first")} and the right model ${won("second")}.`];
}

function showMore(more = PAGE_SIZE) {
  const shown = byId("list").children.length;
  for (const draw of entries.slice(shown, shown + more)) byId("list").append(draw());
  byId("more").hidden = shown + more >= entries.length;
}

// One step back undoes a whole search, not a letter of it.
function change(view, typed = false) {
  history[typed && isTyping ? "replaceState" : "pushState"](null, "", addressOf(view));
  isTyping = typed;
  show(view);
}

// An address that names a section leaves the responses as they were when it was first visited.
function follow() {
  isTyping = false;
  const [section, query] = location.hash.split(/\?(.*)/s);
  if (section === "#responses" && query !== undefined) {
    show(Object.fromEntries(new URLSearchParams(query)));
    byId("responses").scrollIntoView();
  } else {
    history.replaceState(history.state ?? current, "");
    if (addressOf(history.state) !== addressOf(current) || !byId("found").textContent) show(history.state);
  }
}

for (const name of SELECTS) {
  byId(name).addEventListener("change", () => change({ ...current, [name]: byId(name).value, open: "" }));
}
byId("search").addEventListener("input", () => change({ ...current, q: byId("search").value.trim(), open: "" }, true));
byId("clear").addEventListener("click", () => change({}));
byId("more").addEventListener("click", () => showMore());
byId("list").addEventListener("toggle", () => {
  const open = [...byId("list").children].flatMap((entry, place) => (entry.open ? [place] : [])).join(".");
  if (open === (current.open ?? "")) return;
  current = { ...current, open };
  byId("to-responses").href = addressOf(current);
  history.replaceState(null, "", addressOf(current));
}, true);
// The address does not change if it is already this view's.
document.addEventListener("click", ({ target }) => {
  if (target.closest("a[href^='#responses?']")?.hash === location.hash) byId("responses").scrollIntoView();
});
window.addEventListener("popstate", follow);
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = isDark ? "light" : "dark";
});
for (const link of document.querySelectorAll("main a[href='#responses']")) link.href = linkAddress({ ...link.dataset });
byId("theme").hidden = byId("explorer").hidden = false;
follow();
