// An opened case: its input, and one trial from each side.

const MEASURES = [
  ["score", "Mean score", (score) => number(score, 2)],
  ["cost", "Median cost", (usd) => `$${number(usd, usd < 1 ? 4 : 2)}`],
  ["tokens", "Median tokens", (tokens) => number(tokens)],
  ["latency", "Median latency", (ms) => (ms < 1000 ? `${number(ms)} ms` : `${number(ms / 1000, 1)} s`)],
];

// Each part gets this side's trial and the other's. Both columns have the same parts, so that they line up.
const PARTS = [
  { title: "Error", has: (trial) => trial.error, show: (trial) => mishap(trial.error) },
  { title: "Skills loaded", has: (trial) => trial.skills?.length, show: names("skills") },
  { title: "Tool calls", has: (trial) => trial.calls?.length, show: toolCalls },
  { title: "Gave up", has: (trial) => trial.gaveUp, show: (trial) => mishap(trial.gaveUp) },
  { title: "Answer", has: (trial) => "answer" in trial, show: answer },
  { title: "Checks", has: (trial) => trial.checks?.length, show: checks },
  { title: "Files read", has: (trial) => trial.files?.length, show: names("files") },
];

function absent(words) {
  return el("p.quiet", words);
}

function mishap(message) {
  return message ? toned("error", el("pre.mishap", message)) : absent("None");
}

function listed(items, show) {
  if (!items) return absent("Not reported");
  return items.length ? show(items) : absent("None");
}

// Marks what the other side lacks. Where the other side reports nothing, nothing differs.
function marker(others) {
  const known = others && new Set(others);
  return (key, content) => (known && !known.has(key) ? el("mark", content) : content);
}

function names(field) {
  return (trial, other) => {
    const mark = marker(other[field]);
    return listed(trial[field], (all) => el("ul.names", all.map((name) => el("li", mark(name, name)))));
  };
}

function toolCalls(trial, other) {
  const key = ({ name, args, outcome }) => `${name} ${args} ${outcome}`;
  const mark = marker(other.callsLeftOut ? null : other.calls?.map(key));
  const line = (call) =>
    el(
      "li",
      mark(key(call), [el("b", call.name), " ", call.args]),
      call.outcome === "denied" && [" ", badge("warning", "denied")],
      call.outcome === "unknown" && [" ", badge("off", "outcome unknown")],
    );
  return [
    listed(trial.calls, (calls) => el("ol.calls", calls.map(line))),
    trial.callsLeftOut && absent(`… ${number(trial.callsLeftOut)} more in the JSON report`),
  ];
}

// Lines and sentences at the even places, and the space between them at the odd ones.
function sentences(content) {
  return content.split(/(\n\s*|(?<=[.!?]) +|(?<=[。！？]))/);
}

function answer(trial, other) {
  if (!trial.answer) return absent("answer" in trial ? "Empty" : "None");
  const mark = marker("answer" in other ? sentences(other.answer) : null);
  const parts = sentences(trial.answer).map((part, index) => (index % 2 || !part ? part : mark(part, part)));
  return el(/^[[{]/.test(trial.answer) ? "pre.answer" : "pre.answer.prose", parts);
}

function checks(trial) {
  const line = ({ name, passed, added, reason }) =>
    el(
      "li",
      passed ? badge("pass", "pass") : badge("fail", "fail"),
      el("div", el("b.path", name), added && el("span.tag", "new check"), reason && el("p", sentence(reason))),
    );
  return listed(trial.checks ?? [], (all) => el("ul.checks", all.map(line)));
}

function sideHeading(name, side) {
  const { trial } = side;
  const kind = trial?.error ? "an errored" : trial?.passed ? "a passing" : "a failing";
  const measures = MEASURES.filter(([key]) => side[key] !== null).map(([key, label, format]) =>
    el("div", el("dt", label), el("dd", format(side[key]))),
  );
  return el(
    "header",
    el("h3", name, " ", el("span", side.trials ? `passed ${side.passes}` : side.passes)),
    el("dl", measures),
    trial && absent(`Below is ${kind} trial${trial.reused ? ", from the cache" : ""}.`),
  );
}

function sides(item) {
  const trials = SIDES.map((name) => item[name].trial ?? {});
  const parts = PARTS.filter(({ has }) => trials.some(has));
  const column = (name, index) =>
    el(
      `div.side.${name}`,
      sideHeading(name, item[name]),
      parts.map(({ title, show }) => el("div", el("h4", title), show(trials[index], trials[1 - index]))),
    );
  const both = el("div.sides", SIDES.map(column));
  both.style.setProperty("--rows", parts.length + 1);
  return both;
}

function longDiff(lines) {
  const tags = { "-": "del", "+": "ins" };
  const block = el("pre.diff", lines.map((line) => el(tags[line[0]] ?? "span", line)));
  return el("div", el("h4", "Where the answers differ (− base, + head)"), block);
}

function transcripts(item) {
  const turn = ({ role, content }) => [
    el("h4", item.input.length > 1 ? `Input: ${role}` : "Input"),
    el("pre.prose", content),
  ];
  const finding = ({ gate, message }) => [badge(gate === "error" ? gate : "fail", gate), " ", sentence(message)];
  const both = sides(item);
  return el(
    "div.transcripts",
    item.findings.map((found) => el("p", finding(found))),
    item.knownFailing && el("p", el("b", "Known failing: "), sentence(item.knownFailing)),
    item.input.map((message) => el("div", turn(message))),
    item.diff && longDiff(item.diff),
    both,
    both.querySelector("mark") && el("p.legend", "Highlighted: what the other side's trial does not have."),
  );
}
