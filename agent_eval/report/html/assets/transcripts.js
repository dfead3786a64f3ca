// An opened case: its input, each way in which a side ended, and the transcript of the chosen one.

const SIDES = ["base", "head"];
const FIGURES = { score: "Mean score", cost: "Median cost", tokens: "Median tokens", latency: "Median latency" };
const SPEAKERS = { scripted_reply: "Scripted user", simulated_user: "Simulated user", model: "Model" };
const UNOBSERVED = { model_calls: "model calls", tool_calls: "tool calls", skills: "skills" };
const SHORT_RESULT = 300;
const UNFOLDED_OUTCOMES = 3;
const UNFOLDED_VARIANTS = 5;
// Lines, sentences and the members of a JSON object.
const PIECES = /(\n\s*|(?<=[.!?؟]) +|(?<=[。！？])|(?<=,) ?(?="[^"]{1,80}":))/;

// Each part gets a column: { texts, words, trial, other, marks, otherMarks }. Both columns have the same parts, to line up.
const PARTS = [
  { title: "Error", has: (trial) => "error" in trial, show: (column) => errorText(column, "error") },
  { title: "Gave up", has: (trial) => "gaveUp" in trial, show: (column) => errorText(column, "gaveUp") },
  { title: "Transcript", has: (trial) => trial.steps, show: transcript },
  { title: "Files written", has: (trial) => trial.written?.length, show: filesWritten },
  { title: "Checks", has: (trial) => trial.checks?.length, show: checks },
  { title: "Files read", has: (trial) => "files" in trial, show: filesRead },
];

// Full-width and half-width forms find each other.
function folded(words) {
  return words.normalize("NFKC").toLowerCase();
}

function hits(words, texts, indexes) {
  const content = words.length ? folded(indexes.map((index) => texts[index]).join("\n")) : "";
  return words.filter((word) => content.includes(word)).length;
}

function textsOf(trial) {
  const parts = [trial, ...trial.checks, ...(trial.steps ?? []), ...(trial.written ?? [])];
  const fields = ["error", "gaveUp", "files", "name", "reason", "text", "args", "result"];
  return parts.flatMap((part) => fields.map((field) => part[field]));
}

function absent(words) {
  return el("p.quiet", words);
}

function errorText({ texts, trial }, field) {
  return field in trial ? toned("error", el("pre.error", texts[trial[field]])) : absent("None");
}

// Highlights the pieces that the other side lacks. They are at the even places, between their separators.
function highlighted(content, others, separator) {
  if (!others.length) return content;
  const known = new Set(others.flatMap((other) => other.split(separator)));
  const pieces = content.split(separator);
  return pieces.map((piece, index) => (index % 2 || !piece || known.has(piece) ? piece : el("mark", piece)));
}

function filesRead({ texts, trial, other }) {
  if (!("files" in trial)) return absent("None seen");
  return el("pre.files", highlighted(texts[trial.files], "files" in other ? [texts[other.files]] : [], /(\n)/));
}

function filesWritten({ texts, trial, words }) {
  const file = ({ name, change, text }) => {
    const title = [el("span.path", texts[name]), ` ${change}`];
    if (text === undefined) return el("p", title);
    const fold = el("details", el("summary", title), el("pre", texts[text]));
    fold.open = hits(words, texts, [text]) > 0;
    return fold;
  };
  if (!trial.written?.length) return absent("None seen");
  return [trial.written.map(file), trial.writtenLeftOut && absent(`… and ${number(trial.writtenLeftOut)} more`)];
}

function finalAnswer(trial) {
  const last = trial.steps?.findLast((step) => step.kind === "message" && !("parent" in step));
  return last?.origin === "agent" && !("error" in trial) ? last : undefined;
}

function message(step, { texts, trial, other }, marks) {
  const isAnswer = step === finalAnswer(trial);
  const speaker = SPEAKERS[step.origin] ?? (step.role !== "assistant" ? step.role : "parent" in step ? "Subagent" : "Agent");
  const heading = el("p.speaker", el("b", isAnswer ? "Answer" : speaker), badges(step, marks));
  const content = texts[step.text];
  if (!content) return [heading, absent("Empty")];
  const isCounterpart = ({ role, turn }) => role === step.role && turn === step.turn;
  const others = (isAnswer ? [finalAnswer(other)] : marks.only ? other.steps.filter(isCounterpart) : []).filter(Boolean);
  const block = el("pre", highlighted(content, others.map(({ text }) => texts[text]), PIECES));
  block.classList.toggle("answer", isAnswer);
  block.classList.toggle("prose", !/^\s*[[{]|```/.test(content));
  return [heading, block];
}

function badges(step, marks) {
  return [
    marks.first && badge("fail", "first difference"),
    marks.reordered && badge("warning", "reordered"),
    marks.repeats && badge("warning", `repeated, call ${marks.repeats + 1}`),
    step.outcome === "denied" && badge("warning", "denied"),
    step.outcome === "unknown" && badge("off", "outcome unknown"),
    step.fake === "answered" && el("span.tag", "answered by a fake"),
    step.fake === "unmatched" && badge("error", "no fake matched"),
  ].flatMap((label) => (label ? [" ", label] : []));
}

function toolResult(step, { texts, words }, marks) {
  if (!("result" in step)) return step.outcome === "run" && absent("Result not observed");
  const content = texts[step.result];
  const title = [step.isError ? "Error result" : "Result", !content && ": empty"];
  const summary = el("summary", title, marks.otherResult && [" ", el("mark", "differs")]);
  const fold = el("details.result", summary, content && (step.isError ? toned("error", el("pre.error", content)) : el("pre", content)));
  fold.open = content.length <= SHORT_RESULT || hits(words, texts, [step.result]) > 0;
  return fold;
}

function stepContent(step, column, marks) {
  const { texts } = column;
  if (step.kind === "message") return message(step, column, marks);
  const name = texts[step.name];
  if (step.kind === "model_call") return absent(["Model call ", el("bdi", name), step.figures && `: ${step.figures}`]);
  const args = texts[step.args];
  const isLong = args?.startsWith("\n");
  const call = step.kind === "skill_load" ? ["Loaded skill ", el("b", name)] : [el("b", name), args && !isLong && ` ${args}`];
  // Long arguments are compared line by line with the other side's unmatched calls of that tool.
  const isCounterpart = (each) => each.name === step.name && "args" in each && column.otherMarks.get(each).only;
  const others = isLong && marks.only ? column.other.steps.filter(isCounterpart).map((each) => texts[each.args]) : [];
  const line = el("p.call", marks.only && !others.length ? el("mark", call) : call, badges(step, marks));
  const block = isLong && el("pre.arguments", highlighted(args.slice(1), others, PIECES));
  return [line, block, step.kind === "tool_call" && toolResult(step, column, marks)];
}

function transcript(column) {
  const { trial, marks } = column;
  if (!trial.steps) return absent("None");
  const list = el("ol.steps");
  const hasTurns = trial.steps.some(({ turn }) => turn > 1);
  const calls = new Map();
  let turn = 0;
  for (const step of trial.steps) {
    const item = el(`li.${step.kind}`, stepContent(step, column, marks.get(step)));
    item.classList.toggle("first", Boolean(marks.get(step).first));
    if (trial.stepsLeftOut && step === trial.steps.at(-1)) {
      list.append(el("li.quiet", `… ${number(trial.stepsLeftOut)} more steps in the JSON report`));
    }
    if (hasTurns && step.turn > turn) list.append(el("li.turn", `Turn ${(turn = step.turn)}`));
    ("parent" in step ? subagentList(calls.get(step.parent), list) : list).append(item);
    if (step.id) calls.set(step.id, item);
  }
  const unobserved = trial.unobserved.map((kind) => UNOBSERVED[kind]).join(", ");
  return [
    trial.steps.length ? list : absent("No steps"),
    unobserved && el("p.legend", `Not observed, or only in part: ${unobserved}.`),
  ];
}

// Under the call that started the subagent, or where the step happened if that call is not known.
function subagentList(call, list) {
  if (!call && !list.lastChild?.matches(".subagent")) list.append(el("li.subagent", el("b", "Subagent")));
  const owner = call ?? list.lastChild;
  const result = owner.querySelector(":scope > :is(.result, .quiet)");
  return owner.querySelector(":scope > .steps") ?? owner.insertBefore(el("ol.steps"), result);
}

function checks({ texts, trial }) {
  const line = ({ name, passed, added, reason }) =>
    el(
      "li",
      passed ? badge("pass", "pass") : badge("fail", "fail"),
      el("div", el("b.path", texts[name]), added && el("span.tag", "new check"), el("p", sentence(texts[reason]))),
    );
  return trial.checks?.length ? el("ul.checks", trial.checks.map(line)) : absent("None");
}

function toolNames(trial) {
  return trial.steps?.filter(({ kind }) => kind === "tool_call").map(({ name }) => name) ?? [];
}

function lastWords(trial) {
  return trial.error ?? trial.gaveUp ?? finalAnswer(trial)?.text;
}

// For each trial, its last words or, if another ends in the same, the text that fewest of the others have.
function tellingTexts(trials) {
  const own = trials.map((trial) => [...new Set([...(trial.steps ?? []).flatMap(({ text, args, result }) => [text, args, result]), ...textsOf(trial)])]);
  const holders = Map.groupBy(own.flat(), (index) => index);
  const endings = Map.groupBy(trials, lastWords);
  const rarest = (indexes) => indexes.filter((index) => index !== undefined).sort((a, b) => holders.get(a).length - holders.get(b).length)[0];
  return trials.map((trial, at) => (endings.get(lastWords(trial)).length > 1 ? rarest(own[at]) : lastWords(trial)));
}

// It stands for all of `trials`, and opens the first.
function outcomeButton(trials, said, texts) {
  const [trial] = trials;
  const [tone, verb] = "error" in trial ? ["error", "errored"] : trial.passed ? ["pass", "passed"] : ["fail", "failed"];
  const tools = toolNames(trial).map((name) => texts[name]);
  const preview = [tools.length > 0 && el("span.preview.path", tools.slice(0, 8).join(" → ")), el("bdi.preview", texts[said]?.slice(0, 200))];
  const source = trial.remembered ? "remembered" : trial.reused && "from the cache";
  const labels = [source];
  const failed = trial.checks.filter(({ passed }) => !passed).map(({ name }) => texts[name]);
  if (trial.checks.length > 1) labels.push(failed.join(", ").slice(0, 30));
  const tags = labels.filter(Boolean).map((label) => el("span.tag", label));
  const count = trials.reduce((sum, each) => sum + each.count, 0);
  return toned(tone, el("button", badge(tone, `${number(count)} ${verb}`), tags, preview));
}

// A model words each answer differently, so many outcomes with the same checks and tools share one button.
function outcomeList(outcomes, button, chosen, isSearch) {
  const kind = (trial) =>
    [trial.passed, "error" in trial, trial.gaveUp, trial.checks.map(({ passed }) => passed), toolNames(trial)].join(";");
  return [...Map.groupBy(outcomes, kind).values()].map((alike) => {
    const each = tellingTexts(alike).map((said, at) => button([alike[at]], said));
    if (alike.length === 1 || outcomes.length <= UNFOLDED_OUTCOMES) return each;
    const fold = el("details", el("summary", `${alike.length} variants`), el("div.outcomes", each));
    fold.open = alike.includes(chosen) && (isSearch || alike.length <= UNFOLDED_VARIANTS);
    const endings = new Set(alike.map(lastWords));
    return [button(alike, endings.size === 1 ? lastWords(alike[0]) : undefined), fold];
  });
}

function sideHeading(name, side, buttons) {
  const figures = Object.entries(side.figures).map(([key, [, shown]]) => el("div", el("dt", FIGURES[key]), el("dd", shown)));
  if (side.rate) figures.unshift(el("div", el("dt", "Pass rate"), el("dd", describeRate(side))));
  const group = el("div.outcomes", buttons, side.leftOut && absent(`… ${number(side.leftOut)} more passing variants in the JSON report`));
  group.setAttribute("role", "group");
  group.ariaLabel = `How the trials on ${name} ended`;
  return el("header", el("h3", name, " ", el("span", side.trials ? `passed ${side.passes}` : side.passes)), el("dl", figures), group);
}

// The outcome that has most of the words searched for, or else the first, which best shows the difference.
function firstChoice({ outcomes }, texts, words) {
  const rank = (trial) => hits(words, texts, textsOf(trial));
  return outcomes.toSorted((a, b) => rank(b) - rank(a))[0] ?? {};
}

function answerDiff(lines) {
  const tags = { "-": "del", "+": "ins" };
  const block = el("pre.diff", lines.map((line) => el(tags[line[0]] ?? "span", line)));
  return [el("h4", "Where the answers differ (− base, + head)"), block];
}

// A long text scrolls in its own box, which could hide the only difference.
function scrollToDifference(block) {
  const mark = block.querySelector("mark");
  const below = mark ? mark.getBoundingClientRect().top - block.getBoundingClientRect().top : 0;
  if (below > 0.9 * block.clientHeight) block.scrollTop += below - block.clientHeight / 2;
}

function comparison(item, words) {
  const { texts } = item;
  const chosen = SIDES.map((name) => firstChoice(item[name], texts, words));
  const buttons = SIDES.map(() => new Map());
  const columns = SIDES.map((name, side) => {
    const button = (trials, said) => {
      const element = outcomeButton(trials, said, texts);
      element.addEventListener("click", () => {
        chosen[side] = trials[0];
        show();
      });
      buttons[side].set(element, trials);
      return element;
    };
    return el(`div.side.${name}`, sideHeading(name, item[name], outcomeList(item[name].outcomes, button, chosen[side], words.length > 0)));
  });
  const both = el("div.sides", columns);
  const diff = item.diff && el("div", answerDiff(item.diff));
  const legend = el("p.legend", "Highlighted: what the other side's trial does not have.");

  function show() {
    const parts = PARTS.filter(({ has }) => chosen.some(has));
    const marks = compareSteps(chosen, texts);
    SIDES.forEach((name, side) => {
      const column = { texts, words, trial: chosen[side], other: chosen[1 - side], marks: marks[side], otherMarks: marks[1 - side] };
      for (const [button, trials] of buttons[side]) button.ariaPressed = trials.includes(chosen[side]);
      [...columns[side].children].slice(1).forEach((part) => part.remove());
      // A button can stand for more trials than the one outcome that it opens.
      const share = item[name].outcomes.length > 1 && ` (${number(chosen[side].count)} of ${number(item[name].trials)} trials)`;
      columns[side].append(...parts.map((part, at) => el("div", el("h4", part.title, at === 0 && share), part.show(column))));
    });
    both.style.setProperty("--rows", parts.length + 1);
    legend.hidden = !both.querySelector("mark");
    // The columns have no layout until they are in the document.
    requestAnimationFrame(() => both.querySelectorAll("pre").forEach(scrollToDifference));
    if (diff) diff.hidden = SIDES.some((name, side) => chosen[side] !== item[name].outcomes[0]);
  }

  show();
  return [both, diff, legend];
}

function transcripts(item, words) {
  const { texts } = item;
  const input = ({ role, text }) =>
    el("div", el("h4", item.input.length > 1 ? `Input: ${role}` : "Input"), el("pre.prose", texts[text]));
  const finding = ({ gate, message }) =>
    el("p", badge(gate === "error" ? gate : "fail", gate), " ", sentence(texts[message]));
  return el(
    "div.transcripts",
    item.findings.map(finding),
    item.knownFailing !== null && el("p", el("b", "Known failing: "), sentence(texts[item.knownFailing])),
    item.input.map(input),
    comparison(item, words),
  );
}
