
// The table of results: filters, sorting, and each result's details. The filters live in the
// address, as in report.html#op=Exp&status=failed&open, so that a view can be linked to.

const PAGE = 100;
const MOST_PRINTED = 2000;
const FILTERS = ["backend", "op", "dtype", "status"];
const STATUSES = Object.keys(data.marks);
const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const form = byId("filters");
const body = byId("table").tBodies[0];

let failuresBefore = 0;
// A field is looked up in the pool only when it is read, which most never are.
class Result {}
data.fields.forEach((field, i) =>
  Object.defineProperty(Result.prototype, field, { get() { return data.pool[this.row[i]]; } }),
);
const results = data.rows.map((row) => {
  const result = Object.assign(new Result(), { row, firstFailure: failuresBefore, isOpen: false });
  failuresBefore += result.kinds.length;
  return result;
});

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  // Just over the limit must not read as 100%.
  return `${brief(share > 1 ? Math.max(100 * share, 101) : 100 * share)}%`;
}

const mark = (status) => html("span", { class: `mark ${status}` }, data.marks[status][0]);
const ifRun = (result, value) => (result.cases ? value : null);
const shareCell = (share) => html("span", share > 1 ? { class: "over" } : {}, percent(share));
const COLUMNS = [
  { title: "Status", key: (r) => STATUSES.indexOf(r.status), show: (_, r) => [mark(r.status), ` ${words(r.status)}`] },
  { title: "Backend", key: (r) => r.backend },
  { title: "Operator", key: (r) => r.op },
  { title: "Dtypes", key: (r) => r.dtypes.join(", ") },
  { title: "Entry", key: (r) => `${r.chip ?? ""} ${r.entry}`, show: (text) => html("code", {}, text) },
  { title: "Cases", figure: true, key: (r) => ifRun(r, r.cases), show: whole },
  { title: "Elements judged", figure: true, key: (r) => ifRun(r, r.elements - r.open), show: whole },
  { title: "Open", figure: true, key: (r) => ifRun(r, r.open / (r.elements || 1)), show: percent },
  { title: "Worst ULP", figure: true, key: (r) => r.ulp, show: brief },
  { title: "Of allowed", figure: true, key: (r) => r.share, show: shareCell },
];
let order = null;
let shown = PAGE;

