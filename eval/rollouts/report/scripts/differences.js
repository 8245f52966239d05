// Which differences between policies are real: a row for each pair, on one figure.

import { audit, overall, policies } from "report/data.js";
import { $, colourKey, html, policyName, show, textCell } from "report/dom.js";
import { FIGURES, fullTitle, isDistinct, plural } from "report/figures.js";
import { fittedTable } from "report/layout.js";
import { menu } from "report/state.js";

// With more policies than this, the table opens on the pairs of the first one.
const MOST_POLICIES_FOR_ALL_PAIRS = 5;
const ALL_PAIRS = " "; // names are trimmed, so no policy has this one
const COLOURS = { real: "real", "in doubt": "doubtful", "within noise": "noise", tie: "noise" };
const COMPARED = Object.keys(overall.differences).filter(isDistinct);

/** The size of a difference, with its unit. */
function amount(name, value) {
  const { times = 1, unit } = FIGURES[name];
  return `${(Math.abs(value) * times).toFixed(1)} ${unit === " s" ? "s" : "points"}`;
}

/** What the test was made on, since that may be fewer episodes than the leaderboard's mean. */
function basis(name, { pairs }) {
  const isTime = name.endsWith("_to_success");
  if (!pairs) return isTime ? "on each one's own successes" : "unpaired";
  return isTime
    ? `only on the ${plural(pairs, "scene")} where both succeeded`
    : `on ${plural(pairs, "shared scene")}`;
}

/** What would settle a difference that is within noise, if it is as large as it seems. */
function remedy({ moreRollouts, moreLabels }) {
  const roughly = (count) => Number(count.toPrecision(2)).toLocaleString("en");
  if (moreLabels) return `about ${roughly(moreLabels)} more random labels would tell`;
  return moreRollouts && `about ${roughly(moreRollouts)} more rollouts of each would tell`;
}

function row(name, gap) {
  const isFirstBetter = gap.verdict === "tie" || gap.value > 0 !== Boolean(FIGURES[name].less);
  const [better, worse] = isFirstBetter ? gap.between : gap.between.toReversed();
  const pill = html("span", { class: `pill ${COLOURS[gap.verdict]}` }, gap.verdict);
  const remark = gap.verdict === "in doubt" ? gap.doubt : remedy(gap);
  const p = gap.p < 0.001 ? "p < 0.001" : `p = ${gap.p.toFixed(3)}`;
  const evidence = [`${p}, ${basis(name, gap)}`, remark].filter(Boolean).join("; ");
  return html(
    "tr",
    {},
    html("td", { class: "text title" }, policyName(better)),
    html("td", {
      class: "text title",
      "data-title": gap.verdict === "tie" ? "ties with" : "is ahead of",
    }, policyName(worse)),
    html("td", { class: "text wide" }, html("b", {}, amount(name, gap.value))),
    html("td", { class: "text wide" }, pill),
    html("td", { class: "text title evidence" }, evidence),
  );
}

export function showDifferences(board) {
  $("differences-section").hidden = !COMPARED.length;
  if (!COMPARED.length) return;
  const figures = COMPARED.map((name) => [name, fullTitle(name)]);
  const ranked = COMPARED.includes(audit.rankedBy) ? audit.rankedBy : COMPARED[0];
  const name = menu("compared", "compared", figures, { fallback: ranked });
  const pairsOf = [[ALL_PAIRS, "All pairs"], ...policies.map((p) => [p, `Pairs with ${p}`])];
  const isCrowded = board.standings.length > MOST_POLICIES_FOR_ALL_PAIRS;
  const fallback = isCrowded ? board.standings[0].policy : ALL_PAIRS;
  const policy = menu("pairs-with", "with", policies.length > 2 ? pairsOf : [], { fallback });

  const everyGap = board.differences[name] ?? [];
  const gaps = everyGap.filter(({ between }) => policy === ALL_PAIRS || between.includes(policy));
  const headings = ["Policy", "Against", "Its lead", "Verdict", "Evidence"].map((title) =>
    textCell("th", title)
  );
  const none = html("p", {}, "No such pair has this figure here.");
  show("differences", gaps.length ? fittedTable(headings, gaps.map((g) => row(name, g))) : none);

  const direction = FIGURES[name].less ? "Less is better." : "More is better.";
  const counted = `${gaps.length} of ${plural(everyGap.length, "pair")}`;
  const paired = "On shared scenes, a gap can differ from that between the leaderboard's means.";
  show(
    "differences-caption",
    colourKey([
      ["real", "real: p < 0.05, each pair taken alone"],
      gaps.some((gap) => gap.verdict === "in doubt") &&
      ["doubtful", "in doubt: beyond noise, but it may have another cause"],
      ["noise", "within noise: could be chance"],
    ]),
    html(
      "p",
      {},
      `${fullTitle(name)}, ${counted}. ${direction} `,
      gaps.some((g) => g.pairs) && paired,
    ),
  );
}
