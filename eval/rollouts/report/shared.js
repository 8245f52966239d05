// The audit's data, what each figure means, and how elements are made.
// Text only ever enters the page as a text node or an attribute, so a user's words stay words.

const audit = JSON.parse(document.getElementById("audit").textContent);
const [overall, ...taskBoards] = audit.boards;
const policies = overall.standings.map((standing) => standing.policy);

const share = (title, meaning, more) => ({ title, meaning, times: 100, top: 1, ...more });
const percent = (title, meaning) => share(title, meaning, { unit: "%", digits: 0 });
const FIGURES = {
  success: percent("Success", "By the label where there is one, else by the judge."),
  judged_success: percent("Judged", "Success by the judge alone."),
  MP: share("MP", "Max progress: the furthest that an episode got."),
  PPL: share("PPL", "Path-weighted progress length: high for getting far with no detours."),
  CRA: share("CRA", "Cumulative regret: the mean distance below the best so far.", { less: true }),
  STR: share("STR", "Stagnation: the share of steps with no progress.", { less: true }),
  DRR: share("DRR", "How much of the deepest fall was recovered, where there was one."),
  FNS: share("FNS", "How near a failure came to success."),
  SQS: share("SQS", "How cleanly a success was reached."),
  seconds_to_success: {
    title: "Time",
    meaning: "To success, over successes.",
    unit: " s",
    less: true,
  },
  points_to_success: {
    title: "Points",
    meaning: "On the curve until success, over successes.",
    less: true,
  },
  score: { title: "Score", meaning: "The grader's, from 1 to 10.", top: 10 },
  labelled_score: { title: "Rated", meaning: "The label table's score, from 1 to 10.", top: 10 },
  capability: { title: "Capability", top: 100 },
  adaptation: { title: "Adaptation", top: 100 },
  steps: { title: "Steps", digits: 0, less: true },
  reward: { title: "Reward", digits: 2 },
  seconds: { title: "Seconds", less: true },
  success_en: percent("English"),
  success_zh: percent("Chinese"),
  success_zh_routed: percent("Routed"),
};

const has = (name, board = overall) => board.standings.some(({ means }) => name in means);
const TIME = has("seconds_to_success") ? "seconds_to_success" : "points_to_success";
const MEASURES = ["MP", "PPL", "CRA", "STR", "DRR", "FNS", "SQS", TIME, "score", "labelled_score"];
// Without labels, or without a judge, the two kinds of success are one.
const isDistinct = (name) =>
  name === audit.rankedBy || name !== "judged_success" || has("labelled_success");

function digits(name, value) {
  const { times = 1, digits = 1 } = FIGURES[name];
  return (value * times).toFixed(digits);
}

function formatted(name, value) {
  return value === undefined ? "–" : digits(name, value) + (FIGURES[name].unit ?? "");
}

const PALETTE = [
  "#2563c9",
  "#d9670f",
  "#12926b",
  "#9a4fc4",
  "#c9396b",
  "#8a6d1d",
  "#1691ad",
  "#59637a",
];
const colourOf = (policy) => `--colour: ${PALETTE[policies.indexOf(policy) % PALETTE.length]}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const $ = (id) => document.getElementById(id);
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const table = (headings, rows, attributes = {}) =>
  html("table", attributes, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
const textCell = (tag, ...children) => html(tag, { class: "text" }, children);
const policyName = (policy) =>
  html("span", { class: "policy", style: colourOf(policy), title: policy }, policy);

/** Fill a menu from [value, text] pairs. One with nothing to choose is hidden. */
function menu(id, options, onChange) {
  $(id).replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  $(id).hidden = options.length < 2;
  $(id).onchange = onChange;
}