function list(pairs) {
  const given = pairs.filter(([, value]) => value);
  return html("dl", {}, given.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function facts(r) {
  const sorts = `${whole(r.cases - r.drawn - r.stored)} directed, ${whole(r.drawn)} drawn, ${r.stored} stored`;
  return list([
    ["entry", r.entry],
    ["spec file", r.spec],
    ["chip", r.chip],
    ["device", r.device],
    ["not tested", r.reason],
    ["cases", r.cases && `${sorts}, in ${r.seconds} s`],
    ["declined", r.declined && `${whole(r.declined)} cases`],
    ["elements", r.cases && `${whole(r.elements - r.open)} judged, ${whole(r.open)} open`],
    ["excused", r.excused && `${whole(r.excused)} elements, for rounding that float32 cannot avoid`],
    ["override", r.override],
    ...r.waived.map(([id, kind, cases, why]) => ["waived", `${words(kind)} in ${cases} cases: ${why} (${id})`]),
    ["against", r.against],
    ["case digest", r.digest],
  ]);
}

const outright = document.querySelectorAll("#failures .failure");
const inflated = [];

async function inflate(parcel) {
  const bytes = Uint8Array.from(atob(parcel), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function failureCard(number, kind) {
  if (number < outright.length) return outright[number].cloneNode(true);
  const place = number - outright.length;
  const parcel = Math.floor(place / data.parcelSize);
  const holder = html("div", {}, html("p", {}, `A failure of kind ${words(kind)}. Its details are in report.json.`));
  if (parcel < data.parcels.length) {
    inflated[parcel] ??= inflate(data.parcels[parcel]);
    // A card is markup from the same escaping template as those that the page shows outright.
    inflated[parcel].then((cards) => (holder.innerHTML = cards[place % data.parcelSize]));
  }
  return holder;
}

function detail(r) {
  const chips = (names) => names.map((name) => html("span", { class: "chip" }, name));
  const covered = list(r.covered.map(([aspect, names]) => [aspect, chips(names)]));
  const parts = [
    html("div", { class: "lists" }, facts(r), covered),
    html("div", { class: "charts" }, r.histogram && histogramChart(r), r.inputs.length && curveChart(r)),
    ...r.kinds.map((kind, i) => failureCard(r.firstFailure + i, kind)),
  ];
  return html("tr", { class: "detail" }, html("td", { colspan: COLUMNS.length }, parts));
}

function rows(r) {
  const cells = COLUMNS.map(({ key, show = String, figure }) =>
    html("td", figure ? { class: "figure" } : {}, key(r) === null ? "" : show(key(r), r)),
  );
  const row = html("tr", { class: "result", tabindex: 0, "aria-expanded": r.isOpen }, cells);
  row.onclick = () => {
    r.isOpen = !r.isOpen;
    row.setAttribute("aria-expanded", r.isOpen);
    if (r.isOpen) row.after(detail(r));
    else row.nextSibling.remove();
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  return r.isOpen ? [row, detail(r)] : [row];
}

function matching() {
  const text = form.elements.text.value.toLowerCase();
  const wanted = FILTERS.map((name) => [name, form.elements[name].value]).filter(([, value]) => value);
  const found = results.filter(
    (r) => wanted.every(([name, value]) => r[name] === value) && (!text || `${r.chip ?? ""} ${r.entry}`.toLowerCase().includes(text)),
  );
  if (!order) return found;
  const key = (r) => order.column.key(r) ?? -1;
  return found.sort((a, b) => order.sign * ((key(a) > key(b)) - (key(a) < key(b))));
}

function chosen() {
  return [...new FormData(form)].filter(([, value]) => value);
}

function draw() {
  const found = matching();
  body.replaceChildren(...found.slice(0, shown).flatMap(rows));
  count(found, shown);
}

function count(found, limit) {
  const filters = chosen().map(([name, value]) => `${name} ${value}`).join(", ");
  const first = found.length > limit ? `; the first ${whole(limit)} are shown` : "";
  byId("count").textContent =
    `${whole(found.length)} of ${whole(results.length)} results${filters && ` (${filters})`}${first}`;
  byId("more").hidden = found.length <= limit;
  byId("more").textContent = `Show ${whole(Math.min(found.length - limit, 5 * PAGE))} more`;
}

function filter(wanted, open) {
  for (const name of [...FILTERS, "text"]) {
    const [field, value] = [form.elements[name], wanted.get(name) ?? ""];
    // A value that no result has must select nothing, rather than everything.
    if (field.options && ![...field.options].some((o) => o.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
  shown = PAGE;
  const found = matching();
  if (open || found.length === 1) found.slice(0, shown).forEach((r) => (r.isOpen = true));
  draw();
}

function follow() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (![...FILTERS, "text", "open"].some((name) => wanted.has(name))) return false;
  filter(wanted, wanted.has("open"));
  byId("results").scrollIntoView();
  return true;
}

function headings() {
  const cells = COLUMNS.map((column) => {
    const cell = html("th", column.figure ? { class: "figure" } : {}, html("button", {}, column.title));
    cell.onclick = () => {
      order = { column, sign: order?.column === column ? -order.sign : column.figure ? -1 : 1 };
      cells.forEach((other) => other.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
      draw();
    };
    return cell;
  });
  return html("tr", {}, cells);
}

function listen() {
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    const wanted = new URLSearchParams(chosen());
    history.replaceState(null, "", `#${String(wanted) || "results"}`);
    filter(wanted);
  };
  byId("clear").onclick = () => (form.reset(), form.oninput());
  byId("more").onclick = () => ((shown += 5 * PAGE), draw());
  byId("expand").onclick = ({ target }) => {
    const open = target.textContent === "Open all";
    (open ? matching().slice(0, shown) : results).forEach((r) => (r.isOpen = open));
    target.textContent = open ? "Close all" : "Open all";
    draw();
  };
  for (const matrix of document.querySelectorAll(".matrix")) {
    matrix.tBodies[0].onclick = ({ target }) => {
      const cell = target.closest("th, td[class]:not(.left_out)");
      if (!cell) return;
      const wanted = { backend: matrix.dataset.backend, op: cell.parentNode.cells[0].textContent };
      if (cell.cellIndex) wanted.dtype = matrix.rows[0].cells[cell.cellIndex].title;
      location.hash = new URLSearchParams(wanted);
      follow();
    };
  }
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

const choices = { dtype: data.dtypes, status: STATUSES.filter((s) => results.some((r) => r.status === s)) };
for (const name of FILTERS) {
  for (const value of choices[name] ?? [...new Set(results.map((r) => r[name]))].sort()) {
    form.elements[name].add(new Option(name === "status" ? words(value) : value, value));
  }
}
byId("table").tHead.append(headings());
form.hidden = byId("table").parentNode.hidden = false;
listen();
if (!follow()) draw();
