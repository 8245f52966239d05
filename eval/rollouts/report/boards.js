// The figures of whole policies: the leaderboard and the sections under it.

const chosenBoard = () => audit.boards[$("scope").value];
const figureMenu = (names) => names.map((name) => [name, FIGURES[name].title]);

function figureHeading(name) {
  const { title, meaning, less } = FIGURES[name];
  return html("th", { title: meaning }, title, less ? " ↓" : " ↑");
}

function meanCell(name, mean, classes) {
  return html(
    "td",
    { title: mean && `${mean.n} episodes` },
    html("span", { class: classes }, formatted(name, mean?.value)),
    mean?.low != null && html("small", {}, `${digits(name, mean.low)}–${digits(name, mean.high)}`),
  );
}

function showLeaderboard(board) {
  const lead = audit.rankedBy;
  const place = (policy) => `#${board.standings.find((s) => s.policy === policy).rank}`;
  const others = ["success", "judged_success", ...MEASURES].filter(
    (name) => name !== lead && has(name, board) && isDistinct(name),
  );
  const rows = board.standings.map(({ policy, rank, episodes, leftOut, means, level }) =>
    html(
      "tr",
      {},
      html("td", { class: "muted" }, rank ?? "–"),
      textCell(
        "td",
        policyName(policy),
        level.length > 0 &&
          html(
            "small",
            { title: level.join(", ") },
            `within noise of ${level.map(place).join(", ")}`,
          ),
      ),
      html(
        "td",
        {},
        episodes,
        leftOut > 0 && html("small", { class: "alert" }, `${leftOut} left out`),
      ),
      meanCell(lead, means[lead], "headline"),
      html("td", {}, means[lead] && intervalBar(means[lead], FIGURES[lead].top, policy)),
      others.map((name) => meanCell(name, means[name])),
    ),
  );
  const headings = [html("th", {}, "#"), textCell("th", "Policy"), html("th", {}, "Episodes")];
  $("leaderboard").replaceChildren(
    table([headings, figureHeading(lead), html("th"), others.map(figureHeading)], rows),
  );
  const count = (name) =>
    board.standings.reduce((sum, { means }) => sum + (means[name]?.n ?? 0), 0);
  const [labelled, known] = [count("labelled_success"), count("success")];
  const sources = [
    labelled && `${labelled} labels`,
    known - labelled && `${known - labelled} verdicts`,
  ];
  $("leaderboard-caption").textContent =
    "Means with 95% intervals. " +
    (has("MP") ? "OPD figures are times 100. " : "") +
    (known ? `Success rests on ${sources.filter(Boolean).join(" and ")}.` : "");
}

function showDifferences() {
  const name = $("compared").value;
  const gaps = chosenBoard().differences[name];
  const ranked = chosenBoard().standings.map((standing) => standing.policy);
  function cell(row, column) {
    const gap = gaps.find(({ between }) => between[0] === row && between[1] === column);
    if (!gap) return html("td");
    const verdict = gap.noise
      ? "noise"
      : gap.value > 0 !== Boolean(FIGURES[name].less)
        ? "better"
        : "worse";
    const test = gap.pairs ? `paired on ${gap.pairs} scenes` : "unpaired";
    return html(
      "td",
      {
        class: verdict,
        title: `${row} less ${column}: ${gap.noise ? "within noise" : verdict}, ${test}`,
      },
      (gap.value < 0 ? "−" : "+") + digits(name, Math.abs(gap.value)),
      html("small", {}, gap.p < 0.001 ? "p < 0.001" : `p = ${gap.p.toFixed(3)}`),
    );
  }
  const columns = ranked.slice(1);
  const rows = ranked.slice(0, -1).map((row) =>
    html(
      "tr",
      {},
      textCell("td", policyName(row)),
      columns.map((column) => cell(row, column)),
    ),
  );
  const headings = [html("th"), columns.map((policy) => html("th", {}, policy))];
  $("differences").replaceChildren(table(headings, rows, { class: "cells" }));
  const paired = gaps.filter((gap) => gap.pairs).length;
  $("differences-caption").textContent =
    "Row minus column. Grey is within noise: p ≥ 0.05 by a permutation test, each pair taken alone. " +
    `${paired} of ${gaps.length} are paired on shared seeds.`;
}

function showClue(board) {
  const names = [
    "capability",
    "steps",
    "reward",
    "seconds",
    "adaptation",
    "success_en",
    "success_zh",
    "success_zh_routed",
  ].filter((name) => has(name, board));
  const isScore = (name) => name === "capability" || name === "adaptation";
  const rows = board.standings.map(({ policy, means }) =>
    html(
      "tr",
      {},
      textCell("td", policyName(policy)),
      names.map((name) => meanCell(name, means[name], isScore(name) ? "headline" : null)),
    ),
  );
  const placed = board.standings.filter(({ means }) => means.capability && means.adaptation);
  $("clue-section").hidden = !names.some(isScore);
  $("clue").replaceChildren(table([textCell("th", "Policy"), names.map(figureHeading)], rows));
  $("quadrants").hidden = !placed.length;
  if (placed.length) $("quadrants").replaceChildren(quadrantChart(placed));
}

function showBoard() {
  const board = chosenBoard();
  showLeaderboard(board);
  const measured = board.standings.filter(({ means }) => means.M100);
  $("coverage-section").hidden = !measured.length;
  $("coverage").replaceChildren(coverageChart(measured));
  const compared = Object.keys(board.differences).filter(isDistinct);
  $("differences-section").hidden = !compared.length;
  menu("compared", figureMenu(compared), showDifferences);
  if (compared.includes(audit.rankedBy)) $("compared").value = audit.rankedBy;
  if (compared.length) showDifferences();
  showClue(board);
}

function showTasks() {
  const name = $("by-task").value;
  function cell({ task, standings }, policy) {
    const mean = standings.find((standing) => standing.policy === policy)?.means[name];
    if (!mean) return html("td", { class: "noise" }, "–");
    const depth = (0.04 + (0.42 * mean.value) / FIGURES[name].top).toFixed(2);
    return html(
      "td",
      { style: `background: rgb(${FIGURES[name].less ? "193 58 58" : "37 99 201"} / ${depth})` },
      html(
        "button",
        { onclick: () => narrowTo(policy, task), title: `${mean.n} episodes` },
        formatted(name, mean.value),
      ),
    );
  }
  const rows = taskBoards.map((board) =>
    html(
      "tr",
      {},
      html("td", { class: "text", title: board.task }, board.task),
      policies.map((p) => cell(board, p)),
    ),
  );
  const headings = [html("th"), policies.map((policy) => html("th", {}, policy))];
  $("tasks").replaceChildren(table(headings, rows, { class: "cells" }));
}

const scopes = audit.boards.map(({ task }, at) => [at, task ?? "All tasks"]);
menu("scope", taskBoards.length > 1 ? scopes : scopes.slice(0, 1), showBoard);
showBoard();

const bounded = Object.keys(FIGURES).filter(
  (name) => FIGURES[name].top && has(name) && isDistinct(name),
);
menu("by-task", figureMenu(bounded), showTasks);
$("by-task").value = audit.rankedBy;
$("tasks-section").hidden = taskBoards.length < 2;
showTasks();

$("glossary").replaceChildren(
  ...Object.entries(FIGURES)
    .filter(([name, { meaning }]) => meaning && has(name) && isDistinct(name))
    .filter(([name]) => name === TIME || !name.endsWith("_to_success"))
    .map(([, { title, meaning }]) =>
      html("div", {}, html("dt", {}, title), html("dd", {}, meaning)),
    ),
);
