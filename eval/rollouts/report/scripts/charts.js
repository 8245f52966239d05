// The parts that all charts share, and how one is saved as a file.

import { download, html, svg } from "report/dom.js";

export const LINE_HEIGHT = 16;

const SAVED_STYLES = [
  ...["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linejoin", "opacity"],
  ...["font-family", "font-size", "font-weight"],
];
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`; // that of a name in a chart

export const textWidth = (text) => ruler.measureText(text).width;
export const linear = (from, to, start, end) => (value) =>
  start + ((value - from) / (to - from || 1)) * (end - start);
export const polyline = (points, classes) =>
  svg("polyline", { class: classes, points: points.join(" ") });
export const segment = (x1, y1, x2, y2, classes) => svg("line", { x1, y1, x2, y2, class: classes });
export const label = (x, y, text, anchor = "middle", more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle", ...more }, text);

/** The text in lines of at most this width. SVG does not wrap text, and no name may be cut. */
export function wrapped(text, width) {
  const lines = [""];
  for (const character of text) {
    if (textWidth(lines.at(-1) + character) > width) lines.push("");
    lines[lines.length - 1] += character;
  }
  return lines;
}

/** A policy's name in its colour, from the lines that `wrapped` gives. */
export function nameLabel(x, top, lines, colour) {
  const line = (text, at) => label(x, top + LINE_HEIGHT * (at + 0.5), text, "start");
  return svg("g", { class: "name", style: colour }, lines.map(line));
}

/** Level lines at each quarter of `top`, with their values on the left. */
export function levels(y, left, right, top, text) {
  return [0, 0.25, 0.5, 0.75, 1].map((part) => [
    segment(left, y(part * top), right, y(part * top), "grid"),
    label(left - 7, y(part * top), text(part * top), "end"),
  ]);
}

/** The names side by side under a chart, and the height that they take. */
function legendAt(top, width, legend) {
  const [margin, gap] = [4, 18];
  let [x, y, bottom] = [margin, top, top];
  const names = legend.map(({ text, colour }) => {
    const lines = wrapped(`● ${text}`, width - 2 * margin);
    const length = Math.max(...lines.map(textWidth));
    if (x + length > width) [x, y] = [margin, bottom];
    const name = nameLabel(x, y, lines, colour);
    x += length + gap;
    bottom = Math.max(bottom, y + LINE_HEIGHT * lines.length + 2);
    return name;
  });
  return { names, bottom };
}

/** A chart. `legend` has the `text` and `colour` of each name to list under it. */
export function chart({ width, height, title, legend = [] }, ...children) {
  const { names, bottom } = legendAt(height, width, legend);
  const viewBox = `0 0 ${width} ${bottom}`;
  return svg("svg", { class: "chart", viewBox, role: "img", "aria-label": title }, children, names);
}

/** A button that saves the chart in `box` as an SVG file, in the colours that it has now. */
export function saveButton(box) {
  function save() {
    const element = box.querySelector(".chart");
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
