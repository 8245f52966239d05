// The pictures: each function takes figures and returns an SVG element.

const linear = (from, to, start, end) => (value) =>
  start + ((value - from) / (to - from || 1)) * (end - start);
const polyline = (points, classes) => svg("polyline", { class: classes, points: points.join(" ") });
const segment = (x1, y1, x2, y2, classes) => svg("line", { x1, y1, x2, y2, class: classes });
const label = (x, y, text, anchor = "middle", more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle", ...more }, text);
const shortened = (name) => (name.length > 20 ? `${name.slice(0, 19)}…` : name);
const chart = (width, height, title, ...children) =>
  svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    children,
  );

/** Level lines at each quarter of `top`, with their values on the left. */
function levels(y, left, right, top, text) {
  return [0, 0.25, 0.5, 0.75, 1].map((part) => [
    segment(left, y(part * top), right, y(part * top), "grid"),
    label(left - 7, y(part * top), text(part * top), "end"),
  ]);
}
const asPercent = (value) => `${Math.round(100 * value)}%`;

/** Heights for labels, as near as can be to those wanted without touching or passing `bottom`. */
function apart(wanted, bottom, gap = 15) {
  const order = wanted.map((_, at) => at).sort((a, b) => wanted[a] - wanted[b]);
  const placed = [];
  let above = -Infinity;
  order.forEach((at, rank) => {
    const lowest = bottom - gap * (order.length - 1 - rank);
    above = placed[at] = Math.min(lowest, Math.max(wanted[at], above + gap));
  });
  return placed;
}

function intervalBar({ value, low, high }, top, policy) {
  const x = (figure) => `${(100 * figure) / top}%`;
  return svg(
    "svg",
    { class: "bar", style: colourOf(policy), "aria-hidden": true },
    svg("rect", { y: 6, width: "100%", height: 4, rx: 2, fill: "var(--rule)" }),
    low != null &&
      svg("rect", {
        x: x(low),
        y: 3,
        width: x(high - low),
        height: 10,
        rx: 5,
        fill: "var(--colour)",
        class: "faint",
      }),
    svg("circle", { cx: x(value), cy: 8, r: 6.5, class: "dot" }),
  );
}

function coverageChart(standings) {
  const milestones = ["M25", "M50", "M75", "M100"];
  const height = Math.max(250, 15 * standings.length + 40);
  const x = linear(0, 4, 44, 480);
  const y = linear(0, 1, height - 28, 10);
  const names = apart(
    standings.map(({ means }) => y(means.M100.value)),
    y(0),
  );
  return chart(
    640,
    height,
    "Milestone coverage",
    levels(y, x(0), x(4), 1, asPercent),
    ["Start", "¼ done", "½ done", "¾ done", "Done"].map((text, at) =>
      label(x(at), height - 8, text),
    ),
    standings.map(({ policy, means }, row) => {
      const shares = [1, ...milestones.map((name) => means[name].value)];
      return svg(
        "g",
        { style: colourOf(policy) },
        polyline(
          shares.map((value, at) => [x(at), y(value)]),
          "line",
        ),
        milestones.map((name, at) => {
          const { value, low, high } = means[name];
          const tip = `${policy}, ${name}: ${asPercent(value)} (${asPercent(low)} to ${asPercent(high)})`;
          return svg(
            "circle",
            { cx: x(at + 1), cy: y(value), r: 4.5, class: "dot" },
            svg("title", {}, tip),
          );
        }),
        label(x(4) + 12, names[row], shortened(policy), "start", { class: "name" }),
      );
    }),
  );
}

