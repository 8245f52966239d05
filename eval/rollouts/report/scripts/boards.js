// The figures of whole policies: the leaderboard and the sections under it.

import { saveButton } from "report/charts.js";
import { audit, has, policies, taskBoards } from "report/data.js";
import { $, html, policyName, show, table, textCell } from "report/dom.js";
import { narrowTo } from "report/episodes.js";
import {
  digits,
  FIGURES,
  formatted,
  fullTitle,
  glossary,
  isDistinct,
  MEASURES,
  subtitle,
} from "report/figures.js";
import { coverageChart, intervalBar, quadrantChart } from "report/policy_charts.js";
import { menu, watch } from "report/state.js";

const CLUE_SCORES = ["capability", "adaptation"];
const CLUE = [
  ...["capability", "steps", "reward", "seconds"],
  ...["adaptation", "success_en", "success_zh", "success_zh_routed"],
];

const figureMenu = (id, key, names) =>
  menu(id, key, names.map((name) => [name, fullTitle(name)]), { fallback: audit.rankedBy });
const withSaveButton = (chart) => [chart, saveButton(chart)];

function figureHeading(name) {
  const { title, meaning, less } = FIGURES[name];
  return html("th", { title: meaning }, title, less ? " ↓" : " ↑", subtitle(name));
}

function meanCell(name, mean, classes) {
  return html(
    "td",
    { title: mean && `${mean.n} episodes`, "data-title": fullTitle(name) },
    html("span", { class: classes }, formatted(name, mean?.value)),
    mean?.low != null && html("small", {}, `${digits(name, mean.low)}–${digits(name, mean.high)}`),
  );
}

function successBasis({ standings }) {
  const count = (name) => standings.reduce((sum, { means }) => sum + (means[name]?.n ?? 0), 0);
  const [labelled, known] = [count("labelled_success"), count("success")];
  const sources = [
    labelled && `${labelled} labels`,
    known - labelled && `${known - labelled} verdicts`,
  ];
  return known ? `Success rests on ${sources.filter(Boolean).join(" and ")}.` : "";
}

function showLeaderboard(board) {
  const lead = audit.rankedBy;
  const others = ["success", "judged_success", ...MEASURES].filter(
    (name) => name !== lead && has(name, board) && isDistinct(name),
  );
  const rows = board.standings.map(({ policy, rank, tied, episodes, leftOut, corrected, means }) =>
    html(
      "tr",
      {},
      html("td", { class: "muted rank" }, rank == null ? "–" : `${tied ? "=" : ""}${rank}`),
      textCell(
        "td",
        policyName(policy),
        corrected > 0 && html("small", {}, `success corrected by ${corrected} labels`),
      ),
      html(
        "td",
        { "data-title": "Episodes" },
        episodes,
        leftOut > 0 && html("small", { class: "alert" }, `${leftOut} left out`),
      ),
      meanCell(lead, means[lead], "headline"),
      html(
        "td",
        { class: "interval" },
        means[lead] && intervalBar(means[lead], FIGURES[lead].top, policy),
      ),
      others.map((name) => meanCell(name, means[name])),
    )
  );
  const headings = [
    [html("th", {}, "#"), textCell("th", "Policy"), html("th", {}, "Episodes")],
    [figureHeading(lead), html("th", { class: "interval" }), others.map(figureHeading)],
  ];
  show("leaderboard", table(headings, rows, { class: "cards" }));
  show("comparisons", board.comparisons.map((sentence) => html("li", {}, sentence)));
  const scale = has("MP") ? "MP, PPL, CRA and STR are out of 100. " : "";
  show(
    "leaderboard-caption",
    html("p", {}, `Means with 95% intervals. ${scale}${successBasis(board)}`),
    glossary([lead, ...others]),
  );
}

