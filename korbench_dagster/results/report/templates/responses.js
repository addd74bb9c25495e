// The responses as rows, and what is asked of them: their verdicts, a search, and pairs.
"use strict";

const byId = (id) => document.getElementById(id);
const cells = JSON.parse(byId("cells-data").textContent);
const { pool, rows: packed } = JSON.parse(byId("responses-data").textContent);
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const paragraphs = (row) => (row.prompt || []).map((at) => pool[at]);

// The layout is that of responses.py.
function unpack([number, ...places]) {
  const [item, judged, request, prompt, response, logprobs, reasoning, checked, answerText, opinions, lastMessage] =
    places.map((at) => pool[at]);
  const [id, subset, groups, gold, goldText, shares, question, passage, choices] = item;
  const [outcome, answer, metrics, values, weights, matcher] = judged;
  const [variant, wording, rotation, status, why, dropped, repeat, turn] = request;
  const cell = cells[number];
  const checks = (checked ?? []).map((at) => {
    const [type, strict, loose, corrected, reason, more] = pool[at];
    const subsets = [`instruction:${type}`, `category:${type.split(":")[0]}`, ...(more ?? [])];
    return { type, strict, loose, corrected, reason, subsets };
  });
  const judgements = (opinions ?? []).map((at) => {
    const [judge, isSwapped, score, status, why, response, reasoning] = pool[at];
    return { judge, isSwapped, score, status, why, response, reasoning };
  });
  // A stale result may have been asked another question than today's, and judged by another key.
  const today = cell.marks.includes("stale")
    ? { question: prompt?.some((at) => pool[at].includes(pool[question])) ? pool[question] : null }
    : { gold, goldText, shares, question: pool[question], passage: pool[passage], choices: pool[choices] };
  return {
    cell, id, outcome, answer, metrics, values, weights, matcher, prompt, response, logprobs, reasoning, checks,
    answerText, judgements, lastMessage, variant, wording, rotation, status, why, dropped, repeat, turn, ...today,
    subsets: [subset, ...(groups ?? []), ...checks.flatMap((check) => check.subsets)],
  };
}

function grouped(list, keyOf) {
  const groups = new Map();
  for (const member of list) {
    const key = keyOf(member);
    if (groups.has(key)) groups.get(key).push(member);
    else groups.set(key, [member]);
  }
  return groups;
}

const rows = packed.map(unpack);
const itemOrder = new Map([...new Set(rows.map((row) => row.id))].sort(inOrder).map((id, place) => [id, place]));
const modelOrder = new Map([...byId("model").options].map((option, place) => [option.value, place]));
rows.sort((a, b) => (a.cell.benchmark === b.cell.benchmark
  ? itemOrder.get(a.id) - itemOrder.get(b.id) || modelOrder.get(a.cell.model) - modelOrder.get(b.cell.model)
  : a.cell.benchmark < b.cell.benchmark ? -1 : 1));

function conversationOf(row) {
  const same = ["cell", "id", "wording", "rotation", "repeat"];
  return rows.filter((other) => same.every((key) => other[key] === row[key])).sort((a, b) => a.turn - b.turn);
}

const metricOf = (row, view) => [view.metric, row.cell.metric, row.metrics[0]].find((name) => row.metrics.includes(name));
const checksOf = (row, view) => row.checks.filter((check) => check.subsets.includes(view.subset));

// What the response adds to the score that was clicked. Under an instruction's heading, only that instruction counts.
function scoreOf(row, view) {
  const metric = metricOf(row, view);
  const checks = checksOf(row, view);
  const [unit, rule] = metric.split("_");
  if (checks.length && rule in checks[0]) {
    const share = checks.filter((check) => check[rule]).length / checks.length;
    return unit === "prompt" ? { value: Math.floor(share), weight: 1 } : { value: share, weight: checks.length };
  }
  const place = row.metrics.indexOf(metric);
  return { value: row.values[place], weight: row.weights[place] };
}

// As in marks.py.
const scaleOf = (cell, metric) => (metric.startsWith("judge_score") ? cell.scale_top : null);

function verdictOf(row, view) {
  if (row.outcome !== "answered") return "unanswered";
  if (row.metrics.includes("sva")) return "opinion";
  const { value } = scoreOf(row, view);
  if (value === null) return "no verdict";
  if (scaleOf(row.cell, metricOf(row, view))) return "judged";
  return value === 1 ? "right" : value > 0 ? "partly right" : "wrong";
}

const patternOf = (query) => new RegExp(query.normalize("NFC").replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
const textsOf = (row) => [
  row.question, row.response, row.id, row.lastMessage, ...(row.choices ?? paragraphs(row).slice(-1)), row.passage,
  row.reasoning, ...row.judgements.map((judgement) => judgement.response),
];

// It looks at every response, whatever the filters, so that a filter can only take from what it finds.
function search(query) {
  const item = rows.filter((row) => row.id === query.normalize("NFC"));
  if (item.length) return { found: item };
  const pattern = patternOf(query);
  const known = new Map();
  const holds = (text) => {
    if (!text) return false;
    if (!known.has(text)) known.set(text, pattern.test(text.normalize("NFC")));
    return known.get(text);
  };
  const found = rows.filter((row) => textsOf(row).some(holds));
  // Every prompt of a subset shows the same examples, so prompts are searched last.
  return found.length ? { found, pattern } : { found: rows.filter((row) => paragraphs(row).some(holds)), pattern, inPrompts: true };
}

// An item's score over its requests, as the paired tests take it.
function meanOf(requests, view) {
  const scores = requests.map((row) => scoreOf(row, view));
  if (scores.some(({ value }) => value === null)) return null;
  const total = scores.reduce((sum, { weight }) => sum + weight, 0);
  return total ? scores.reduce((sum, { value, weight }) => sum + value * weight, 0) / total : null;
}

// Each item that both sides were asked under one protocol.
function pairsOf(firsts, seconds, view) {
  const key = (row, shots) => JSON.stringify([row.cell.benchmark, row.cell.protocol, shots, row.id]);
  const rivals = grouped(seconds, (row) => key(row, row.cell.shots));
  return [...grouped(firsts, (row) => key(row, row.cell.shots)).values()].flatMap((first) => {
    const second = rivals.get(key(first[0], view.against_shots ? Number(view.against_shots) : first[0].cell.shots));
    if (!second || second[0].cell === first[0].cell) return [];
    const means = [first, second].map((side) => meanOf(side, view));
    const gap = means.includes(null) ? 0 : means[0] - means[1];
    return [{ sides: [first, second], means, better: gap > 1e-9 ? "first" : gap < -1e-9 ? "second" : null }];
  });
}
