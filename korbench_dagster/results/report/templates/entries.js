// Drawing a response, a conversation, or two models' responses to one item.
// Data reaches the page only as text nodes, never as markup.

const PROSE_COLUMNS = ["As shown", "Why"];
const OUTCOMES = { invalid: "unreadable", cut_off: "cut off", too_long: "too long" };
const RULES = ["strict", "loose", "corrected"];
// Control characters, and those that reverse the direction of what follows.
const INVISIBLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const LINE = 200;
const MOST_HIGHLIGHTS = 200;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  node.append(...children.map((child) => (child instanceof Node ? child : String(child).replace(INVISIBLE, escaped))));
  return node;
}

const holds = (text, view) => Boolean(text && view.pattern?.test(text.normalize("NFC")));

function highlighted(tag, className, text, view) {
  const pieces = [];
  let rest = holds(text, view) ? text.normalize("NFC") : text;
  for (let match; pieces.length < 2 * MOST_HIGHLIGHTS && (match = view.pattern?.exec(rest));) {
    pieces.push(rest.slice(0, match.index), element("mark", "", match[0]));
    rest = rest.slice(match.index + match[0].length);
  }
  return Object.assign(element(tag, className, ...pieces, rest), { lang: "ko" });
}

// The start of a text, or the part that the search found.
function line(text, view, className = "") {
  const start = holds(text, view) ? Math.max(text.normalize("NFC").search(view.pattern) - 12, 0) : 0;
  const part = start ? `…${text.normalize("NFC").slice(start, start + LINE)}` : text.slice(0, LINE);
  return highlighted("span", `line ${className}`, part, view);
}

const marksOf = (cell) => cell.marks.flatMap((mark) => [" ", element("span", `mark ${mark.includes(" ") ? "caveat" : mark}`, mark)]);
const shownScore = (value, top) => (top ? `${+(value * top).toFixed(2)} of ${top}` : `${+value.toFixed(4)}`);
const saidBy = (row) => row.response ?? (row.answer === null ? "" : row.choices?.[row.answer] ?? `option ${row.answer + 1}`);

function verdictPill(row, view) {
  const verdict = verdictOf(row, view);
  const metric = metricOf(row, view);
  const words = metric === "win_rate" ? { right: "won", "partly right": "split", wrong: "lost" } : {};
  if (verdict === "unanswered") words.unanswered = OUTCOMES[row.outcome] ?? row.outcome;
  if (verdict === "judged") words.judged = shownScore(scoreOf(row, view).value, scaleOf(row.cell, metric));
  return element("span", `mark ${verdict.split(" ")[0]}`, words[verdict] ?? verdict);
}

// What tells a request from the item's others. Replay files count from 0, and people from 1.
const placeOf = (row) => [
  row.cell.repeats > 1 && `repeat ${row.repeat + 1} of ${row.cell.repeats}`,
  row.turn && `turn ${row.turn + 1}`,
  row.wording && `wording ${row.wording + 1}`,
  row.rotation && `rotation ${row.rotation}`,
].filter(Boolean);

