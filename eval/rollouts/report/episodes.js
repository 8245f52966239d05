// The list of episodes, with its filters and order.

const PAGE = 50;
const NEAR = 0.75;
const CLEAN = 0.75;

const shows = (episode, kind) => episode.curve?.spans.some((span) => span.kind === kind);
const dissenters = ({ figures }) =>
  Object.entries({ judged_success: "judge", grader_success: "grader" })
    .filter(([name]) => figures[name] === 1 - figures.labelled_success)
    .map(([, who]) => who);

// A name, what it means, its test, and the order that puts the best examples first.
const KINDS = [
  ["All", "", () => true],
  ["Failures", "", ({ figures }) => figures.success === 0],
  [
    "Near misses",
    `Failures with MP of ${100 * NEAR} or more`,
    ({ figures }) => figures.success === 0 && figures.MP >= NEAR,
    ["MP", -1],
  ],
  [
    "Jerky successes",
    `Successes with a regression, or PPL under ${100 * CLEAN}`,
    (e) => e.figures.success === 1 && (e.figures.PPL < CLEAN || shows(e, "regression")),
    ["PPL", 1],
  ],
  ["Judge ≠ label", "A judge and the label differ on success", (e) => dissenters(e).length > 0],
  [
    "Regressions",
    "Progress falls by 10 points or more",
    (e) => shows(e, "regression"),
    ["CRA", -1],
  ],
  ["Stalls", "No progress for 3 steps or more", (e) => shows(e, "stall"), ["STR", -1]],
  ["No grade", "The grader gave no verdict", (e) => e.grade?.error != null],
  ["To label", "Those in to_label.csv", (e) => e.toLabel],
  ["Seen in training", "A judge was trained or chosen on them", (e) => e.seen],
]
  .map(([name, meaning, test, order]) => ({ name, meaning, test, order }))
  .filter(({ test }) => audit.episodes.some(test));

const COLUMNS = [
  "MP",
  "PPL",
  "CRA",
  "STR",
  TIME,
  "score",
  ...(has("MP") ? [] : ["steps", "reward"]),
].filter((name) => has(name));
const list = {
  kind: KINDS[0],
  order: [has("CRA") ? "CRA" : "id", has("CRA") ? -1 : 1],
  length: PAGE,
  open: null,
};
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function inOrder(one, other) {
  const [key, direction] = list.order;
  if (key === "id" || key === "policy") return direction * byName(one[key], other[key]);
  const [a, b] = [one.figures[key], other.figures[key]];
  // An episode without the figure goes last, whichever the direction.
  return a === undefined || b === undefined
    ? (a === undefined) - (b === undefined)
    : direction * (a - b);
}

function searched() {
  const [policy, task, words] = [
    $("policy").value,
    $("task").value,
    $("search").value.toLowerCase(),
  ];
  return audit.episodes.filter(
    (e) =>
      (!policy || e.policy === policy) &&
      (!task || e.task === task) &&
      [e.id, e.policy, e.task, e.instruction, e.diagnosis, e.grade?.reasoning]
        .join("\n")
        .toLowerCase()
        .includes(words),
  );
}

function sortingHeading(key, title, classes) {
  const [current, direction] = list.order;
  const sort = () => refine({ order: [key, key === current ? -direction : classes ? 1 : -1] });
  const state = key === current ? (direction > 0 ? "ascending" : "descending") : null;
  return html(
    "th",
    { class: classes, "aria-sort": state, title: FIGURES[key]?.meaning },
    html("button", { onclick: sort }, title),
  );
}

function openRow(episode, row) {
  $("episodes").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  row?.setAttribute("aria-selected", true);
  showEpisode((list.open = episode));
}

function episodeRow(episode) {
  const { id, policy, task, figures, curve } = episode;
  function step(event) {
    const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
    if (next) event.preventDefault();
    next?.focus();
  }
  const row = html(
    "tr",
    {
      tabindex: 0,
      onfocus: () => openRow(episode, row),
      onkeydown: step,
      "aria-selected": episode === list.open || null,
    },
    html("td", { class: "text", title: id }, id),
    textCell("td", policyName(policy), html("small", { title: task }, task)),
    has("MP") && html("td", {}, curve && sparkline(curve)),
    textCell(
      "td",
      outcome(figures.success),
      dissenters(episode)
        .slice(0, 1)
        .map((who) => html("small", {}, `${who} differs`)),
    ),
    COLUMNS.map((name) => html("td", {}, formatted(name, figures[name]))),
  );
  return row;
}

function showList() {
  const found = searched();
  $("kinds").replaceChildren(
    ...KINDS.map((kind) =>
      html(
        "button",
        {
          title: kind.meaning,
          "aria-pressed": kind === list.kind,
          onclick: () => refine({ kind, order: kind.order ?? list.order }),
        },
        kind.name,
        html("span", {}, found.filter(kind.test).length),
      ),
    ),
  );
  const matching = found.filter(list.kind.test).sort(inOrder);
  const shown = matching.slice(0, list.length);
  if (!shown.includes(list.open)) openRow(shown[0]);
  const headings = [
    sortingHeading("id", "Episode", "text"),
    sortingHeading("policy", "Policy", "text"),
    has("MP") && textCell("th", "Progress"),
    sortingHeading("success", "Outcome", "text"),
    COLUMNS.map((name) => sortingHeading(name, FIGURES[name].title)),
  ];
  $("episodes").replaceChildren(table(headings, shown.map(episodeRow)));
  $("listed").textContent =
    `${shown.length} of ${matching.length}${list.kind.meaning && `: ${list.kind.meaning}`}.`;
  $("more").hidden = shown.length === matching.length;
}

function refine(changes = {}) {
  Object.assign(list, { length: PAGE, open: null }, changes);
  showList();
  $("episodes").scrollTop = 0;
}

function narrowTo(policy, task) {
  [$("policy").value, $("task").value, $("search").value] = [policy, task, ""];
  refine({ kind: KINDS[0] });
  $("episodes-section").scrollIntoView({ behavior: "smooth" });
}

const anyOf = (all, names) => [["", all], ...names.map((name) => [name, name])];
menu("policy", anyOf("All policies", policies), () => refine());
menu(
  "task",
  anyOf(
    "All tasks",
    taskBoards.map((board) => board.task),
  ),
  () => refine(),
);
$("search").oninput = () => refine();
$("more").onclick = () => {
  list.length += 4 * PAGE;
  showList();
};
showList();
// The frames come after this script.
addEventListener("DOMContentLoaded", () => loadFilm(list.open));
