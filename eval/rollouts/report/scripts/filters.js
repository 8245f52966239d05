// The kinds of episode that the list can be narrowed to.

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
  { name: "Unfamiliar", meaning: "Unlike the training data", test: (e) => e.unfamiliar.length > 0 },
  { name: "No grade", meaning: "The grader gave no verdict", test: (e) => e.grade?.error != null },
  { name: "To label", meaning: "Those in to_label.csv", test: (e) => e.toLabel },
  {
    name: "Seen in training",
    meaning: "They were in a judge's training or validation",
    test: (e) => e.seen,
  },
];
