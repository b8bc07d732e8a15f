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

function histogramChart({ histogram }) {
  const names = ["none", ...data.edges.map((edge) => `≤${edge}`), "more"];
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
  return chart("Elements by error", " on a logarithmic scale", [rule(PLOT.bottom), axis, ...bins]);
}

function curveChart({ inputs, top, worst, allowed, wrong }) {
  const width = (PLOT.right - PLOT.left) / inputs.length;
  const x = (i) => PLOT.left + i * width;
  const y = (share) => PLOT.bottom - share * (PLOT.bottom - PLOT.top);
  const height = (text, i) => y((text.charCodeAt(i) - "?".charCodeAt(0)) / data.steps);
  const edge = inputs.map((_, i) => `${x(i)} ${height(allowed, i)}H${x(i + 1)}`).join("L");
  const shapes = [svg("path", { class: "band", d: `M${edge}V${PLOT.bottom}H${PLOT.left}Z` })];
  let last = Infinity;
  for (const tick of [0, 0.5, 1, 2, 4, ...Array.from({ length: 30 }, (_, k) => 10 ** (k + 1))]) {
    const at = y(Math.log1p(tick) / Math.log1p(top));
    if (tick > top || last - at < 18) continue;
    shapes.push(rule(at), label(PLOT.left - 6, at + 4, brief(tick), "end"));
    last = at;
  }
  shapes.push(svg("path", { class: "limit", d: `M${edge}` }));
  const every = Math.ceil(inputs.length / 8);
  inputs.forEach(([low, high], i) => {
    const [cx, cy] = [x(i + 0.5), height(worst, i)];
    const tip = svg("title", {}, `inputs from ${low} to ${high}`);
    shapes.push(
      wrong[i] === "x"
        ? svg("path", { class: "cross", d: `M${cx - 3} ${cy - 3}l6 6m0 -6l-6 6` }, tip)
        : svg("circle", { class: "dot", cx, cy, r: 2 }, tip),
    );
    if (i % every === every >> 1) shapes.push(label(cx, PLOT.bottom + 15, brief(low)));
  });
  shapes.push(label((PLOT.left + PLOT.right) / 2, 182, "input, by powers of two, at the default attributes"));
  return chart("Worst error by input", " in ULP; shaded: allowed, ✕: has wrong elements", shapes);
}
