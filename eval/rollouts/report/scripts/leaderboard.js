// The tables of each policy's means: the leaderboard, and the EmbodiedCLUE scores.

import { audit, has } from "report/data.js";
import { $, html, policyName, show, textCell } from "report/dom.js";
import {
  digits,
  FIGURES,
  formatted,
  glossary,
  isDistinct,
  MEASURES,
  plural,
  subtitle,
} from "report/figures.js";
import { fittedTable } from "report/layout.js";
import { intervalBar } from "report/policy_charts.js";

const CLUE_SCORES = ["capability", "adaptation"];
const CLUE = [
  ...["capability", "steps", "reward", "seconds"],
  ...["adaptation", "success_en", "success_zh", "success_zh_routed"],
];

function figureHeading(name) {
  const { title, meaning, less } = FIGURES[name];
  return html("th", { title: meaning }, title, less ? " ↓" : " ↑", subtitle(name));
}

function meanCell(name, mean, classes) {
  return html(
    "td",
    { title: mean && plural(mean.n, "episode"), "data-title": FIGURES[name].title },
    html("span", { class: classes }, formatted(name, mean?.value)),
    mean?.low != null && html("small", {}, `${digits(name, mean.low)}–${digits(name, mean.high)}`),
  );
}

/** How many of the board's outcomes are labels, and how many are a judge's verdicts. */
export function outcomeCounts({ standings }) {
  const count = (name) => standings.reduce((sum, { means }) => sum + (means[name]?.n ?? 0), 0);
  const labels = count("labelled_success");
  return { labels, verdicts: Math.max(0, count("success") - labels) };
}

function successBasis(board) {
  if (!has("success", board)) return "";
  const { labels, verdicts } = outcomeCounts(board);
  const sources = [labels && plural(labels, "label"), verdicts && plural(verdicts, "verdict")];
  return `Success rests on ${sources.filter(Boolean).join(" and ")}.`;
}

function standingRow(standing, lead, others) {
  const { policy, rank, tied, episodes, leftOut, notJudged, assisted, corrected, means } = standing;
  const count = (number, text) => number > 0 && html("small", {}, `${number} ${text}`);
  return html(
    "tr",
    {},
    html(
      "td",
      { class: "text title" },
      html(
        "div",
        { class: "ranked" },
        lead && html("span", { class: "rank" }, rank == null ? "–" : `${tied ? "=" : ""}${rank}`),
        html(
          "div",
          {},
          policyName(policy),
          corrected > 0 && html("small", {}, `success corrected by ${corrected} labels`),
        ),
      ),
    ),
    html(
      "td",
      { class: "episodes", "data-title": "Episodes" },
      html("span", {}, episodes),
      count(notJudged, "not judged"),
      count(assisted, "assisted"),
      count(leftOut, "left out"),
    ),
    lead && meanCell(lead, means[lead], "headline"),
    lead &&
      html(
        "td",
        { class: "optional bar-cell" },
        means[lead] && intervalBar(means[lead], FIGURES[lead].top, policy),
      ),
    others.map((name) => meanCell(name, means[name])),
  );
}

export function showLeaderboard(board) {
  const lead = audit.rankedBy;
  const others = ["success", "judged_success", ...MEASURES].filter(
    (name) => name !== lead && has(name, board) && isDistinct(name),
  );
  const headings = [
    [textCell("th", "Policy"), html("th", {}, "Episodes")],
    lead && [figureHeading(lead), html("th", { class: "optional bar-cell" })],
    others.map(figureHeading),
  ];
  const rows = board.standings.map((standing) => standingRow(standing, lead, others));
  show("leaderboard", fittedTable(headings, rows));
  const reading = [
    "Each mean has its 95% interval under it. ↑ more is better, ↓ less is better.",
    has("MP") ? "Figures of progress are out of 100." : "",
    successBasis(board),
  ];
  show(
    "leaderboard-caption",
    html("p", {}, reading.join(" ")),
    glossary(lead ? [lead, ...others] : others),
  );
}

export function showClueTable(board) {
  const names = CLUE.filter((name) => has(name, board));
  const cell = (name, means) =>
    meanCell(name, means[name], CLUE_SCORES.includes(name) ? "headline" : null);
  const row = ({ policy, means }) =>
    html(
      "tr",
      {},
      html("td", { class: "text title" }, policyName(policy)),
      names.map((name) => cell(name, means)),
    );
  const headings = [textCell("th", "Policy"), names.map(figureHeading)];
  $("clue-section").hidden = !CLUE_SCORES.some((name) => names.includes(name));
  show("clue", fittedTable(headings, board.standings.map(row)));
}