function folded(className, summary, build) {
  const details = element("details", className, element("summary", "", ...summary));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

function heading(row, facts, shown, view) {
  const question = row.lastMessage ?? row.question ?? row.id;
  const elsewhere = [question, ...shown].some((text) => holds(text, view))
    ? null : [...textsOf(row), ...paragraphs(row)].find((text) => holds(text, view));
  return element("span", "", line(question, view), ...(elsewhere ? [line(elsewhere, view, "reply")] : []),
    element("small", "", ...facts));
}

function responseEntry(row, view) {
  const { cell } = row;
  const facts = [cell.model, cell.benchmark, `${cell.shots}-shot`, cell.protocol, ...cell.setting.filter((part) => part.startsWith("prompt")),
    row.question && row.id, ...placeOf(row)];
  const title = heading(row, [facts.filter(Boolean).join(" · "), ...marksOf(cell)], [saidBy(row)], view);
  return folded("", [verdictPill(row, view), title, line(saidBy(row), view, "reply")], () => {
    const turns = conversationOf(row);
    const body = turns.length > 1 ? turns.map((_, place) => turnOf(turns, place, view)) : sections({ Prompt: promptOf(row, view), ...partsOf(row, view) });
    return element("div", "detail", ...body, everyModel(row));
  });
}

function pairEntry({ sides, means }, view) {
  const [row] = sides[0];
  const pill = (side, place) => (side.length === 1 || means[place] === null ? verdictPill(side[0], view)
    : element("span", "mark opinion", `mean ${shownScore(means[place], scaleOf(side[0].cell, metricOf(side[0], view)))}`));
  const facts = [row.cell.benchmark, `${row.cell.shots}-shot`, row.cell.protocol, row.id].join(" · ");
  const title = heading(row, [facts], sides.map(([first]) => saidBy(first)), view);
  const replies = sides.map((side, place) => element("span", "side", pill(side, place),
    line(saidBy(side[0]), view, "reply"), ...marksOf(side[0].cell)));
  return folded("pair", [title, ...replies], () => {
    const columns = sides.map((side) => {
      const { cell } = side[0];
      const requests = [...grouped(side, (one) => [one.repeat, one.wording, one.rotation].join()).values()];
      const isPlain = side.length === 1;
      return element("div", "", element("h3", "", cell.model, element("span", "", ` ${cell.shots}\u2011shot`), ...marksOf(cell)),
        ...(isPlain ? [...sections(partsOf(side[0], view)), exactPrompt(side[0], view)]
          : requests.flatMap((turns) => turns.map((_, place) => turnOf(turns, place, view)))));
    });
    const question = !sides[0].some((one) => one.turn) && text([row.passage, row.question].filter(Boolean).join("\n\n") || null, view);
    return element("div", "detail", ...sections({ Question: question }), element("div", "sides", ...columns), everyModel(row));
  });
}

function everyModel(row) {
  return Object.assign(element("a", "button", "Every model on this item"), { href: addressOf({ benchmark: row.cell.benchmark, q: row.id }) });
}

const text = (content, view) => typeof content === "string" && highlighted("pre", "", content, view);
const promptOf = (row, view) => text(row.prompt && paragraphs(row).join("\n\n"), view);
const exactPrompt = (row, view) => (row.prompt ? folded("more", ["Exact prompt"], () => promptOf(row, view)) : "");
const sections = (parts) => Object.entries(parts).flatMap(([name, part]) => (part ? [element("h4", "", name), part] : []));

// A later turn's prompt holds the whole conversation. What is new in it comes after the reply before, and is
// wrapped as the first question was.
function askedIn(turns, place) {
  const [opening, before, row] = [turns[0], turns[place - 1], turns[place]];
  if (!row.prompt || !before) return row.question;
  if (row.lastMessage) return row.lastMessage;
  const [first, earlier, prompt] = [opening, before, row].map((turn) => paragraphs(turn).join("\n\n"));
  const reply = before.response?.trim().slice(-LINE);
  const at = reply ? prompt.indexOf(reply, prompt.startsWith(earlier) ? earlier.length : 0) : -1;
  if (at < 0) return prompt;
  let added = prompt.slice(at + reply.length);
  const start = opening.question ? first.lastIndexOf(opening.question) : -1;
  if (start >= 0) {
    const [opener, closer] = [first.slice(0, start).trim().split("\n").pop(), first.slice(start + opening.question.length)];
    if (added.endsWith(closer)) added = added.slice(0, added.length - closer.length);
    if (added.includes(opener)) added = added.slice(added.indexOf(opener) + opener.length);
  }
  return added.trim();
}

function turnOf(turns, place, view) {
  const row = turns[place];
  const names = placeOf(row);
  const isTalk = turns.length > 1;
  if (isTalk && !row.turn) names.push("turn 1");
  const title = element("h4", "", names.join(" · ") || "first request", " ", verdictPill(row, view));
  const asked = isTalk && text(askedIn(turns, place), view);
  return element("div", "turn", title, ...sections({ Question: asked, ...partsOf(row, view) }), exactPrompt(row, view));
}

function partsOf(row, view) {
  const scores = row.metrics.map((metric, place) => `${metric} ${
    row.values[place] === null ? "has no verdict" : shownScore(row.values[place], scaleOf(row.cell, metric))}`);
  const facts = [
    ...scores,
    row.status !== "ok" && `status ${row.status}${row.why ? `: ${row.why}` : ""}`,
    row.dropped && `${row.dropped} shots dropped to fit`,
    row.matcher && `read by ${row.matcher}`,
    row.answerText && `read as “${row.answerText}”`,
    row.goldText && !row.choices?.length && `answer key “${row.goldText}”`,
    row.cell.marks.includes("stale") && "stale, so today's options and answer key are not shown",
  ];
  return {
    Reasoning: text(row.reasoning, view),
    Response: text(row.response, view),
    Options: options(row, view),
    Instructions: instructions(row, view),
    Judges: row.judgements.length && element("div", "", ...row.judgements.map((one) => judgement(row, one, view))),
    Verdict: element("p", "", facts.filter(Boolean).join(" · ")),
  };
}

function judgement(row, { judge, isSwapped, score, status, why, response, reasoning }, view) {
  const top = row.cell.scale_top;
  const verdict = status === "ok" && score !== null
    ? element("span", "mark judged", `${+score.toFixed(2)}${top ? ` of ${top}` : ""}`)
    : element("span", "mark wrong", `no verdict: ${status.replaceAll("_", " ")}`);
  const order = row.judgements.some((other) => other.isSwapped) ? ` with this reply shown ${isSwapped ? "second" : "first"}` : "";
  return element("div", "judgement", element("p", "", element("b", "", judge), order, " ", verdict, why ? ` ${why}` : ""),
    text(response, view) || "", reasoning ? folded("more", ["The judge's thinking"], () => text(reasoning, view)) : "");
}

function table(columns, lines) {
  const cell = (tag) => (content, index) => element(tag, PROSE_COLUMNS.includes(columns[index]) ? "prose" : index ? "" : "label", content);
  const head = element("thead", "", element("tr", "", ...columns.map(cell("th"))));
  const body = element("tbody", "", ...lines.map((contents) => element("tr", "", ...contents.map(cell("td")))));
  return element("div", "scroll", element("table", "", head, body));
}

function options(row, view) {
  const logprobs = row.logprobs?.split(" ");
  const size = row.choices?.length || logprobs?.length || row.shares?.length || 0;
  const lines = Array.from({ length: size }, (_, place) => {
    const option = (place + row.rotation) % size;
    return [
      highlighted("span", "", `${place + 1}. ${row.choices?.[option] ?? ""}`, view),
      ...(logprobs ? [logprobs[place]] : []),
      ...(row.shares ? [`${(100 * row.shares[option]).toFixed(1)}%`] : []),
      element("span", "", ...(option === row.gold ? [element("span", "mark right", "answer key"), " "] : []),
        ...(option === row.answer ? [element("span", "mark opinion", "picked")] : [])),
    ];
  });
  return size && table(["As shown", ...(logprobs ? ["Log-likelihood"] : []), ...(row.shares ? ["Survey"] : []), ""], lines);
}

// The stored reason is the corrected verdict's, so it explains another only where the two agree.
function reasonFor(check, rule) {
  if (check[rule] === check.corrected) return check.reason ?? "";
  const official = check.strict === check.loose
    ? `The official checker, which goes by the literal text, ${check[rule] ? "passes" : "fails"} it.`
    : "The official checker passes it only once the asterisks, or the first or last line, are removed.";
  return `${official} The corrected verdict ${check.corrected ? "passes" : "fails"} it${check.reason ? `: ${check.reason}` : "."}`;
}

function instructions(row, view) {
  const rule = RULES.find((name) => metricOf(row, view).endsWith(name)) ?? "corrected";
  const chosen = checksOf(row, view);
  const verdict = (check, name) => element("span", `mark ${check[name] ? "right" : "wrong"}${
    name === rule && (!chosen.length || chosen.includes(check)) ? " counted" : ""}`, check[name] ? "pass" : "fail");
  const lines = row.checks.map((check) => [check.type, ...RULES.map((name) => verdict(check, name)), reasonFor(check, rule)]);
  return lines.length && table(["Instruction", "Strict", "Loose", "Corrected", "Why"], lines);
}
