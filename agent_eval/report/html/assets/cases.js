// The list of cases: rows, filters, paging, the address and keys. Only one page of rows is in the document.

const PAGE = 50;
const STATUSES = ["regressed", "error", "failing", "unstable", "improved", "same"];
const byId = (id) => document.getElementById(id);

const cases = [...byId("case-data").children].map((script) => JSON.parse(script.textContent));
byId("case-data").remove();
for (const item of cases) item.name = item.suite ? `${item.suite}/${item.id}` : item.id;
const suites = [...new Set(cases.map((item) => item.suite))].filter(Boolean).sort();
const view = { status: "", words: [], measure: "score", matching: cases, start: 0 };

const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  "": () => 0,
  id: (a, b) => collator.compare(a.suite, b.suite) || collator.compare(a.id, b.id),
  cost: (a, b) => rise(b, "cost") - rise(a, "cost") || rise(b, "tokens") - rise(a, "tokens"),
  latency: (a, b) => rise(b, "latency") - rise(a, "latency"),
};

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

function bySide(selector, item, show) {
  return el(selector, SIDES.map((name) => el("span", el("span.quiet", name), " ", show(item[name]) ?? "–")));
}

function passes({ passed, trials, errors }) {
  return trials > errors ? `${passed}/${trials - errors}` : null;
}

function rise({ base, head }, key) {
  return base.figures[key] && head.figures[key] ? head.figures[key][0] - base.figures[key][0] : null;
}

// The figure that the cases are ordered by.
function measure(item) {
  if (view.measure !== "score") return bySide("span.counts.measure", item, (side) => side.figures[view.measure]?.[1]);
  const gain = rise(item, "score");
  if (gain === null) return el("span.gain.quiet", "–");
  const size = Math.abs(gain).toFixed(2);
  return size === "0.00" ? el("span.gain.quiet", "±0") : el("span.gain", (gain > 0 ? "+" : "−") + size);
}

function tags(item) {
  const failedGates = new Set(item.findings.map(({ gate }) => gate));
  for (const said of ["critical", "regression", "error"]) failedGates.delete(said);
  const labels = [item.critical && "critical", item.added && "new", item.knownFailing !== null && "known failing"];
  labels.push(item.answerChanged && "answer changed", item.base.remembered && "base remembered");
  const errored = SIDES.filter((name) => item[name].errors);
  return [
    errored.map((name) => el("span.tag", `${item[name].errors} errored on ${name}`)),
    labels.filter(Boolean).map((label) => el("span.tag", label)),
    [...failedGates].map((gate) => badge("fail", `${gate} gate`)),
  ];
}

function caseSummary(item) {
  const name = el("span.path", item.suite && el("span.quiet", `${item.suite}/`), item.id);
  const asked = item.texts[item.input.at(-1)?.text]?.slice(0, 200);
  const about = el("span.about", el("span.name", name, tags(item)), el("bdi.asked", asked));
  const lead = el("span.lead", badge(item.status, item.status), about);
  return el("summary", lead, chart(item), bySide("span.counts", item, passes), measure(item));
}

// By every filter but the status.
function matching() {
  const suite = byId("suite").value;
  const onlyCritical = byId("critical").checked;
  const searchable = (item) => (item.searchable ??= folded([item.name, ...item.texts].join("\n")));
  const found = cases.filter(
    (item) =>
      (!suite || item.suite === suite) &&
      (!onlyCritical || item.critical) &&
      view.words.every((word) => searchable(item).includes(word)),
  );
  return found.sort(ORDERS[byId("order").value]);
}

function caseRow(item) {
  const row = toned(item.status, el("details.case", caseSummary(item)));
  const fill = () => row.open && row.children.length === 1 && row.append(transcripts(item, view.words));
  row.addEventListener("toggle", () => {
    if (row.open === Boolean(item.open)) return;
    item.open = row.open;
    fill();
    writeAddress();
  });
  row.open = Boolean(item.open);
  fill();
  return row;
}

function showPage(start) {
  const total = view.matching.length;
  const end = Math.min(start + PAGE, total);
  view.start = start;
  byId("rows").replaceChildren(...view.matching.slice(start, end).map(caseRow));
  byId("nothing").hidden = total > 0;
  byId("previous").hidden = byId("next").hidden = total <= PAGE;
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === total;
  const range = total > PAGE ? `${number(start + 1)}–${number(end)} of ` : "";
  const all = total < cases.length ? `, out of ${number(cases.length)}` : "";
  byId("shown").textContent = `${range}${number(total)} ${total === 1 ? "case" : "cases"}${all}`;
}

