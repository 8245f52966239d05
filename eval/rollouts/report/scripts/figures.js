// What each figure is called, what it means, and how it is written.

import { audit, has } from "report/data.js";
import { html } from "report/dom.js";

const share = (title, short, meaning, more) => ({
  ...{ title, short, meaning, times: 100, top: 1 },
  ...more,
});
const percent = (title, meaning) => share(title, null, meaning, { unit: "%", digits: 0 });
const less = true;

export const FIGURES = {
  success: percent("Success", "By the label where there is one, else by the judge."),
  judged_success: percent(
    "Judged",
    "Success by the judge alone, over the episodes that it gave a verdict on.",
  ),
  MP: share("MP", "max progress", "Max progress: the furthest that an episode got."),
  PPL: share("PPL", "directness", "Path-weighted progress length: high for getting far directly."),
  CRA: share("CRA", "lost progress", "Cumulative regret area: how far below its best it was.", {
    less,
  }),
  STR: share("STR", "stagnation", "Stagnation ratio: the share of steps with almost no progress.", {
    less,
  }),
  DRR: share("DRR", "recovery", "How much of the deepest fall was recovered, if there was one."),
  FNS: share("FNS", "near success", "How near a failure came to success."),
  SQS: share("SQS", "clean success", "How cleanly a success was reached."),
  seconds_to_success: {
    title: "Time",
    meaning: "To success, over a policy's own successes.",
    unit: " s",
    less,
  },
  points_to_success: { title: "Length", meaning: "The points of the curve until success.", less },
  score: { title: "Score", meaning: "The grader's, from 1 to 10.", top: 10 },
  labelled_score: { title: "Rated", meaning: "The label table's score, from 1 to 10.", top: 10 },
  capability: { title: "Capability", top: 100 },
  adaptation: { title: "Adaptation", top: 100 },
  steps: { title: "Steps", digits: 0, less },
  reward: { title: "Reward", digits: 2 },
  seconds: { title: "Seconds", less },
  success_en: percent("English"),
  success_zh: percent("Chinese"),
  success_zh_routed: percent("Routed"),
};

export const TIME = has("seconds_to_success") ? "seconds_to_success" : "points_to_success";
export const MEASURES = [
  ...["MP", "PPL", "CRA", "STR", "DRR", "FNS", "SQS"],
  ...[TIME, "score", "labelled_score"],
];

/** Without labels, or without a judge, the two kinds of success are one. */
export const isDistinct = (name) =>
  name === audit.rankedBy || name !== "judged_success" || has("labelled_success");

export function digits(name, value) {
  const { times = 1, digits = 1 } = FIGURES[name];
  return (value * times).toFixed(digits);
}

export function formatted(name, value) {
  return value === undefined ? "–" : digits(name, value) + (FIGURES[name].unit ?? "");
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const asPercent = (value) => `${Math.round(100 * value)}%`;

/** The figure's name, with its meaning in a word or two where the name is an abbreviation. */
export function fullTitle(name) {
  const { title, short } = FIGURES[name];
  return short ? `${title} (${short})` : title;
}

export const subtitle = (name) => FIGURES[name].short && html("small", {}, FIGURES[name].short);

/** A list of what these figures mean, to put under a table of them. */
export function glossary(names) {
  const entry = (name) =>
    html("div", {}, html("dt", {}, FIGURES[name].title), html("dd", {}, FIGURES[name].meaning));
  return html("dl", { class: "glossary" }, names.filter((n) => FIGURES[n].meaning).map(entry));
}

export function outcome(value) {
  const word = value ? "success" : "failure";
  return html(
    "span",
    { class: value == null ? "muted" : word },
    value == null ? "no verdict" : word,
  );
}
