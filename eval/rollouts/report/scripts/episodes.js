// The list of episodes, with its filters and order, beside the episode that is open.

import { sparkline } from "report/curve_charts.js";
import { audit, byName, episodeNamed, has, policies, taskBoards } from "report/data.js";
import { $, colourKey, html, nameSpan, policyName, show, textCell } from "report/dom.js";
import { FIGURES, formatted, fullTitle, outcome, plural, subtitle, TIME } from "report/figures.js";
import { dissenters, KINDS, searchFor } from "report/filters.js";
import { setShortcuts } from "report/keys.js";
import { fitPage, fittedTable, scrollListTo } from "report/layout.js";
import { marksInWords, onMarksChange } from "report/marks.js";
import { get, go, menu, watch } from "report/state.js";
import { Viewer } from "report/viewer.js";

const PAGE = 50;
const NO_FILTERS = { policy: "", task: "", q: "", kind: "", cause: "", stage: "" };
const LIST_KEYS = [...Object.keys(NO_FILTERS), "sort"];
const CLOSED = { episode: "", t: "" };
const COLUMNS = [
  "MP",
  "PPL",
  "CRA",
  "STR",
  TIME,
  "score",
  ...(has("MP") ? [] : ["steps", "reward"]),
]
  .filter((name) => has(name));
// Where the list is narrow, it drops these first. The open episode still shows them.
const OPTIONAL_COLUMNS = ["PPL", "STR"];

const viewer = new Viewer("viewer");
let [found, matching, length, open] = [[], [], PAGE, null];
/** Until the user turns to the list or the player, the arrows and Space scroll the page. */
let hasKeys = false;

const chosenKind = () => KINDS.find(({ name }) => name === get("kind")) ?? KINDS[0];
const listedRows = () => [...$("episodes").querySelectorAll("tbody tr")];

/** The figure to sort by, and 1 or -1. In the address, a minus sign means descending. */
function sorting() {
  const sort = get("sort") || (has("CRA") ? "-CRA" : "id");
  return { key: sort.replace(/^-/, ""), direction: sort.startsWith("-") ? -1 : 1 };
}

function sorted(episodes) {
  const { key, direction } = sorting();
  return episodes.sort((one, other) => {
    if (key === "id" || key === "policy") return direction * byName(one[key], other[key]);
    const [a, b] = [one.figures[key], other.figures[key]];
    // An episode without the figure goes last, whichever the direction.
    if (a === undefined || b === undefined) {
      return Number(a === undefined) - Number(b === undefined);
    }
    return direction * (a - b);
  });
}

/** The episodes that pass every filter but the kind. It also sets the filters' controls. */
function filtered() {
  const anyOf = (all, names) => [["", all], ...names.map((name) => [name, name])];
  const options = { alsoClear: CLOSED };
  const wanted = Object.entries({
    policy: menu("policy", "policy", anyOf("All policies", policies), options),
    task: menu("task", "task", anyOf("All tasks", taskBoards.map(({ task }) => task)), options),
    cause: get("cause"),
    lostIn: get("stage"),
  }).filter(([, value]) => value);
  $("search").value = get("q");
  return audit.episodes
    .filter((episode) => wanted.every(([name, value]) => episode[name] === value))
    .filter(searchFor(get("q")));
}

/** The filters in force, in words. On paper this stands for their controls. */
function filtersInWords() {
  const { name, meaning } = chosenKind();
  const names = { policy: "policy", task: "task", cause: "cause", stage: "lost in", q: "search" };
  return [
    get("kind") && (meaning ? `${name} (${meaning})` : name),
    ...Object.entries(names).map(([key, title]) => get(key) && `${title} “${get(key)}”`),
  ].filter(Boolean).join(", ");
}

function heading(key, title, classes) {
  const { key: current, direction } = sorting();
  const isFigure = key in FIGURES && key !== "success";
  const descending = key === current ? direction > 0 : isFigure;
  const onclick = () => go({ sort: (descending ? "-" : "") + key, ...CLOSED });
  const state = key === current ? (direction > 0 ? "ascending" : "descending") : null;
  return html(
    "th",
    { class: classes, "aria-sort": state, title: FIGURES[key]?.meaning },
    html("button", { onclick }, title),
    html("span", { class: "on-paper" }, title), // browsers print a button on the first sheet only
    isFigure && subtitle(key),
  );
}

const figureClass = (name) =>
  OPTIONAL_COLUMNS.includes(name) && name !== sorting().key ? "optional" : null;

function row(episode) {
  const { id, policy, task, figures, curve, assisted } = episode;
  const [dissenter] = dissenters(episode);
  const figureCell = (name) =>
    html(
      "td",
      { class: figureClass(name), "data-title": FIGURES[name].title, title: fullTitle(name) },
      formatted(name, figures[name]),
    );
  return html(
    "tr",
    { onclick: () => choose(id), "aria-selected": episode === open },
    html(
      "td",
      { class: "text title" },
      nameSpan(id, "name id"),
      html("small", {}, task),
    ),
    html("td", { class: "text title" }, policyName(policy)),
    has("MP") && html("td", { class: "wide" }, curve && sparkline(curve)),
    html(
      "td",
      { class: "text wide" },
      outcome(figures.success),
      assisted && html("small", {}, "assisted"),
      dissenter && html("small", {}, `${dissenter} differs`),
      html("small", { class: "marked" }, markNote(id)),
    ),
    COLUMNS.map(figureCell),
  );
}

