
// What an opened result shows: its failures, its counts and its charts.

const words = (name) => name.replaceAll("_", " ");

// Numbers in text go by their values, so that "17 to 64" comes before "1,025 to 4,096".
const collator = new Intl.Collator("en", { numeric: true });
const naturally = (a, b) => collator.compare(a.replaceAll(",", ""), b.replaceAll(",", ""));

// A field is looked up in the pool only when it is read, which most never are.
class Result {
  get judged() {
    return this.elements - this.open - this.waivedElements;
  }
}
data.fields.forEach((field, i) =>
  Object.defineProperty(Result.prototype, field, { get() { return data.pool[this.row[i]]; } }),
);
const results = data.rows.map((row, number) => Object.assign(new Result(), { row, number }));

function list(pairs) {
  const given = pairs.filter(([, value]) => value);
  return html("dl", {}, given.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function facts(r) {
  const sorts = `${whole(r.cases - r.drawn - r.stored)} directed, ${whole(r.drawn)} drawn, ${r.stored} stored`;
  const waived = r.waivedElements ? `, ${whole(r.waivedElements)} waived` : "";
  return list([
    ["entry", r.entry],
    ["spec file", r.spec],
    ["chip", r.chip],
    ["device", r.device],
    ["cases that ran", r.cases && `${sorts}, in ${r.seconds} s`],
    ...r.limits.map((limit, i) => [i ? "" : "limits", limit]),
    ["elements", r.cases && `${whole(r.judged)} judged, ${whole(r.open)} open${waived}`],
    ["worst error", r.worstAt && `${brief(r.ulp)} ULP: ${r.worstAt}`],
    ["sensitivity", r.sensitivity && (r.sensitivity < 1 ? `a relative error of ${r.sensitivity} over a whole output would have failed` : "none: an output of zeros would have passed")],
    ["excused", r.excused && `${whole(r.excused)} elements, for rounding that float32 cannot avoid`],
    ["override", r.override],
    ...r.waived.map(([id, kind, cases, why]) => ["waived", `${words(kind)} in ${cases} cases: ${why} (${id})`]),
    ["against", r.against],
    ["case digest", r.digest],
  ]);
}

const outright = document.querySelectorAll("#failures .failure");
const inflated = [];

async function inflate(batch) {
  const bytes = Uint8Array.from(atob(batch), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function failureCard(number, headline) {
  if (number < outright.length) {
    const copy = outright[number].cloneNode(true);
    copy.removeAttribute("id");
    return copy;
  }
  const place = number - outright.length;
  const batch = Math.floor(place / data.batchSize);
  const holder = html("div", {}, html("p", {}, `${headline}. Its details are in report.json.`));
  if (batch < data.batches.length) {
    inflated[batch] ??= inflate(data.batches[batch]);
    // A card is markup from the same escaping template as those that the page shows outright.
    inflated[batch].then((cards) => {
      holder.innerHTML = cards[place % data.batchSize];
      if (`#${holder.firstElementChild.id}` === location.hash) holder.firstElementChild.focus();
    });
  }
  return holder;
}

function curves(r) {
  const sameEntry = (other) => ["entry", "op", "dtypes", "chip"].every((field) => other[field] === r[field]);
  return [r, ...results.filter((other) => other !== r && sameEntry(other) && other.inputs.length)];
}

function detail(r) {
  const chips = (names) => names.toSorted(naturally).map((name) => html("span", { class: "chip" }, name));
  const covered = list(r.covered.map(([aspect, names]) => [aspect, chips(names)]));
  return [
    ...r.cards.map((number, i) => failureCard(number, r.headlines[i])),
    html("div", { class: "lists" }, facts(r), covered),
    html("div", { class: "charts" }, r.histogram && histogramChart(r), r.inputs.length && curveChart(curves(r))),
  ];
}

addEventListener("click", async ({ target }) => {
  if (!target.matches?.(".copy")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command); // for Ctrl+C, where the browser lets no page copy
  const copied = await navigator.clipboard?.writeText(command.textContent).then(() => true, () => false);
  target.textContent = copied ? "Copied" : "Selected";
  target.onblur = () => (target.textContent = "Copy");
});
