// The sections on whole policies, and the choice of a task that narrows them.

import { saveButton } from "report/charts.js";
import { audit, has, overall, policies, taskBoards } from "report/data.js";
import { showDifferences } from "report/differences.js";
import { $, all, colourOf, html, isLong, nthColour, show } from "report/dom.js";
import { fittedChart } from "report/layout.js";
import { outcomeCounts, showClueTable, showLeaderboard } from "report/leaderboard.js";
import { coverageChart, quadrantChart, stepChart } from "report/policy_charts.js";
import { get, menu, watch } from "report/state.js";
import { showTaskTable } from "report/task_table.js";

const STEP_FIGURES = { success: "Success", MP: "Max progress" };
const SERIES_IN_A_CHART = 5; // more lines than this cannot be told apart

const BOARDS = taskBoards.length > 1 ? audit.boards : [overall];
const chosenBoard = () => BOARDS.find(({ task }) => task === get("scope")) ?? overall;

function savableChart(draw) {
  const box = fittedChart(draw);
  return [box, saveButton(box)];
}

/** Each section's heading says which tasks it covers, on the screen and on paper. */
function showScope({ task }) {
  menu("scope", "scope", BOARDS.map(({ task }) => [task ?? "", task ?? "All tasks"]));
  for (const badge of all(".scope")) {
    const isNarrowed = task !== null && "follows" in badge.dataset;
    badge.textContent = isNarrowed ? `Only: ${task}` : "All tasks";
    badge.classList.toggle("narrowed", isNarrowed);
    badge.hidden = task === null;
  }
}

function showCoverage(board) {
  const measured = board.standings.filter(({ means }) => means.M25);
  const sources = { M25: "by curve", M50: "by curve", M75: "by curve" };
  if (has("success", board)) {
    const { labels, verdicts } = outcomeCounts(board);
    sources.success = labels && verdicts ? "by both" : labels ? "by labels" : "by judge";
  }
  $("coverage-section").hidden = !measured.length;
  show("coverage", savableChart((width) => coverageChart(measured, sources, width)));
}

function stepSeries({ standings, series }) {
  const standingOf = (policy) => standings.find((standing) => standing.policy === policy);
  const colours = series.map(({ policies }) => colourOf(policies[0]));
  // With many policies the leaderboard's colours repeat, but the lines of one chart must differ.
  const areDistinct = new Set(colours).size === colours.length;
  return series.map(({ name, policies }, at) => ({
    name,
    standings: policies.map(standingOf),
    colour: areDistinct ? colours[at] : nthColour(at),
  }));
}

function showSteps(board) {
  const series = stepSeries(board);
  const figures = Object.entries(STEP_FIGURES).filter(([name]) => has(name, board));
  const groups = [];
  for (let at = 0; at < series.length; at += SERIES_IN_A_CHART) {
    groups.push(series.slice(at, at + SERIES_IN_A_CHART));
  }
  const panel = (group, [name, title]) =>
    html(
      "div",
      {},
      html("h3", {}, title),
      savableChart((width) => stepChart(group, name, title, width)),
    );
  const panels = (group) => html("div", { class: "beside" }, figures.map((f) => panel(group, f)));
  $("steps-section").hidden = !series.length || !figures.length;
  show("steps", groups.map(panels));
}

function showQuadrants({ standings }) {
  const placed = standings.filter(({ means }) => means.capability && means.adaptation);
  $("quadrants").hidden = !placed.length;
  show("quadrants", placed.length > 0 && savableChart((width) => quadrantChart(placed, width)));
}

function showBoard() {
  const board = chosenBoard();
  showScope(board);
  showLeaderboard(board);
  showSteps(board);
  showCoverage(board);
  showClueTable(board);
  showQuadrants(board);
}

// These two sections share a row, unless long names leave them too little room.
for (const id of ["coverage-section", "tasks-section"]) {
  $(id).classList.toggle("wide", policies.some(isLong));
}
watch(["scope"], showBoard);
watch(["scope", "compared", "with"], () => showDifferences(chosenBoard()));
watch(["figure"], showTaskTable);
