"use strict";
// The error histogram and the error curve of one result. Text only ever becomes a text node.

const data = JSON.parse(document.getElementById("data").textContent);
const PLOT = { left: 46, right: 510, top: 18, bottom: 150 };

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const whole = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

function brief(value) {
  const size = Math.abs(value);
  const text = size && (size < 1e-3 || size >= 1e5) ? value.toExponential(1) : +value.toPrecision(size < 1000 ? 3 : 5);
  return String(text).replace("e+", "e");
}

function chart(title, note, shapes) {
  const picture = svg("svg", { viewBox: "0 0 520 186", role: "img", "aria-label": title }, shapes);
  const caption = html("figcaption", {}, html("b", {}, title), html("span", { class: "quiet" }, note));
  return html("figure", {}, caption, picture);
}

const rule = (y) => svg("path", { class: "grid", d: `M${PLOT.left} ${y}H${PLOT.right}` });
const label = (x, y, text, kind = "") => svg("text", { x, y, class: kind }, text);

function histogramChart(r) {
  const histogram = [...r.histogram.slice(0, -1), r.histogram.at(-1) - r.unmeasured, r.unmeasured];
  const names = ["none", ...data.edges.map((edge) => `≤${edge}`), "more", "no size"];
  const width = (PLOT.right - PLOT.left) / histogram.length;
  const scale = (PLOT.bottom - PLOT.top) / Math.log1p(Math.max(1, ...histogram));
  const bins = histogram.flatMap((count, i) => {
    const x = PLOT.left + i * width;
    const height = scale * Math.log1p(count);
    const y = PLOT.bottom - height;
    const tip = svg("title", {}, `${whole(count)} elements`);
    return [
      svg("rect", { class: "bin", x: x + 5, y, width: width - 10, height, rx: 2 }, tip),
      count && label(x + width / 2, y - 4, compact(count)),
      label(x + width / 2, PLOT.bottom + 15, names[i]),
    ];
  });
  const axis = label((PLOT.left + PLOT.right) / 2, 182, "error in ULP (none: correctly rounded)");
  return chart("Elements by error", " in all cases, on a logarithmic scale", [rule(PLOT.bottom), axis, ...bins]);
}

// Each side of the axis has a step for each power of two from 2^-12 to 2^20, and one at each end.
const SIDE = 34;
const xAt = (steps) => PLOT.left + ((steps + SIDE) / (2 * SIDE)) * (PLOT.right - PLOT.left);

function stretchOf([low, high]) {
  const power = Math.ceil(Math.log2(Math.max(-low, high)));
  const far = Math.min(Math.max(power + 13, 1), SIDE);
  return high > 0 ? [xAt(far - 1), xAt(far)] : [xAt(-far), xAt(1 - far)];
}

// `results` are those of one entry, on each backend that has a curve. The first is the opened one.
function curveChart(results) {
  const [own] = results;
  const y = (share) => PLOT.bottom - share * (PLOT.bottom - PLOT.top);
  const height = (text, i) => y((text.charCodeAt(i) - "?".charCodeAt(0)) / data.steps);
  const stretches = own.inputs.map(stretchOf);
  const edge = stretches.map(([from, to], i) => `${from} ${height(own.allowed, i)}H${to}`).join("L");
  const shapes = [svg("path", { class: "band", d: `M${edge}V${PLOT.bottom}H${stretches[0][0]}Z` })];
  let last = Infinity;
  for (const tick of [0, 0.5, 1, 2, 4, ...Array.from({ length: 30 }, (_, k) => 10 ** (k + 1))]) {
    const at = y(Math.log1p(tick) / Math.log1p(own.top));
    if (tick > own.top || last - at < 18) continue;
    shapes.push(rule(at), label(PLOT.left - 6, at + 4, brief(tick), "end"));
    last = at;
  }
  for (const tick of [-1e4, -100, -1, -0.01, 0, 0.01, 1, 100, 1e4]) {
    const at = xAt(tick && Math.sign(tick) * (Math.log2(Math.abs(tick)) + 13));
    shapes.push(
      svg("path", { class: "grid", d: `M${at} ${tick ? PLOT.bottom : PLOT.top}V${PLOT.bottom + 4}` }),
      label(at, PLOT.bottom + 15, whole(tick), "tick"),
    );
  }
  shapes.push(svg("path", { class: "limit", d: `M${edge}` }));
  for (const r of results.toReversed()) {
    const series = r === own ? "" : " other";
    r.inputs.forEach((range, i) => {
      const [from, to] = stretchOf(range);
      const [cx, cy] = [(from + to) / 2, height(r.worst, i)];
      const tip = svg("title", {}, `${r.backend}, inputs from ${range[0]} to ${range[1]}`);
      shapes.push(
        r.wrong[i] === "x"
          ? svg("path", { class: `cross${series}`, d: `M${cx - 3} ${cy - 3}l6 6m0 -6l-6 6` }, tip)
          : svg("circle", { class: `dot${series}`, cx, cy, r: series ? 2.6 : 2 }, tip),
      );
    });
  }
  shapes.push(label((PLOT.left + PLOT.right) / 2, 182, "input, on a logarithmic scale"));
  const others = results.slice(1).map((r) => r.backend).join(", ");
  const key = ` in ULP. ● ${own.backend}${others && `, ○ ${others}`}; shaded: allowed; ✕: has wrong elements`;
  return chart("Worst error by input, at the default attributes only", key, shapes);
}
