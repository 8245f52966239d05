// Tables and charts that fit their place, and what part of the page is in sight.

import { all, html } from "report/dom.js";

// A table takes the first of these that fits. "essential" is compact and drops the optional columns.
// As cards, each row's cells wrap under its title.
const TABLE_LAYOUTS = ["full", "compact", "essential", "cards"];
const PAPER = { width: 700, columns: 15 }; // what fits between the margins of an A4 sheet

const fittings = new WeakMap();

/** A box that calls `fit` with its width whenever that changes, and `fitPaper` before a print. */
function fittedBox(fit, fitPaper, ...children) {
  const box = html("div", { class: "fitted" }, children);
  fittings.set(box, { fit, fitPaper, width: null });
  return box;
}

/** Fit each table and chart on show whose width has changed. Call this after drawing any. */
export function fitPage() {
  for (const box of all(".fitted")) {
    const [fitting, width] = [fittings.get(box), box.clientWidth];
    if (width && width !== fitting.width) fitting.fit(fitting.width = width);
  }
}

/** `paperColumns` is the most columns that it can have and still be printed as a table. */
export function fittedTable(headings, rows, { classes = null, paperColumns = PAPER.columns } = {}) {
  const head = html("tr", {}, headings);
  const table = html("table", { class: classes }, html("thead", {}, head), html("tbody", {}, rows));
  function fit(width) {
    for (const layout of TABLE_LAYOUTS) {
      table.dataset.layout = layout;
      if (table.offsetWidth <= width) return;
    }
  }
  function fitPaper() {
    table.dataset.layout = head.children.length > paperColumns ? "cards" : "compact";
  }
  return fittedBox(fit, fitPaper, table);
}

/** `draw` takes a width in pixels. A chart is drawn anew, not scaled, so its text keeps its size. */
export function fittedChart(draw) {
  const fit = (width) => box.replaceChildren(draw(width));
  const box = fittedBox(fit, () => fit(PAPER.width));
  return box;
}

/** Whether at least half of the element is in the window, or it fills half of the window. */
export function isInSight(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const barBottom = Math.max(0, document.querySelector("nav").getBoundingClientRect().bottom);
  const shown = Math.min(bottom, innerHeight) - Math.max(top, barBottom);
  return height > 0 && shown >= Math.min(height, innerHeight) / 2;
}

/** Scroll a list to its row. Unlike scrollIntoView, this leaves the page where it is. */
export function scrollListTo(list, row) {
  const [outer, inner] = [list.getBoundingClientRect(), row.getBoundingClientRect()];
  if (inner.top < outer.top + inner.height || inner.bottom > outer.bottom) {
    list.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

addEventListener("resize", fitPage);
addEventListener("beforeprint", () => {
  for (const box of all(".fitted")) {
    const fitting = fittings.get(box);
    fitting.fitPaper();
    fitting.width = box.clientWidth;
  }
});
addEventListener("afterprint", () => {
  for (const box of all(".fitted")) fittings.get(box).width = null;
  fitPage();
});
