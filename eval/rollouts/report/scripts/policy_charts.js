// Charts of whole policies. Each function takes figures and a width, and returns an SVG element.

import {
  chart,
  label,
  levels,
  LINE_HEIGHT,
  linear,
  nameLabel,
  polyline,
  segment,
  textWidth,
  wrapped,
} from "report/charts.js";
import { colourOf, svg } from "report/dom.js";
import { asPercent } from "report/figures.js";

const MILESTONES = { M25: "¼ done", M50: "½ done", M75: "¾ done", success: "Success" };
const COLUMN_GAP = 10;
const STEP_NUMBER = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 4,
});

const letter = (row) => (row + 10).toString(36).toUpperCase();

function tooltip(subject, { value, low, high }) {
  const interval = low == null ? "" : ` (${asPercent(low)} to ${asPercent(high)})`;
  return svg("title", {}, `${subject}: ${asPercent(value)}${interval}`);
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

/** One share as a bar with its value on it, and its interval under it. */
function shareBar(mean, subject, left, right, middle) {
  const x = linear(0, 1, left, right);
  const bar = (share, classes) =>
    svg("rect", { x: left, y: middle - 9, width: x(share) - left, height: 18, class: classes });
  return svg(
    "g",
    {},
    bar(1, "track"),
    mean && [bar(mean.value, "share"), tooltip(subject, mean)],
    mean?.low != null && segment(x(mean.low), middle + 11, x(mean.high), middle + 11, "whisker"),
    label(left + 5, middle + 1, mean ? asPercent(mean.value) : "–", "start", { class: "value" }),
  );
}

/** A row of bars for each policy. `sources` says what each column rests on, by its figure. */
export function coverageChart(standings, sources, width) {
  const names = Object.keys(MILESTONES).filter((name) => name in sources);
  const longest = Math.max(...standings.map(({ policy }) => textWidth(policy)));
  // A name stands beside its bars if that leaves them room, and otherwise above them.
  const left = width - longest - 12 >= 80 * names.length ? longest + 12 : 0;
  const column = linear(0, names.length, left, width + COLUMN_GAP);
  let top = 2 * LINE_HEIGHT + 8;

  const rows = standings.map(({ policy, means }) => {
    const lines = wrapped(policy, width - 6);
    const name = nameLabel(2, top, lines, null);
    if (!left) top += LINE_HEIGHT * lines.length + 3;
    const middle = top + LINE_HEIGHT / 2;
    const bars = names.map((figure, at) => {
      const subject = `${policy}, ${MILESTONES[figure]}`;
      return shareBar(means[figure], subject, column(at), column(at + 1) - COLUMN_GAP, middle);
    });
    top += LINE_HEIGHT + 14;
    return svg("g", { style: colourOf(policy) }, name, bars);
  });
  const headings = names.map((name, at) => [
    label(column(at + 0.5) - COLUMN_GAP / 2, 8, MILESTONES[name], "middle", { class: "value" }),
    label(column(at + 0.5) - COLUMN_GAP / 2, 8 + LINE_HEIGHT, sources[name]),
  ]);
  return chart({ width, height: top, title: "Milestone coverage" }, headings, rows);
}

/** As many of the steps as can be written along the axis without touching. */
function spacedSteps(steps, x) {
  const kept = [];
  for (const step of steps) if (!kept.length || x(step) - x(kept.at(-1)) >= 48) kept.push(step);
  return kept;
}

/** One figure against training step. `series` has the `name`, `colour` and `standings` of each. */
export function stepChart(series, figure, title, width) {
  const height = 236;
  const everyStep = series.flatMap(({ standings }) => standings.map(({ step }) => step));
  const steps = [...new Set(everyStep)].sort((a, b) => a - b);
  const x = linear(steps[0], steps.at(-1), 68, width - 28);
  const y = linear(0, 1, height - 46, 10);

  function line({ colour, standings }, place) {
    const shift = 5 * (place - (series.length - 1) / 2); // so that intervals at one step stay apart
    const known = standings.filter(({ means }) => figure in means);
    const point = ({ step, means }) => [x(step) + shift, y(means[figure].value)];
    const dots = known.map((standing) => {
      const [[cx, cy], mean] = [point(standing), standing.means[figure]];
      return [
        mean.low != null && segment(cx, y(mean.low), cx, y(mean.high), "line faint interval"),
        svg("circle", { cx, cy, r: 4.5, class: "dot" }, tooltip(standing.policy, mean)),
      ];
    });
    return svg("g", { style: colour }, polyline(known.map(point), "line"), dots);
  }
  const legend = series.map(({ name, colour }) => ({ text: name, colour }));
  return chart(
    { width, height, title: `${title} against training step`, legend },
    levels(y, 42, width - 4, 1, asPercent),
    spacedSteps(steps, x).map((step) => label(x(step), height - 32, STEP_NUMBER.format(step))),
    label((width + 42) / 2, height - 14, "Training step"),
    series.map(line),
  );
}

/** Capability against adaptation, divided at the policies' means. */
export function quadrantChart(standings, width) {
  const x = linear(0, 100, 52, width - 24);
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
      nameLabel(cx + 8, cy + 2, [letter(row)], null),
    );
  }
  const legend = standings.map(({ policy }, row) => ({
    text: `${letter(row)}: ${policy}`,
    colour: colourOf(policy),
  }));
  const title = "Capability against Chinese adaptation";
  return chart(
    { width, height: 380, title, legend },
    levels(y, x(0), x(100), 100, String),
    [0, 25, 50, 75, 100].map((value) => label(x(value), 345, String(value))),
    label(x(50), 366, "Capability (dashed: the mean)"),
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