/** Capability against adaptation, divided at the policies' means. */
function quadrantChart(standings) {
  const x = linear(0, 100, 52, 620);
  const y = linear(0, 100, 330, 12);
  const centre = (name) =>
    standings.reduce((sum, s) => sum + s.means[name].value, 0) / standings.length;
  return chart(
    640,
    376,
    "Capability against Chinese adaptation",
    levels(y, x(0), x(100), 100, String),
    [0, 25, 50, 75, 100].map((value) => label(x(value), 345, String(value))),
    label(x(50), 366, "Capability (dashed: the mean of the policies)"),
    label(0, 0, "Chinese adaptation", "middle", { transform: `translate(9 ${y(50)}) rotate(-90)` }),
    segment(x(centre("capability")), y(0), x(centre("capability")), y(100), "divider"),
    segment(x(0), y(centre("adaptation")), x(100), y(centre("adaptation")), "divider"),
    label(x(1), y(96), "adapts, less capable", "start"),
    label(x(99), y(96), "leads on both", "end"),
    label(x(1), y(4), "trails on both", "start"),
    label(x(99), y(4), "capable, adapts less", "end"),
    standings.map(({ policy, means: { capability: across, adaptation: up } }) => {
      const [cx, cy] = [x(across.value), y(up.value)];
      const [shift, anchor] = across.value > 75 ? [-9, "end"] : [9, "start"];
      return svg(
        "g",
        { style: colourOf(policy) },
        across.low != null && segment(x(across.low), cy, x(across.high), cy, "line faint"),
        up.low != null && segment(cx, y(up.low), cx, y(up.high), "line faint"),
        svg("circle", { cx, cy, r: 7, class: "dot" }),
        label(cx + shift, cy - 12, shortened(policy), anchor, { class: "name" }),
      );
    }),
  );
}

/** When each point of a curve is: in seconds, or with no video, by its number. */
const timesOf = (curve) => curve.seconds ?? curve.path.map((_, point) => point);

/** A curve with its stalls and regressions shaded, and faint where it no longer counts. */
function curveMarks(curve, x, y, weight = "") {
  const times = timesOf(curve);
  const points = (values) => values.map((value, at) => [x(times[at]), y(value)]);
  const shade = ({ kind, start, end }) =>
    svg("rect", {
      class: kind,
      x: x(times[start]),
      width: x(times[end]) - x(times[start]),
      y: y(1),
      height: y(0) - y(1),
    });
  const last = times.length - 1;
  return [
    curve.spans.map(shade),
    curve.end < last && shade({ kind: "uncounted", start: curve.end, end: last }),
    polyline(points(curve.raw), "line thin faint"),
    polyline(points(curve.path).slice(0, curve.end + 1), `line ${weight}`),
  ];
}

function sparkline(curve) {
  const x = linear(0, timesOf(curve).at(-1), 0, 96);
  const attributes = { class: "spark", "aria-hidden": true };
  return svg("svg", attributes, curveMarks(curve, x, linear(0, 1, 29, 1), "thin"));
}

const CURVE_CHART = { width: 600, height: 200, left: 42, right: 588 };

/** One episode's curve, and a function that moves its cursor to a point. */
function curveChart(curve) {
  const { width, height, left, right } = CURVE_CHART;
  const times = timesOf(curve);
  const x = linear(0, times.at(-1), left, right);
  const y = linear(0, 1, height - 24, 10);
  const edge = (side) =>
    curve.raw.map((value, at) => [
      x(times[at]),
      y(Math.min(1, Math.max(0, value + side * curve.spread[at]))),
    ]);
  const tick =
    [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => times.at(-1) / step <= 9) ?? times.at(-1);
  const ticks = Array.from({ length: Math.floor(times.at(-1) / tick) + 1 }, (_, at) => at * tick);
  const dot = svg("circle", { r: 5.5, class: "dot" });
  const cursor = svg("g", {}, segment(0, y(0), 0, y(1), "cursor"), dot);
  const element = chart(
    width,
    height,
    "Progress over time",
    levels(y, left, right, 1, asPercent),
    ticks.map((time) => label(x(time), height - 10, curve.seconds ? `${time} s` : String(time))),
    curve.spread &&
      svg("polygon", { class: "band", points: [...edge(1), ...edge(-1).reverse()].join(" ") }),
    curveMarks(curve, x, y),
    cursor,
  );
  function moveCursor(point) {
    cursor.setAttribute("transform", `translate(${x(times[point])})`);
    dot.setAttribute("cy", y(curve.path[point]));
  }
  return { element, moveCursor };
}
