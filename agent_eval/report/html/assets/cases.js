// The list of cases: filters, paging, links and keys. Only one page of rows is in the document.

const PAGE = 50;
const STATUSES = ["regressed", "error", "failing", "unstable", "improved", "same"];
const byId = (id) => document.getElementById(id);

const cases = JSON.parse(byId("case-data").textContent);
cases.forEach((item, index) => (item.anchor = `case-${index + 1}`));
const suites = [...new Set(cases.map((item) => item.suite))].filter(Boolean).sort();
const view = { status: null, matching: cases, start: 0 };

const collator = new Intl.Collator("en", { numeric: true });
const rise = ({ base, head }, key) => (base[key] === null || head[key] === null ? 0 : head[key] - base[key]);
const ORDERS = {
  worst: () => 0,
  id: (a, b) => collator.compare(a.suite, b.suite) || collator.compare(a.id, b.id),
  cost: (a, b) => rise(b, "cost") - rise(a, "cost") || rise(b, "tokens") - rise(a, "tokens"),
  latency: (a, b) => rise(b, "latency") - rise(a, "latency"),
};

// Full-width and half-width forms find each other.
function folded(words) {
  return words.normalize("NFKC").toLowerCase();
}

function searchable(item) {
  const ofTrial = (trial) => [
    [trial.answer, trial.error, trial.gaveUp, trial.skills, trial.files],
    trial.calls?.map(({ name, args }) => [name, args]),
    trial.checks.map(({ name, reason }) => [name, reason]),
  ];
  const trials = SIDES.map((name) => item[name].trial).filter(Boolean);
  const name = item.suite ? `${item.suite}/${item.id}` : item.id;
  const parts = [name, item.knownFailing, item.input.map(({ content }) => content), trials.map(ofTrial)];
  return folded(parts.flat(Infinity).join("\n"));
}

function matching() {
  const words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const suite = suites[byId("suite").selectedIndex - 1];
  const onlyCritical = byId("critical").checked;
  const found = cases.filter(
    (item) =>
      (!view.status || item.status === view.status) &&
      (!suite || item.suite === suite) &&
      (!onlyCritical || item.critical) &&
      words.every((word) => (item.searchable ??= searchable(item)).includes(word)),
  );
  return found.sort(ORDERS[byId("order").value]);
}

function caseRow(item) {
  const row = toned(item.status, el("details.case", caseSummary(item)));
  row.id = item.anchor;
  const fill = () => row.open && row.children.length === 1 && row.append(transcripts(item));
  row.addEventListener("toggle", () => {
    item.open = row.open;
    fill();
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
  for (const button of document.querySelectorAll(".statuses button")) {
    button.setAttribute("aria-pressed", button.value === (view.status ?? ""));
  }
  view.matching = matching();
  showPage(0);
}

function clearFilters() {
  view.status = null;
  byId("search").value = "";
  byId("suite").selectedIndex = 0;
  byId("critical").checked = false;
  applyFilters();
}

function focusCase(index, block = "nearest") {
  const item = view.matching[index];
  if (!item) return;
  if (!byId(item.anchor)) showPage(index - (index % PAGE));
  const summary = byId(item.anchor).firstChild;
  summary.focus({ preventScroll: true });
  summary.scrollIntoView({ block });
}

function followLink(hash) {
  const item = cases.find(({ anchor }) => `#${anchor}` === hash);
  if (!item) return;
  if (!view.matching.includes(item)) clearFilters();
  const index = view.matching.indexOf(item);
  item.open = true;
  showPage(index - (index % PAGE));
  focusCase(index, "start");
}

function onClick(event) {
  const link = event.target.closest("a[href^='#case-']");
  if (!link) return;
  event.preventDefault();
  location.hash = link.hash;
  followLink(link.hash);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    byId("search").focus();
  } else if (step) {
    const current = view.matching.findIndex(({ anchor }) => anchor === event.target.closest(".case")?.id);
    focusCase(current < 0 ? view.start : current + step);
  } else {
    return;
  }
  event.preventDefault();
}

function addStatus(status, total) {
  const button = toned(status ?? "all", el("button", status ?? "all", " ", el("b", number(total))));
  button.value = status ?? "";
  button.addEventListener("click", () => {
    view.status = view.status === status ? null : status;
    applyFilters();
  });
  document.querySelector(".statuses").append(button);
  if (status) {
    const share = toned(status, el("span"));
    share.style.flexGrow = total;
    document.querySelector(".shares").append(share);
  }
}

function start() {
  document.querySelector("#cases .card").replaceChildren(byId("explorer").content);
  addStatus(null, cases.length);
  for (const status of STATUSES) {
    const total = cases.filter((item) => item.status === status).length;
    if (total) addStatus(status, total);
  }
  byId("suite").append(...suites.map((suite) => el("option", suite)));
  byId("suite").hidden = suites.length === 0;
  document.querySelector(".filters").addEventListener("input", applyFilters);
  byId("clear").addEventListener("click", () => {
    clearFilters();
    byId("search").focus();
  });
  byId("previous").addEventListener("click", () => focusCase(view.start - PAGE, "center"));
  byId("next").addEventListener("click", () => focusCase(view.start + PAGE, "center"));
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", () => followLink(location.hash));
  cases[0].open = cases[0].changed;
  applyFilters();
  followLink(location.hash);
}

start();
