
// The table of results. All of its state lives in the address, as in
// report.html#op=Exp&sort=-Cases&rows=3,7, so that a view can be linked to and Back undoes a step.

const PAGE = 100;
const MOST_PRINTED = 2000;
const FILTERS = ["backend", "op", "dtype", "status"];
const KEYS = [...FILTERS, "text", "sort", "shown", "rows", "open"];
const MARKS = Object.keys(data.marks);
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const body = byId("table").tBodies[0];

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 1000) return "far over";
  // Just over the limit must not read as 100%.
  return `${brief(share > 1 ? Math.max(100 * share, 101) : 100 * share)}%`;
}

function statusCell(_, r) {
  const { sign, name, style } = data.marks[r.mark];
  return [html("span", { class: `mark ${style}`, "aria-hidden": true }, sign), " ", html("span", { class: "status" }, name)];
}

const over = (text) => html("span", { class: "over" }, text);
// A long name may break between its words, as in Reduce|Max or rms_|norm.
const breakable = (name) => name.split(/(?=[A-Z][a-z])|(?<=_)/).flatMap((word) => [word, html("wbr", {})]);
const ifRun = (result, value) => (result.cases ? value : null);
// `key` is what a column sorts by. Its `style` tells the CSS which to hide in a narrow window.
const COLUMNS = [
  { title: "Status", key: (r) => MARKS.indexOf(r.mark), show: statusCell },
  { title: "Backend", key: (r) => r.backend, show: breakable },
  { title: "Operator", key: (r) => r.op, show: breakable },
  { title: "Dtype", key: (r) => `${data.dtypes.indexOf(r.dtype)} ${r.dtypes}`, show: (_, r) => r.dtypes },
  { title: "Entry", style: "entry", key: (r) => `${r.chip ?? ""} ${r.entry}`, show: (text) => html("code", {}, text) },
  { title: "Cases", style: "figure minor", key: (r) => ifRun(r, r.cases), show: whole },
  { title: "Elements judged", style: "figure minor", key: (r) => ifRun(r, r.judged), show: whole },
  { title: "Wrong", style: "figure", key: (r) => r.wrongElements || null, show: (count) => over(whole(count)) },
  { title: "Worst ULP", style: "figure", key: (r) => r.ulp, show: brief },
  { title: "Of allowed", style: "figure", key: (r) => r.share, show: (share) => (share > 1 ? over(percent(share)) : percent(share)) },
];

// What the address says, and how much of the table is drawn.
let view = new URLSearchParams();
let openRows = new Set();
let shown = PAGE;

// A word that names a dtype finds only that dtype, so "f16" does not find bfloat16.
function isFoundBy(r, word) {
  if (Object.hasOwn(data.spellings, word)) return r.allDtypes.includes(data.spellings[word]);
  const texts = [r.backend, r.chip, r.entry, r.op, r.dtypes, data.marks[r.mark].name, ...r.headlines];
  return texts.join(" ").toLowerCase().includes(word);
}

function matching() {
  const searched = (view.get("text") ?? "").toLowerCase().split(/[\s,]+/).filter(Boolean);
  const found = results.filter(
    (r) => FILTERS.every((name) => !view.get(name) || r[name] === view.get(name)) && searched.every((word) => isFoundBy(r, word)),
  );
  const column = sortedBy();
  if (!column) return found;
  const sign = view.get("sort").startsWith("-") ? -1 : 1;
  const compare = (a, b) => (typeof a === "string" ? naturally(a, b) : (a ?? -1) - (b ?? -1));
  return found.sort((a, b) => sign * compare(column.key(a), column.key(b)));
}

const sortedBy = () => COLUMNS.find(({ title }) => title === view.get("sort")?.replace(/^-/, ""));
const detailRow = (r) => html("tr", { class: "detail" }, html("td", { colspan: COLUMNS.length }, detail(r)));

function rows(r) {
  const cells = COLUMNS.map((column) => {
    const { key, show = String, style = "" } = column;
    return html("td", { class: style }, key(r) === null ? "" : show(key(r), r));
  });
  const row = html("tr", { class: "result", tabindex: 0, "aria-expanded": openRows.has(r.number) }, cells);
  row.addEventListener("click", () => {
    const opens = !openRows.delete(r.number);
    if (opens) openRows.add(r.number);
    row.setAttribute("aria-expanded", opens);
    if (opens) row.after(detailRow(r));
    else row.nextSibling.remove();
    record({ shown: shown > PAGE && shown, open: "", rows: [...openRows].join(",") || "none" });
    if (opens) reveal(row);
  });
  row.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    row.click();
  });
  return openRows.has(r.number) ? [row, detailRow(r)] : [row];
}

// Scroll until what a row has opened is in sight, or else the row is at the top.
function reveal(row) {
  const hidden = row.nextSibling.getBoundingClientRect().bottom - innerHeight;
  if (hidden > 0) scrollBy(0, Math.min(hidden, row.getBoundingClientRect().top));
}

function draw() {
  const found = matching();
  body.replaceChildren(...found.slice(0, shown).flatMap(rows));
  count(found, shown);
}

function count(found, limit) {
  const filters = [...FILTERS, "text"].filter((name) => view.get(name)?.trim()).map((name) => `${name} ${view.get(name).trim()}`);
  const first = found.length > limit ? `; the first ${whole(limit)} are shown` : "";
  byId("count").textContent =
    `${whole(found.length)} of ${whole(results.length)} results${filters.length ? ` (${filters.join(", ")})` : ""}${first}`;
  byId("more").hidden = found.length <= limit;
  byId("more").textContent = `Show ${whole(Math.min(found.length - limit, 5 * PAGE))} more`;
}

