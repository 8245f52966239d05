// Charts of progress over an episode.

import { chart, label, levels, linear, polyline, segment } from "report/charts.js";
import { timesOf } from "report/data.js";
import { colourOf, svg } from "report/dom.js";
import { asPercent } from "report/figures.js";

export const PLOT = { width: 600, height: 200, left: 48, right: 588 };

function lines(curve, x, y, weight = "") {
  const times = timesOf(curve);
  const points = (values) => values.map((value, at) => [x(times[at]), y(value)]);
  return [
    polyline(points(curve.raw), "line thin faint"),
    polyline(points(curve.path).slice(0, curve.end + 1), `line ${weight}`),
  ];
}

/** Its stalls and regressions, and its idle ending, which the figures do not count. */
function shading(curve, x, y) {
  const times = timesOf(curve);
  const last = times.length - 1;
  const idle = curve.end < last ? [{ kind: "uncounted", start: curve.end, end: last }] : [];
  return [...curve.spans, ...idle].map(({ kind, start, end }) => {
    const [left, right] = [x(times[start]), x(times[end])];
    return svg("rect", { class: kind, x: left, width: right - left, y: y(1), height: y(0) - y(1) });
  });
}

function spread(curve, x, y) {
  const edge = (side) =>
    timesOf(curve).map((time, at) => [
      x(time),
      y(Math.min(1, Math.max(0, curve.raw[at] + side * curve.spread[at]))),
    ]);
  return svg("polygon", { class: "band", points: [...edge(1), ...edge(-1).reverse()].join(" ") });
}

export function sparkline(curve) {
  const [x, y] = [linear(0, timesOf(curve).at(-1), 0, 96), linear(0, 1, 29, 1)];
  const attributes = { class: "spark", "aria-hidden": true };
  return svg("svg", attributes, shading(curve, x, y), lines(curve, x, y, "thin"));
}

/** The episodes' curves up to time `end`, and a function that moves the cursor. */
export function curveChart(episodes, end) {
  const { width, height, left, right } = PLOT;
  const x = linear(0, end, left, right);
  const y = linear(0, 1, height - 24, 10);
  const tick = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => end / step <= 9) ?? end;
  const ticks = Array.from({ length: Math.floor(end / tick) + 1 }, (_, at) => at * tick);
  const [{ curve: first }, isAlone] = [episodes[0], episodes.length === 1];
  const cursor = segment(0, y(0), 0, y(1), "cursor");
  const dots = episodes.map(() => svg("circle", { r: 5.5, class: "dot" }));
  const legend = isAlone ? [] : episodes.map(({ policy }) => [policy, policy]);
  const element = chart(
    { width, height, title: "Progress over time", legend },
    levels(y, left, right, 1, asPercent),
    ticks.map((time) => label(x(time), height - 10, first.seconds ? `${time} s` : String(time))),
    isAlone && [first.spread && spread(first, x, y), shading(first, x, y)],
    cursor,
    episodes.map(({ curve, policy }, at) =>
      svg("g", { style: isAlone ? null : colourOf(policy) }, lines(curve, x, y), dots[at])
    ),
  );

  /** `points` has the point of each curve that is on show. */
  function moveCursor(time, points) {
    cursor.setAttribute("transform", `translate(${x(time)})`);
    episodes.forEach(({ curve }, at) => {
      dots[at].setAttribute("cx", x(timesOf(curve)[points[at]]));
      dots[at].setAttribute("cy", y(curve.path[points[at]]));
    });
  }
  return { element, moveCursor };
}
