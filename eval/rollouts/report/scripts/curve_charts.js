// Charts of progress over an episode.

import { chart, label, levels, linear, polyline, segment } from "report/charts.js";
import { nthColour, svg } from "report/dom.js";
import { asPercent } from "report/figures.js";
import { pointAt, timesOf } from "report/time.js";

/** The space beside the plot, which the film strip and the slider under it also leave. */
export const MARGINS = { left: 42, right: 16 };

const HEIGHT = 160;
const TICK_SPACING = 56; // the fewest pixels between two times on the axis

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
  const attributes = { class: "spark", viewBox: "0 0 96 30", "aria-hidden": true };
  return svg("svg", attributes, shading(curve, x, y), lines(curve, x, y, "thin"));
}

function ticksUpTo(end, length) {
  const isWide = (step) => (length * step) / end >= TICK_SPACING;
  const step = [1, 2, 5, 10, 20, 50, 100, 200, 500].find(isWide) ?? end;
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, at) => at * step);
}

/** The episodes' curves up to time `end`, and a function that moves the cursor to a time. */
export function curveChart(episodes, end, width) {
  const [left, right] = [MARGINS.left, width - MARGINS.right];
  const x = linear(0, end, left, right);
  const y = linear(0, 1, HEIGHT - 24, 10);
  const [{ curve: first }, isAlone] = [episodes[0], episodes.length === 1];
  const cursor = segment(0, y(0), 0, y(1), "cursor");
  const dots = episodes.map(() => svg("circle", { r: 5.5, class: "dot" }));
  const names = episodes.map(({ policy }, at) => ({ text: policy, colour: nthColour(at) }));
  const tick = (time) => label(x(time), HEIGHT - 10, first.seconds ? `${time} s` : String(time));
  const element = chart(
    { width, height: HEIGHT, title: "Progress over time", legend: isAlone ? [] : names },
    levels(y, left, right, 1, asPercent),
    ticksUpTo(end, right - left).map(tick),
    isAlone && [first.spread && spread(first, x, y), shading(first, x, y)],
    cursor,
    episodes.map(({ curve }, at) =>
      svg("g", { style: nthColour(at) }, lines(curve, x, y), dots[at])
    ),
  );

  function moveCursor(time) {
    cursor.setAttribute("transform", `translate(${x(time)})`);
    episodes.forEach((episode, at) => {
      const point = pointAt(episode, time);
      dots[at].setAttribute("cx", x(timesOf(episode.curve)[point]));
      dots[at].setAttribute("cy", y(episode.curve.path[point]));
    });
  }
  return { element, moveCursor };
}
