// The kinds of episode that the list can be narrowed to, and the search through it.

import { marks, marksInWords } from "report/marks.js";

const NEAR = 0.75;
const CLEAN = 0.75;

const shows = (episode, kind) => episode.curve?.spans.some((span) => span.kind === kind);

/** The judges whose verdict is not the label's. */
export const dissenters = ({ figures }) =>
  Object.entries({ judged_success: "judge", grader_success: "grader" })
    .filter(([name]) => figures[name] === 1 - figures.labelled_success)
    .map(([, who]) => who);

// `sort` puts the best examples first.
export const KINDS = [
  { name: "All", test: () => true },
  { name: "Successes", test: ({ figures }) => figures.success === 1 },
  { name: "Failures", test: ({ figures }) => figures.success === 0 },
  {
    name: "Near misses",
    meaning: `Failures with MP of ${100 * NEAR} or more`,
    test: ({ figures }) => figures.success === 0 && figures.MP >= NEAR,
    sort: "-MP",
  },
  {
    name: "Jerky successes",
    meaning: `Successes with a regression, or PPL under ${100 * CLEAN}`,
    test: (e) => e.figures.success === 1 && (e.figures.PPL < CLEAN || shows(e, "regression")),
    sort: "PPL",
  },
  {
    name: "Judge ≠ label",
    meaning: "A judge and the label differ on success",
    test: (e) => dissenters(e).length > 0,
  },
  {
    name: "Regressions",
    meaning: "Progress falls by 10 points or more",
    test: (e) => shows(e, "regression"),
    sort: "-CRA",
  },
  {
    name: "Stalls",
    meaning: "Progress stays level for 3 steps or more",
    test: (e) => shows(e, "stall"),
    sort: "-STR",
  },
  { name: "Not judged", meaning: "The judge gave no verdict", test: (e) => e.notJudged != null },
  { name: "Assisted", meaning: "A person took over", test: (e) => e.assisted },
  { name: "Unfamiliar", meaning: "Unlike the training data", test: (e) => e.unfamiliar.length > 0 },
  { name: "No grade", meaning: "The grader gave no verdict", test: (e) => e.grade?.error != null },
  { name: "To label", meaning: "Those in to_label.csv", test: (e) => e.toLabel },
  {
    name: "Seen in training",
    meaning: "They were in a judge's training or validation",
    test: (e) => e.seen,
  },
  { name: "Marked", meaning: "You changed their labels", test: (e) => marks.changed(e.id).length },
];

// So that the words of "pick_up" and "pick-up" are found as they are typed, in either spelling.
const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[_-]/g, " ");

function searchedText(episode) {
  const { id, policy, task, instruction, events, cause, lostIn, grade, notJudged } = episode;
  const outcome = { 0: "failure", 1: "success" }[episode.figures.success];
  const causes = [cause, marks.given(id, "cause"), lostIn, notJudged];
  const texts = [id, policy, task, instruction, outcome, ...causes, grade?.reasoning];
  return plain([...texts, ...events.map(({ text }) => text), marksInWords(id)].join("\n"));
}

/** A test of whether an episode has each word of the query somewhere, in any order. */
export function searchFor(query) {
  const words = query.split(/\s+/).filter(Boolean).map(plain);
  if (!words.length) return () => true;
  return (episode) => {
    const text = searchedText(episode);
    return words.every((word) => text.includes(word));
  };
}
