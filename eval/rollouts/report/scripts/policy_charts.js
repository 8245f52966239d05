// Charts of whole policies. Each function takes figures and returns an SVG element.

import { chart, label, levels, linear, polyline, segment } from "report/charts.js";
import { colourOf, svg } from "report/dom.js";
import { asPercent } from "report/figures.js";

const MILESTONES = { M25: "¼ done", M50: "½ done", M75: "¾ done", judged_success: "Succeeded" };

const letter = (row) => (row + 10).toString(36).toUpperCase();
const legendOf = (standings) =>
  standings.map(({ policy }, row) => [policy, `${letter(row)}: ${policy}`]);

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

export function intervalBar({ value, low, high }, top, policy) {
  const x = (figure) => `${(100 * figure) / top}%`;
  const interval = { x: x(low), y: 3, width: x(high - low), height: 10, rx: 5 };
  return svg(
    "svg",
    { class: "bar", style: colourOf(policy), "aria-hidden": true },
    svg("rect", { y: 6, width: "100%", height: 4, rx: 2, fill: "var(--rule)" }),
    low != null && svg("rect", { ...interval, fill: "var(--colour)", class: "faint" }),
    svg("circle", { cx: x(value), cy: 8, r: 6.5, class: "dot" }),
  );
}

export function coverageChart(standings) {
  const height = Math.max(250, 15 * standings.length + 40);
  const x = linear(0, 4, 44, 580);
  const y = linear(0, 1, height - 28, 10);
  const ends = apart(standings.map(({ means }) => y(means.judged_success.value)), y(0));

  function line({ policy, means }, row) {
    const points = Object.keys(MILESTONES).map((name, at) => [x(at + 1), y(means[name].value)]);
    const dots = Object.entries(MILESTONES).map(([name, text], at) => {
      const { value, low, high } = means[name];
      const tip = `${policy}, ${text}: ${asPercent(value)} (${asPercent(low)} to ${
        asPercent(high)
      })`;
      const [cx, cy] = points[at];
      return svg("circle", { cx, cy, r: 4.5, class: "dot" }, svg("title", {}, tip));
    });
    const name = label(x(4) + 12, ends[row], letter(row), "start", { class: "name" });
    return svg(
      "g",
      { style: colourOf(policy) },
      polyline([[x(0), y(1)], ...points], "line"),
      dots,
      name,
    );
  }
  return chart(
    { width: 640, height, title: "Milestone coverage", legend: legendOf(standings) },
    levels(y, x(0), x(4), 1, asPercent),
    ["Start", ...Object.values(MILESTONES)].map((text, at) => label(x(at), height - 10, text)),
    standings.map(line),
  );
}

/** Capability against adaptation, divided at the policies' means. */
export function quadrantChart(standings) {
  const x = linear(0, 100, 52, 620);
  const y = linear(0, 100, 330, 12);
  const centre = (name) =>
    standings.reduce((sum, s) => sum + s.means[name].value, 0) / standings.length;

  function dot({ policy, means: { capability: across, adaptation: up } }, row) {
    const [cx, cy] = [x(across.value), y(up.value)];
    return svg(
      "g",
      { style: colourOf(policy) },
      across.low != null && segment(x(across.low), cy, x(across.high), cy, "line faint"),
      up.low != null && segment(cx, y(up.low), cx, y(up.high), "line faint"),
      svg("circle", { cx, cy, r: 7, class: "dot" }),
      label(cx + 9, cy + 12, letter(row), "start", { class: "name" }),
    );
  }
  const title = "Capability against Chinese adaptation";
  return chart(
    { width: 640, height: 376, title, legend: legendOf(standings) },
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
    standings.map(dot),
  );
}