const markNote = (id) => marksInWords(id) && `You: ${marksInWords(id)}`;

function choose(id) {
  go({ episode: id, t: "" });
  if (!viewer.isInSight()) $("viewer").scrollIntoView();
}

function showRows(count) {
  const shown = matching.slice(0, count);
  const headings = [
    heading("id", "Episode", "text"),
    heading("policy", "Policy", "text"),
    has("MP") && textCell("th", "Progress"),
    heading("success", "Outcome", "text"),
    COLUMNS.map((name) => heading(name, FIGURES[name].title, figureClass(name))),
  ];
  show("episodes", fittedTable(headings, shown.map(row)));
  $("more").hidden = shown.length === matching.length;
  $("more").textContent = `Show more (${matching.length - shown.length} left)`;
}

function showKinds() {
  const button = ({ name, meaning = null, test, sort = get("sort") }) =>
    html(
      "button",
      {
        title: meaning,
        "aria-pressed": name === chosenKind().name,
        onclick: () => go({ kind: name === KINDS[0].name ? "" : name, sort, ...CLOSED }),
      },
      name,
      html("span", {}, found.filter(test).length),
    );
  const occurs = (kind) => kind === chosenKind() || audit.episodes.some(kind.test);
  show("kinds", KINDS.filter(occurs).map(button));
}

function showList() {
  found = filtered();
  matching = sorted(found.filter(chosenKind().test));
  showKinds();
  showRows(length = PAGE);
  $("episodes").scrollTop = 0;
  const [filters, total] = [filtersInWords(), plural(audit.episodes.length, "episode")];
  $("listed").textContent = filters ? `${matching.length} of ${total}: ${filters}.` : `${total}.`;
  $("clear-filters").hidden = !filters;
}

/** The list itself stays as it is, so that an episode does not leave it while it is being marked. */
function showMarks() {
  showKinds();
  listedRows().forEach((row, at) => {
    row.querySelector(".marked").textContent = markNote(matching[at].id);
  });
}

function showOpen() {
  if (get("view")) return;
  open = episodeNamed(get("episode")) ?? matching[0];
  const place = matching.indexOf(open);
  if (place >= length) showRows(length = place + PAGE);
  const rows = listedRows();
  rows.forEach((row, at) => row.setAttribute("aria-selected", at === place));
  viewer.show(open, "chosen");
  fitPage();
  if (rows[place]) scrollListTo($("episodes"), rows[place]);
}

/** If the address names an episode or a filter, scroll to it. */
export function showAskedFor() {
  if (get("view") || ![...LIST_KEYS, "episode"].some(get)) return;
  hasKeys = get("episode") !== "";
  requestAnimationFrame(() => {
    $("episodes-section").scrollIntoView();
    if (hasKeys && !viewer.isInSight()) $("viewer").scrollIntoView();
  });
}

/** The action that opens the episode this far down the list, or nothing at the list's end. */
function stepBy(rows) {
  const next = matching[matching.indexOf(open) + rows];
  return next && (() => go({ episode: next.id, t: "" }, { replace: true }));
}

function shortcuts() {
  if (!viewer.isInSight()) return {};
  const moves = { ArrowDown: stepBy(1), ArrowUp: stepBy(-1), Escape: () => (hasKeys = false) };
  const { " ": _play, ...otherPlayerKeys } = viewer.playerKeys ?? {};
  return {
    ...viewer.markKeys,
    ...(hasKeys ? { ...viewer.playerKeys, ...moves } : otherPlayerKeys),
  };
}

/** Show the list with these filters and no others. */
export function narrowTo(filters) {
  go({ ...NO_FILTERS, ...filters, ...CLOSED });
  $("episodes-section").scrollIntoView();
}

if (has("MP")) {
  const entries = [["curve", "progress"], ["stall", "stall"], ["regression", "regression"]];
  show("list-key", colourKey([...entries, ["uncounted", "idle, not counted"]]));
}
watch(LIST_KEYS, showList);
watch([...LIST_KEYS, "view", "episode", "t"], showOpen);
showAskedFor();
onMarksChange(showMarks);
setShortcuts("", shortcuts);
for (const type of ["pointerdown", "focusin"]) {
  addEventListener(type, ({ target }) => (hasKeys = $("explorer").contains(target)));
}
$("search").oninput = () => go({ q: $("search").value, ...CLOSED }, { replace: get("q") !== "" });
$("clear-filters").onclick = () => go({ ...NO_FILTERS, ...CLOSED });
$("more").onclick = () => {
  showRows(length += 4 * PAGE);
  fitPage();
};
addEventListener("beforeprint", () => showRows(Infinity));
addEventListener("afterprint", () => {
  showRows(length);
  fitPage();
});
