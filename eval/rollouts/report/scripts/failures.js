// Why each policy fails: its failures by cause and by stage, each a link to its episodes.

import { audit } from "report/data.js";
import { $, colourOf, html, policyName, show } from "report/dom.js";
import { narrowTo } from "report/episodes.js";
import { plural } from "report/figures.js";

const MOST_LISTED = 4;

/** The commonest of `counts` as bars. `filter` is the list's filter that each one sets. */
function shares({ policy, failures }, title, filter, counts) {
  if (!counts.length) return null;
  const bar = ([name, count]) =>
    html(
      "button",
      {
        class: "count",
        style: `--share: ${(100 * count) / failures}%`,
        title: `Show ${plural(count, "episode")}`,
        onclick: () => narrowTo({ policy, kind: "Failures", [filter]: name }),
      },
      html("span", {}, name),
      html("b", {}, count),
    );
  const listed = counts.slice(0, MOST_LISTED);
  const rest = failures - listed.reduce((sum, [, count]) => sum + count, 0);
  return html(
    "div",
    {},
    html("small", {}, title),
    listed.map(bar),
    rest > 0 && html("small", {}, `and ${rest} other or unknown`),
  );
}

const policyFailures = (summary) =>
  html(
    "div",
    { style: colourOf(summary.policy) },
    html(
      "p",
      {},
      policyName(summary.policy),
      html("small", {}, plural(summary.failures, "failure")),
    ),
    shares(summary, "Cause", "cause", summary.causes),
    shares(summary, "Stage", "stage", summary.stages),
  );

const explained = audit.failures.filter(({ causes, stages }) => causes.length || stages.length);
$("failures-section").hidden = !explained.length;
show("failures", explained.map(policyFailures));