function showDifferences(board) {
  const compared = Object.keys(board.differences).filter(isDistinct);
  $("differences-section").hidden = !compared.length;
  const name = figureMenu("compared", "compared", compared);
  const gaps = board.differences[name] ?? [];
  const ranked = board.standings.map((standing) => standing.policy);

  function cell(row, column) {
    const gap = gaps.find(({ between }) => between[0] === row && between[1] === column);
    if (!gap) return html("td");
    const isBetter = gap.value > 0 !== Boolean(FIGURES[name].less);
    const verdict = gap.noise ? "noise" : isBetter ? "better" : "worse";
    const test = gap.pairs ? `paired on ${gap.pairs} scenes` : "unpaired";
    return html(
      "td",
      { class: verdict, title: `${row} less ${column}: ${verdict}, ${test}` },
      gap.tie ? "tie" : (gap.value < 0 ? "−" : "+") + digits(name, Math.abs(gap.value)),
      html("small", {}, gap.p < 0.001 ? "p < 0.001" : `p = ${gap.p.toFixed(3)}`),
    );
  }
  const columns = ranked.slice(1);
  const rows = ranked.slice(0, -1).map((row) =>
    html("tr", {}, textCell("td", policyName(row)), columns.map((column) => cell(row, column)))
  );
  const headings = [html("th"), columns.map((policy) => html("th", {}, policy))];
  show("differences", table(headings, rows, { class: "cells" }));
  $("differences-caption").textContent =
    "Row minus column. Grey is within noise: p ≥ 0.05, with each pair taken alone. " +
    `${gaps.filter((gap) => gap.pairs).length} of ${gaps.length} are paired on shared seeds.`;
}

function showClue(board) {
  const names = CLUE.filter((name) => has(name, board));
  const cell = (name, means) =>
    meanCell(name, means[name], CLUE_SCORES.includes(name) ? "headline" : null);
  const rows = board.standings.map(({ policy, means }) =>
    html("tr", {}, textCell("td", policyName(policy)), names.map((name) => cell(name, means)))
  );
  const placed = board.standings.filter(({ means }) => means.capability && means.adaptation);
  $("clue-section").hidden = !CLUE_SCORES.some((name) => names.includes(name));
  show(
    "clue",
    table([textCell("th", "Policy"), names.map(figureHeading)], rows, { class: "cards" }),
  );
  $("quadrants").hidden = !placed.length;
  if (placed.length) show("quadrants", withSaveButton(quadrantChart(placed)));
}

function showBoard() {
  const boards = taskBoards.length > 1 ? audit.boards : audit.boards.slice(0, 1);
  const scope = menu("scope", "scope", boards.map(({ task }) => [task ?? "", task ?? "All tasks"]));
  const board = boards.find(({ task }) => (task ?? "") === scope);
  showLeaderboard(board);
  const measured = board.standings.filter(({ means }) => means.M25);
  $("coverage-section").hidden = !measured.length;
  show("coverage", withSaveButton(coverageChart(measured)));
  showDifferences(board);
  showClue(board);
}

function showTasks() {
  const bounded = Object.keys(FIGURES).filter((n) => FIGURES[n].top && has(n) && isDistinct(n));
  const name = figureMenu("by-task", "figure", bounded);
  function cell({ task, standings }, policy) {
    const mean = standings.find((standing) => standing.policy === policy)?.means[name];
    if (!mean) return html("td", { class: "noise" }, "–");
    const depth = (0.04 + (0.42 * mean.value) / FIGURES[name].top).toFixed(2);
    const attributes = { onclick: () => narrowTo(policy, task), title: `${mean.n} episodes` };
    return html(
      "td",
      { style: `background: rgb(${FIGURES[name].less ? "193 58 58" : "37 99 201"} / ${depth})` },
      html("button", attributes, formatted(name, mean.value)),
    );
  }
  const rows = taskBoards.map((board) =>
    html("tr", {}, textCell("td", board.task), policies.map((policy) => cell(board, policy)))
  );
  const headings = [html("th"), policies.map((policy) => html("th", {}, policy))];
  show("tasks", table(headings, rows, { class: "cells" }));
  $("tasks-section").hidden = taskBoards.length < 2;
}

watch(["scope", "compared"], showBoard);
watch(["figure"], showTasks);
