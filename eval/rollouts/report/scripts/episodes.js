// The list of episodes, with its filters and order, beside the episode that is open.

import { sparkline } from "report/curve_charts.js";
import { audit, byName, episodeNamed, has, policies, taskBoards } from "report/data.js";
import { $, html, policyName, show, table, textCell } from "report/dom.js";
import { FIGURES, formatted, fullTitle, outcome, subtitle, TIME } from "report/figures.js";
import { dissenters, KINDS } from "report/filters.js";
import { setShortcuts } from "report/keys.js";
import { get, go, menu, watch } from "report/state.js";
import { showEpisode } from "report/viewer.js";

const PAGE = 50;
const FILTERS = ["policy", "task", "q", "kind", "sort"];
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

let [matching, length, open, shortcuts] = [[], PAGE, null, {}];

const chosenKind = () => KINDS.find(({ name }) => name === get("kind")) ?? KINDS[0];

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

function searched() {
  const anyOf = (all, names) => [["", all], ...names.map((name) => [name, name])];
  const options = { alsoClear: CLOSED };
  const policy = menu("policy", "policy", anyOf("All policies", policies), options);
  const task = menu("task", "task", anyOf("All tasks", taskBoards.map((b) => b.task)), options);
  const words = ($("search").value = get("q")).toLowerCase();
  const text = (e) =>
    [e.id, e.policy, e.task, e.instruction, ...e.events.map(({ text }) => text), e.grade?.reasoning]
      .join("\n").toLowerCase();
  return audit.episodes.filter((e) =>
    (!policy || e.policy === policy) && (!task || e.task === task) && text(e).includes(words)
  );
}

function heading(key, title, classes) {
  const { key: current, direction } = sorting();
  const descending = key === current ? direction > 0 : !classes;
  const onclick = () => go({ sort: (descending ? "-" : "") + key, ...CLOSED });
  const state = key === current ? (direction > 0 ? "ascending" : "descending") : null;
  return html(
    "th",
    { class: classes, "aria-sort": state, title: FIGURES[key]?.meaning },
    html("button", { onclick }, title),
    !classes && subtitle(key),
  );
}

function row(episode) {
  const { id, policy, task, figures, curve } = episode;
  const [dissenter] = dissenters(episode);
  return html(
    "tr",
    { onclick: () => go({ episode: id, t: "" }), "aria-selected": episode === open },
    textCell("td", id),
    textCell("td", policyName(policy), html("small", {}, task)),
    has("MP") && html("td", {}, curve && sparkline(curve)),
    textCell(
      "td",
      outcome(figures.success),
      dissenter && html("small", {}, `${dissenter} differs`),
    ),
    COLUMNS.map((name) =>
      html("td", { "data-title": fullTitle(name) }, formatted(name, figures[name]))
    ),
  );
}

function showRows(count) {
  const shown = matching.slice(0, count);
  const headings = [
    heading("id", "Episode", "text"),
    heading("policy", "Policy", "text"),
    has("MP") && textCell("th", "Progress"),
    heading("success", "Outcome", "text"),
    COLUMNS.map((name) => heading(name, FIGURES[name].title)),
  ];
  show("episodes", table(headings, shown.map(row), { class: "cards" }));
  const { meaning = "" } = chosenKind();
  const counted = matching.length ? `${shown.length} of ${matching.length}` : "No episode matches";
  $("listed").textContent = `${counted}${meaning && `: ${meaning}`}.`;
  $("more").hidden = shown.length === matching.length;
}

function showList() {
  const found = searched();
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
  show("kinds", KINDS.map(button));
  matching = sorted(found.filter(chosenKind().test));
  showRows(length = PAGE);
  $("episodes").scrollTop = 0;
}

function showOpen() {
  if (get("view")) return;
  open = episodeNamed(get("episode")) ?? matching[0];
  const place = matching.indexOf(open);
  if (place >= length) showRows(length = place + PAGE);
  const rows = [...$("episodes").querySelectorAll("tbody tr")];
  rows.forEach((row, at) => row.setAttribute("aria-selected", at === place));
  if (rows[place]) scrollListTo(rows[place]);
  shortcuts = showEpisode("viewer", open, "chosen");
}

/** Unlike scrollIntoView, this leaves the page where it is. */
function scrollListTo(row) {
  const [list, box] = [$("episodes").getBoundingClientRect(), row.getBoundingClientRect()];
  if (box.top < list.top + box.height || box.bottom > list.bottom) {
    $("episodes").scrollTop += box.top - list.top - list.height / 2;
  }
}

function step(by) {
  const next = matching[matching.indexOf(open) + by];
  if (next) go({ episode: next.id, t: "" }, { replace: true });
}

/** While the list is out of sight, the keys scroll the page as usual. */
function isInSight() {
  const { top, bottom } = $("episodes-section").getBoundingClientRect();
  return top < innerHeight - 200 && bottom > 200;
}

export function narrowTo(policy, task) {
  go({ policy, task, q: "", kind: "", ...CLOSED });
  $("episodes-section").scrollIntoView();
}

watch(FILTERS, showList);
watch([...FILTERS, "view", "episode", "t"], showOpen);
setShortcuts(
  "",
  () => isInSight() ? { ...shortcuts, ArrowDown: () => step(1), ArrowUp: () => step(-1) } : {},
);
$("search").oninput = () => go({ q: $("search").value, ...CLOSED }, { replace: get("q") !== "" });
$("more").onclick = () => showRows(length += 4 * PAGE);
addEventListener("beforeprint", () => showRows(Infinity));
addEventListener("afterprint", () => showRows(length));
if (!get("view") && [...FILTERS, "episode"].some(get)) {
  requestAnimationFrame(() => $("episodes-section").scrollIntoView());
}
