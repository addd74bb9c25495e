// The searchable view of responses. Data reaches the page only as text nodes, never as markup.
"use strict";

const PAGE_SIZE = 25;
const FILTERS = ["benchmark", "model", "shots", "subset", "verdict"];
const VERDICTS = ["right", "partly right", "wrong", "opinion", "unanswered"];
const PROSE_COLUMNS = ["As shown", "Instruction", "Why"];
const OUTCOMES = { invalid: "unreadable", cut_off: "cut off", too_long: "too long" };
// Control characters, and those that reverse the direction of what follows.
const INVISIBLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const cells = JSON.parse(byId("cells-data").textContent);
const { pool, rows: packed } = JSON.parse(byId("responses-data").textContent);
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const count = (number) => number.toLocaleString("en");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  node.append(...children.map((child) => (child instanceof Node ? child : String(child).replace(INVISIBLE, escaped))));
  return node;
}

// The layout is that of responses.py.
function unpack([number, ...places]) {
  const [item, judged, request, prompt, response, logprobs, reasoning, checked, answerText] = places.map((at) => pool[at]);
  const [id, subset, groups, gold, goldText, shares, question, passage, choices] = item;
  const [outcome, answer, metrics, values, matcher] = judged;
  const cell = cells[number];
  const checks = (checked ?? []).map((at) => pool[at]);
  const subsets = [subset, ...(groups ?? [])];
  for (const [type, , , , , more] of checks) {
    subsets.push(`instruction:${type}`, `category:${type.split(":")[0]}`, ...(more ?? []));
  }
  const value = values[Math.max(metrics.indexOf(cell.metric), 0)];
  const graded = metrics.includes("sva") ? "opinion" : value === 1 ? "right" : value > 0 ? "partly right" : "wrong";
  // A stale result may have been asked another question than today's, and judged by another key.
  const today = cell.marks.includes("stale")
    ? { question: prompt?.some((at) => pool[at].includes(pool[question])) ? pool[question] : null }
    : { gold, goldText, shares, question: pool[question], passage: pool[passage], choices: pool[choices] };
  return {
    cell, id, subsets, outcome, answer, metrics, values, matcher, request, prompt, response, logprobs, reasoning,
    checks, answerText, verdict: outcome === "answered" ? graded : "unanswered", ...today,
  };
}

const rows = packed.map(unpack);
const itemOrder = new Map([...new Set(rows.map((row) => row.id))].sort(inOrder).map((id, place) => [id, place]));
rows.sort((a, b) => (a.cell.benchmark === b.cell.benchmark
  ? itemOrder.get(a.id) - itemOrder.get(b.id)
  : a.cell.benchmark < b.cell.benchmark ? -1 : 1));
const paragraphs = (row) => (row.prompt || []).map((at) => pool[at]);
let matches = [];
let shown = 0;
let onlyItem = null;

function search(candidates, query) {
  const fold = (text) => text.normalize("NFC").toLowerCase();
  const wanted = fold(query);
  const known = new Map();
  const holds = (text) => {
    if (!text) return false;
    if (!known.has(text)) known.set(text, fold(text).includes(wanted));
    return known.get(text);
  };
  const found = candidates.filter((row) => [row.id, row.question, row.passage, row.response, row.reasoning].some(holds)
    || (row.choices ?? paragraphs(row)).some(holds));
  // Every prompt of a subset shows the same examples, so prompts are searched last.
  return found.length ? found : candidates.filter((row) => paragraphs(row).some(holds));
}

function refresh() {
  const [benchmark, model, shots, subset, verdict] = FILTERS.map((name) => byId(name).value);
  const chosen = new Set(cells.filter((cell) => (!benchmark || cell.benchmark === benchmark)
    && (!model || cell.model === model) && (!shots || String(cell.shots) === shots)));
  const held = rows.filter((row) => chosen.has(row.cell));
  matches = held.filter((row) => (!subset || row.subsets.includes(subset)) && (!verdict || row.verdict === verdict));
  const query = byId("search").value.trim();
  if (onlyItem) matches = matches.filter((row) => row.id === onlyItem);
  else if (query) matches = search(matches, query);
  const total = [...chosen].reduce((sum, cell) => sum + cell.requests, 0);
  byId("found").textContent = `${count(matches.length)} ${matches.length === 1 ? "response" : "responses"}.`
    + (held.length < total ? ` This file holds ${count(held.length)} of these results' ${count(total)}; the rest were left out for size.` : "");
  byId("list").replaceChildren();
  shown = 0;
  showMore();
}

function showMore() {
  byId("list").append(...matches.slice(shown, shown + PAGE_SIZE).map(entry));
  shown += PAGE_SIZE;
  byId("more").hidden = shown >= matches.length;
}

function entry(row) {
  const { cell, request: [variant] } = row;
  const verdict = row.verdict === "unanswered" ? OUTCOMES[row.outcome] ?? row.outcome : row.verdict;
  const facts = [cell.model, cell.benchmark, `${cell.shots}-shot`, cell.protocol, row.question && row.id, variant && `variant ${variant}`];
  const picked = row.answer === null ? "" : row.choices?.[row.answer] ?? `option ${row.answer + 1}`;
  const marks = cell.marks.flatMap((mark) => [" ", element("span", `mark ${mark}`, mark)]);
  const details = element("details", "", element("summary", "",
    element("span", `mark ${row.verdict.split(" ")[0]}`, verdict),
    element("span", "", korean(element("span", "line", (row.question ?? row.id).slice(0, 200))),
      element("small", "", facts.filter(Boolean).join(" · "), ...marks)),
    korean(element("span", "line reply", (row.response ?? picked).slice(0, 200)))));
  details.addEventListener("toggle", () => details.append(detail(row)), { once: true });
  return details;
}

