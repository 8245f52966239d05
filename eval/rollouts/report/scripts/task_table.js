// One figure for each policy on each task, shaded by its size.

import { audit, has, policies, taskBoards } from "report/data.js";
import { $, html, nameSpan, policyName, show } from "report/dom.js";
import { narrowTo } from "report/episodes.js";
import { FIGURES, formatted, fullTitle, isDistinct, plural } from "report/figures.js";
import { fittedTable } from "report/layout.js";
import { menu } from "report/state.js";

const BOUNDED = Object.keys(FIGURES).filter((n) => FIGURES[n].top && has(n) && isDistinct(n));
const PAPER_COLUMNS = 7;
const MOST_ROWS_UNSCROLLED = 24;

function shade(name, value) {
  const { less, top } = FIGURES[name];
  const percent = Math.round(4 + (42 * value) / top);
  return `background: color-mix(in srgb, var(${
    less ? "--bad" : "--accent"
  }) ${percent}%, transparent)`;
}

function cell(name, { task, standings }, policy, title) {
  const standing = standings.find((standing) => standing.policy === policy);
  const mean = standing?.means[name];
  const attributes = { class: "wide", "data-title": title, style: mean && shade(name, mean.value) };
  const content = [formatted(name, mean?.value), mean && html("small", {}, `of ${mean.n}`)];
  if (!standing) return html("td", attributes, html("span", { class: "muted" }, "not run"));
  const onclick = () => narrowTo({ policy, task });
  const tip = `Show ${plural(standing.episodes, "episode")}`;
  return html("td", attributes, html("button", { onclick, title: tip }, content));
}

function shadeKey(name) {
  const swatch = (value) =>
    html("span", {}, html("i", { style: shade(name, value) }), formatted(name, value));
  const { top } = FIGURES[name];
  return html("p", { class: "key" }, `${fullTitle(name)}:`, [0, top / 2, top].map(swatch));
}

export function showTaskTable() {
  $("tasks-section").hidden = taskBoards.length < 2 || !BOUNDED.length;
  if ($("tasks-section").hidden) return;
  const figures = BOUNDED.map((name) => [name, fullTitle(name)]);
  const name = menu("by-task", "figure", figures, { fallback: audit.rankedBy ?? BOUNDED[0] });
  const row = (title, cells) => html("tr", {}, html("td", { class: "text title" }, title), cells);
  const taskRow = (board) =>
    row(
      nameSpan(board.task),
      policies.map((policy) => cell(name, board, policy, policy)),
    );
  const policyRow = (policy) =>
    row(policyName(policy), taskBoards.map((board) => cell(name, board, policy, board.task)));

  // The longer list runs down the page, where there is room for it.
  const [columns, rows] = taskBoards.length >= policies.length
    ? [policies, taskBoards.map(taskRow)]
    : [taskBoards.map(({ task }) => task), policies.map(policyRow)];
  const heading = (title) => html("th", {}, nameSpan(title, "column"));
  const headings = [html("th"), columns.map(heading)];
  show("tasks", fittedTable(headings, rows, { classes: "cells", paperColumns: PAPER_COLUMNS }));
  $("tasks").classList.toggle("scrolls", rows.length > MOST_ROWS_UNSCROLLED);
  show("tasks-key", shadeKey(name));
}
