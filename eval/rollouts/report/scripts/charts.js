// The parts that all charts share, and how one is saved as a file.

import { colourOf, download, html, svg } from "report/dom.js";

const SAVED_STYLES = [
  ...["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linejoin", "opacity"],
  ...["font-family", "font-size", "font-weight"],
];
const LEGEND_LINE = { height: 17, characters: 70 };

export const linear = (from, to, start, end) => (value) =>
  start + ((value - from) / (to - from || 1)) * (end - start);
export const polyline = (points, classes) =>
  svg("polyline", { class: classes, points: points.join(" ") });
export const segment = (x1, y1, x2, y2, classes) => svg("line", { x1, y1, x2, y2, class: classes });
export const label = (x, y, text, anchor = "middle", more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle", ...more }, text);

/** Level lines at each quarter of `top`, with their values on the left. */
export function levels(y, left, right, top, text) {
  return [0, 0.25, 0.5, 0.75, 1].map((part) => [
    segment(left, y(part * top), right, y(part * top), "grid"),
    label(left - 7, y(part * top), text(part * top), "end"),
  ]);
}

/** A chart, with a line under it for each of `legend`: [policy, text]. Names are never cut. */
export function chart({ width, height, title, legend = [] }, ...children) {
  const lines = legend.flatMap(([policy, text]) =>
    text.match(new RegExp(`.{1,${LEGEND_LINE.characters}}`, "gsu")).map((line) => [policy, line])
  );
  const top = (line) => height + LEGEND_LINE.height * line;
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${top(lines.length)}`,
      role: "img",
      "aria-label": title,
    },
    children,
    lines.map(([policy, line], at) =>
      label(44, top(at + 0.5), line, "start", { class: "name", style: colourOf(policy) })
    ),
  );
}

/** A button that saves the chart as an SVG file, in the colours that it has now. */
export function saveButton(element) {
  function save() {
    const copy = element.cloneNode(true);
    const copies = copy.querySelectorAll("*");
    element.querySelectorAll("*").forEach((original, at) => {
      const style = getComputedStyle(original);
      copies[at].removeAttribute("style");
      for (const name of SAVED_STYLES) copies[at].setAttribute(name, style.getPropertyValue(name));
    });
    const fill = getComputedStyle(element.closest("section")).backgroundColor;
    copy.prepend(svg("rect", { width: "100%", height: "100%", fill }));
    const name = element.getAttribute("aria-label").toLowerCase().replaceAll(" ", "_");
    download(`${name}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(copy));
  }
  return html("button", { class: "save", onclick: save }, "Save chart");
}