// Put these changes into the address. An empty value removes its key.
function record(changes, replacing = false) {
  for (const [key, value] of Object.entries(changes)) value ? view.set(key, value) : view.delete(key);
  const hash = `#${String(view).replaceAll("%2C", ",") || "results"}`;
  if (hash !== location.hash) history[replacing ? "replaceState" : "pushState"](null, "", hash);
  byId("expand").textContent = openRows.size ? "Close all" : "Open all";
}

function go(changes, replacing) {
  record(changes, replacing);
  show();
}

// Make the form, the headings and the table agree with `view`.
function show() {
  for (const name of [...FILTERS, "text"]) {
    const [field, value] = [form.elements[name], view.get(name) ?? ""];
    // A value that no result has must select nothing, rather than everything.
    if (field.options && ![...field.options].some((o) => o.value === value)) field.add(new Option(value, value));
    if (field.value !== value) field.value = value;
  }
  COLUMNS.forEach((column, i) => {
    const heading = byId("table").tHead.rows[0].cells[i];
    if (column === sortedBy()) heading.setAttribute("aria-sort", view.get("sort").startsWith("-") ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
  const found = matching();
  const all = view.has("open") || (found.length === 1 && !view.has("rows"));
  shown = Math.max(PAGE, parseInt(view.get("shown")) || 0);
  const numbers = all ? found.slice(0, shown).map((r) => r.number) : (view.get("rows")?.match(/\d+/g) ?? []).map(Number);
  openRows = new Set(numbers);
  shown = Math.max(shown, found.findLastIndex((r) => openRows.has(r.number)) + 1);
  byId("expand").textContent = openRows.size ? "Close all" : "Open all";
  draw();
}

// The address has changed: by a link, by Back, or because the page has just been opened.
function follow() {
  const hash = location.hash.slice(1);
  view = new URLSearchParams([...new URLSearchParams(hash)].filter(([key]) => KEYS.includes(key)));
  // A failure that is not among the first has its card only inside its result.
  const inTable = hash.startsWith("failure-") && ![...outright].some((card) => card.id === hash);
  const owner = inTable && results.find((r) => r.anchors.includes(hash));
  if (owner) view = new URLSearchParams({ backend: owner.backend, op: owner.op, rows: owner.number });
  show();
  if (!view.size) return;
  byId("results").scrollIntoView();
  const opened = body.querySelector("[aria-expanded=true]");
  (opened ?? body.rows[0])?.focus({ preventScroll: true });
  if (opened) reveal(opened);
}

function headings() {
  const cells = COLUMNS.map((column) => {
    const cell = html("th", { scope: "col", tabindex: 0, class: column.style ?? "" }, column.title);
    const [first, second] = cell.matches(".figure") ? [`-${column.title}`, column.title] : [column.title, `-${column.title}`];
    cell.addEventListener("click", () => go({ sort: view.get("sort") === first ? second : first }));
    cell.addEventListener("keydown", ({ key }) => key === "Enter" && cell.click());
    return cell;
  });
  return html("tr", {}, cells);
}

// A cell leads to its tests, and opens those whose failure it shows. Tab stops only at cells that
// failed, since there may be thousands.
function linkMatrices() {
  for (const matrix of document.querySelectorAll(".matrix")) {
    for (const cell of matrix.querySelectorAll("td.failed")) cell.tabIndex = 0;
    matrix.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.click());
    matrix.tBodies[0].addEventListener("click", ({ target }) => {
      const cell = target.closest("th, td[class]:not(.left_out)");
      if (!cell) return;
      const wanted = { backend: matrix.dataset.backend, op: cell.parentNode.cells[0].textContent };
      if (cell.cellIndex) wanted.dtype = matrix.rows[0].cells[cell.cellIndex].title;
      const own = results.filter((r) => Object.entries(wanted).every(([name, value]) => r[name] === value));
      if (cell.matches(".failed")) wanted.rows = own.filter((r) => cell.classList.contains(r.mark)).map((r) => r.number);
      history.pushState(null, "", `#${new URLSearchParams(wanted)}`);
      follow();
    });
  }
}

function listen() {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    // Typing a word is one step back, not one for each letter.
    const typing = target.name === "text" && view.has("text");
    go({ [target.name]: target.value, shown: "", rows: "", open: "" }, typing);
  });
  byId("clear").addEventListener("click", () => go(Object.fromEntries(KEYS.map((key) => [key, ""]))));
  byId("more").addEventListener("click", () => {
    const firstNew = shown;
    go({ shown: shown + 5 * PAGE });
    body.querySelectorAll(".result")[firstNew].focus();
  });
  byId("expand").addEventListener("click", () => {
    const opened = openRows.size ? { open: "", rows: "none" } : { open: "all", rows: "" };
    go({ shown: shown > PAGE && shown, ...opened });
  });
  addEventListener("hashchange", follow);
  // Paper has nothing to click: unfold what is folded, and print more than one page of results.
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details:not([open])")];
    folded.forEach((details) => (details.open = true));
    const found = matching();
    body.append(...found.slice(shown, MOST_PRINTED).flatMap(rows));
    count(found, Math.max(shown, MOST_PRINTED));
  });
  addEventListener("afterprint", () => {
    folded.forEach((details) => (details.open = false));
    draw();
  });
}

for (const name of FILTERS) {
  for (const value of name === "dtype" ? data.dtypes : [...new Set(results.map((r) => r[name]))].sort(naturally)) {
    form.elements[name].add(new Option(name === "status" ? words(value) : value, value));
  }
}
byId("table").tHead.append(headings());
form.hidden = byId("table").parentNode.hidden = false;
linkMatrices();
listen();
follow();
