// A case's row: its status, and each side's pass rate with its interval.

const SIDES = ["base", "head"];

function percent(share) {
  return `${Math.round(share * 100)}%`;
}

function describeRate({ rate }) {
  if (!rate) return "not measured";
  const [value, low, high] = rate.map(percent);
  return `${value}, 95% interval ${low} to ${high}`;
}

function track(name, side) {
  if (!side.rate) return el("span.track.quiet", "not measured");
  const line = el(`span.track.${name}`, el("span.interval"), el("span.point"));
  ["--rate", "--low", "--high"].forEach((key, index) => line.style.setProperty(key, side.rate[index]));
  return line;
}

function chart(item) {
  const plot = el("span.plot", SIDES.map((name) => track(name, item[name])));
  plot.setAttribute("role", "img");
  plot.title = SIDES.map((name) => `Pass rate on ${name}: ${describeRate(item[name])}.`).join("\n");
  return plot;
}

function counts(item) {
  const line = (name, { passed, trials }) =>
    el("span", el("span.quiet", name), " ", trials ? `${passed}/${trials}` : "–");
  return el("span.counts", SIDES.map((name) => line(name, item[name])));
}

function gain({ base, head }) {
  if (base.score === null || head.score === null) return el("span.gain.quiet", "–");
  const size = Math.abs(head.score - base.score).toFixed(2);
  if (size === "0.00") return el("span.gain.quiet", "±0");
  return el("span.gain", (head.score > base.score ? "+" : "−") + size);
}

function marks(item) {
  const failedGates = new Set(item.findings.map(({ gate }) => gate));
  for (const said of ["critical", "regression", "error"]) failedGates.delete(said);
  const labels = [item.critical && "critical", item.added && "new", item.knownFailing !== null && "known failing"];
  const errored = SIDES.filter((name) => item[name].errors);
  return [
    errored.map((name) => el("span.tag", `${item[name].errors} errored on ${name}`)),
    labels.filter(Boolean).map((label) => el("span.tag", label)),
    [...failedGates].map((gate) => badge("fail", `${gate} gate`)),
  ];
}

function caseSummary(item) {
  const name = el("span.path", item.suite && el("span.quiet", `${item.suite}/`), item.id);
  const asked = item.input.at(-1)?.content.slice(0, 200);
  const about = el("span.about", el("span.name", name, marks(item)), el("span.asked", asked));
  const lead = el("span.lead", badge(item.status, item.status), about);
  return el("summary", lead, chart(item), counts(item), gain(item));
}