function applyFilters() {
  const order = byId("order").value;
  const hasCost = cases.some(({ head }) => head.figures.cost);
  view.measure = { cost: hasCost ? "cost" : "tokens", latency: "latency" }[order] ?? "score";
  byId("measure").textContent = view.measure;
  byId("cases").classList.toggle("measured", view.measure !== "score");
  view.words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const found = matching();
  const withStatus = (status) => found.filter((item) => !status || item.status === status);
  for (const button of document.querySelectorAll(".statuses button")) {
    button.ariaPressed = button.value === view.status;
    button.lastChild.textContent = number(withStatus(button.value).length);
  }
  const share = (status) => {
    const part = toned(status, el("span"));
    part.style.flexGrow = withStatus(status).length;
    return part;
  };
  document.querySelector(".shares").replaceChildren(...STATUSES.filter((each) => withStatus(each).length).map(share));
  view.matching = withStatus(view.status);
  showPage(0);
}

function onFilter() {
  applyFilters();
  writeAddress();
}

function clearFilters() {
  view.status = byId("search").value = byId("suite").value = "";
  byId("critical").checked = false;
}

function focusCase(index, block = "nearest") {
  if (!view.matching[index]) return;
  if (index < view.start || index >= view.start + PAGE) showPage(index - (index % PAGE));
  const summary = byId("rows").children[index % PAGE].firstChild;
  summary.focus({ preventScroll: true });
  summary.scrollIntoView({ block });
}

function writeAddress() {
  const fields = {
    status: view.status,
    suite: byId("suite").value,
    critical: byId("critical").checked && "1",
    search: byId("search").value,
    order: byId("order").value,
  };
  const open = view.matching.filter((item) => item.open).map(({ name }) => ["case", name]);
  history.replaceState(null, "", `#${new URLSearchParams([...open, ...Object.entries(fields)].filter(([, value]) => value))}`);
}

// An address may come from another run's report, so what this one lacks is ignored.
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const oneOf = (key, known) => (known.includes(fields.get(key)) ? fields.get(key) : "");
  view.status = oneOf("status", cases.map(({ status }) => status));
  byId("suite").value = oneOf("suite", suites);
  byId("order").value = oneOf("order", Object.keys(ORDERS));
  byId("search").value = fields.get("search") ?? "";
  byId("critical").checked = fields.has("critical");
  const named = (wanted) => cases.find(({ name }) => name === wanted) ?? cases.find(({ id }) => id === wanted) ?? [];
  const open = fields.getAll("case").flatMap(named);
  const [first] = open;
  // Searching for a case that is not there shows that no case matches.
  if (fields.get("case") && !first) byId("search").value = fields.get("case");
  for (const item of open) item.open = true;
  applyFilters();
  if (first && !view.matching.includes(first)) {
    clearFilters();
    applyFilters();
  }
  if (first) {
    focusCase(view.matching.indexOf(first), "start");
    writeAddress();
  } else if ([...fields.values()].some(Boolean)) {
    byId("cases").scrollIntoView();
  }
}

function onClick(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // A link to a section leaves the filters in the address.
  if (link.closest("nav")) {
    const section = byId(link.hash.slice(1));
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  } else if (link.hash === location.hash) {
    readAddress();
  } else {
    location.hash = link.hash;
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    byId("search").focus();
  } else if (step) {
    const current = [...byId("rows").children].indexOf(event.target.closest(".case"));
    focusCase(view.start + (current < 0 ? 0 : current + step));
  } else {
    return;
  }
  event.preventDefault();
}

function addStatus(status) {
  const button = toned(status || "all", el("button", status || "all", " ", el("b")));
  button.value = status;
  button.addEventListener("click", () => {
    view.status = view.status === status ? "" : status;
    onFilter();
  });
  document.querySelector(".statuses").append(button);
}

function start() {
  document.querySelector("#cases .card").replaceChildren(byId("explorer").content);
  addStatus("");
  STATUSES.filter((status) => cases.some((item) => item.status === status)).forEach(addStatus);
  byId("suite").append(...suites.map((suite) => new Option(suite, suite)));
  byId("suite").hidden = suites.length === 0;
  document.querySelector(".filters").addEventListener("input", onFilter);
  byId("clear").addEventListener("click", () => {
    clearFilters();
    onFilter();
    byId("search").focus();
  });
  byId("previous").addEventListener("click", () => focusCase(view.start - PAGE, "center"));
  byId("next").addEventListener("click", () => focusCase(view.start + PAGE, "center"));
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", readAddress);
  cases[0].open = cases[0].changed && !location.hash.includes("=");
  readAddress();
}

start();