function korean(node) {
  node.lang = "ko";
  return node;
}

function table(columns, lines) {
  const cell = (tag) => (text, index) => element(tag, PROSE_COLUMNS.includes(columns[index]) ? "prose" : "", text);
  const head = element("thead", "", element("tr", "", ...columns.map(cell("th"))));
  const body = element("tbody", "", ...lines.map((line) => element("tr", "", ...line.map(cell("td")))));
  return element("div", "scroll", element("table", "", head, body));
}

function options(row) {
  const [, , rotation] = row.request;
  const logprobs = row.logprobs?.split(" ");
  const size = row.choices?.length || logprobs?.length || row.shares?.length || 0;
  const lines = Array.from({ length: size }, (_, place) => {
    const option = (place + rotation) % size;
    return [
      `${place + 1}. ${row.choices?.[option] ?? ""}`,
      ...(logprobs ? [logprobs[place]] : []),
      ...(row.shares ? [`${(100 * row.shares[option]).toFixed(1)}%`] : []),
      element("span", "", ...(option === row.gold ? [element("span", "mark right", "answer key"), " "] : []),
        ...(option === row.answer ? [element("span", "mark opinion", "picked")] : [])),
    ];
  });
  return size && table(["As shown", ...(logprobs ? ["Log-likelihood"] : []), ...(row.shares ? ["Survey"] : []), ""], lines);
}

function instructions(row) {
  const verdict = (passed) => element("span", passed ? "mark right" : "mark wrong", passed ? "pass" : "fail");
  const lines = row.checks.map(([type, strict, loose, corrected, reason]) => [type, ...[strict, loose, corrected].map(verdict), reason ?? ""]);
  return lines.length && table(["Instruction", "Strict", "Loose", "Corrected", "Why"], lines);
}

function detail(row) {
  const [, , , status, why, dropped] = row.request;
  const facts = [
    ...row.metrics.map((metric, index) => `${metric} ${row.values[index]}`),
    status !== "ok" && `status ${status}${why ? `: ${why}` : ""}`,
    dropped && `${dropped} shots dropped to fit`,
    row.matcher && `read by ${row.matcher}`,
    row.answerText && `read as “${row.answerText}”`,
    row.goldText && !row.choices?.length && `answer key “${row.goldText}”`,
    row.cell.marks.includes("stale") && "stale, so today's options and answer key are not shown",
  ];
  const text = (content) => typeof content === "string" && korean(element("pre", "", content));
  const parts = {
    Prompt: text(row.prompt && paragraphs(row).join("\n\n")),
    Reasoning: text(row.reasoning),
    Response: text(row.response),
    Options: options(row),
    Instructions: instructions(row),
    Verdict: element("p", "", facts.filter(Boolean).join(" · ")),
  };
  const everyModel = element("button", "", "Every model on this item");
  everyModel.addEventListener("click", () => show({ benchmark: row.cell.benchmark, item: row.id }));
  const sections = Object.entries(parts).flatMap(([name, part]) => (part ? [element("h4", "", name), part] : []));
  return element("div", "detail", ...sections, everyModel);
}

function fill(name, values, chosen = byId(name).value) {
  byId(name).replaceChildren(new Option("all", ""), ...[...new Set(values)].map((value) => new Option(value, value)));
  byId(name).value = values.includes(chosen) ? chosen : "";
}

function fillSubsets(chosen, more = []) {
  const benchmark = byId("benchmark").value;
  const subsets = new Set(more);
  for (const row of rows) {
    if (!benchmark || row.cell.benchmark === benchmark) row.subsets.forEach((subset) => subsets.add(subset));
  }
  fill("subset", [...subsets].sort((a, b) => a.includes(":") - b.includes(":") || inOrder(a, b)), chosen);
}

function show(wanted) {
  for (const name of FILTERS) byId(name).value = wanted[name] ?? "";
  // A subset stays chosen even if none of its responses fit, so that no others pass for them.
  fillSubsets(wanted.subset ?? "", wanted.subset ? [wanted.subset] : []);
  onlyItem = wanted.item ?? null;
  byId("search").value = onlyItem ?? "";
  refresh();
  if (wanted.item) byId("responses").scrollIntoView();
}

for (const name of ["benchmark", "model", "shots"]) fill(name, cells.map((cell) => String(cell[name])).sort(inOrder));
fill("verdict", VERDICTS);
for (const name of FILTERS) {
  byId(name).addEventListener("change", () => {
    if (name === "benchmark") fillSubsets();
    refresh();
  });
}
byId("search").addEventListener("input", () => {
  onlyItem = null;
  refresh();
});
byId("more").addEventListener("click", showMore);
byId("clear").addEventListener("click", () => show({}));
document.addEventListener("click", ({ target }) => {
  const link = target.closest("main a[href='#responses']");
  if (link) show({ ...cells[link.dataset.cell], ...link.dataset });
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = isDark ? "light" : "dark";
});
byId("theme").hidden = byId("explorer").hidden = false;
show({});
