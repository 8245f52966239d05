// The Marks view, which lists every mark, and the counts of marks in the page's bar.

import { episodeNamed } from "report/data.js";
import { $, html, policyName, show, textCell } from "report/dom.js";
import { showAskedFor } from "report/episodes.js";
import { plural } from "report/figures.js";
import { fitPage, fittedTable } from "report/layout.js";
import { FIELDS } from "report/mark_store.js";
import { changeMarks, inWords, marks, onMarksChange, saveTable, tableIds } from "report/marks.js";
import { get, go, watch } from "report/state.js";

const marked = () => tableIds.filter((id) => marks.changed(id).length || marks.isUnsaved(id));
const unsaved = () => tableIds.filter((id) => marks.isUnsaved(id));
const overruled = () => tableIds.filter((id) => Object.keys(marks.overruled(id)).length);
const keepTable = (id) => marks.forget(id, Object.keys(marks.overruled(id)));
const restore = (id) => marks.restore(id);

const action = (text, ids, change) =>
  html("button", { onclick: () => changeMarks(() => ids.forEach(change)) }, text);

/** `values` holds the user's value of each field to show. */
function markRow(id, values, ...actions) {
  const episode = episodeNamed(id);
  function open() {
    go({ view: "", episode: id, t: "" });
    showAskedFor();
  }
  const words = (valueOf) =>
    Object.keys(values).map((field) => inWords(id, field, valueOf(field))).join(", ");
  const cell = (title, text) => html("td", { class: "text wide", "data-title": title }, text);
  return html(
    "tr",
    {},
    html(
      "td",
      { class: "text title" },
      episode ? html("button", { class: "link name", onclick: open }, id) : id,
      episode && html("small", {}, policyName(episode.policy), " ", episode.task),
    ),
    cell("Your marks", words((field) => values[field])),
    cell("The audit's table", words((field) => marks.given(id, field))),
    html("td", { class: "actions wide" }, actions),
  );
}

function markTable(rows) {
  const headings = ["Episode", "Your marks", "The audit's table", ""];
  return fittedTable(headings.map((title) => textCell("th", title)), rows);
}

function markedRow(id) {
  const [row, changed] = [marks.row(id), marks.changed(id)];
  // With no change, the user has taken back a mark that a saved file still holds.
  const fields = changed.length ? changed : FIELDS.slice(0, 1);
  return markRow(
    id,
    Object.fromEntries(fields.map((field) => [field, row[field]])),
    html("span", { class: "muted" }, marks.isUnsaved(id) ? "not saved" : "saved"),
    changed.length > 0 && action("Remove", [id], () => marks.revert(id)),
  );
}

function overruledRow(id) {
  const actions = [action("Keep the table's", [id], keepTable), action("Use mine", [id], restore)];
  return markRow(id, marks.overruled(id), actions);
}

function showLists() {
  if (get("view") !== "marks") return;
  const [ids, conflicts] = [marked(), overruled()];
  const none = html("p", {}, "You have no marks that the audit's table lacks.");
  show("marked", ids.length ? markTable(ids.map(markedRow)) : none);
  $("clear-marks").disabled = !ids.length && !conflicts.length;
  $("overruled-section").hidden = !conflicts.length;
  show("overruled", markTable(conflicts.map(overruledRow)));
  show(
    "overruled-actions",
    action("Keep the table's for all", conflicts, keepTable),
    action("Use mine for all", conflicts, restore),
  );
  fitPage();
}

function showCounts() {
  const [count, toSave, conflicts] = [marked(), unsaved(), overruled()].map((ids) => ids.length);
  $("mark-count").textContent = count || "";
  $("save-labels").textContent = toSave ? `Save labels (${toSave} unsaved)` : "Save labels";
  $("save-labels").classList.toggle("primary", toSave > 0);
  $("overruled-notice").hidden = !conflicts;
  $("overruled-count").textContent = plural(conflicts, "episode");
}

function clearAll() {
  const toSave = unsaved().length;
  const loss = toSave ? ` The marks of ${plural(toSave, "episode")} are in no saved file.` : "";
  if (!confirm(`Delete all your marks on these episodes from this browser?${loss}`)) return;
  changeMarks(() => tableIds.forEach((id) => marks.forget(id)));
}

$("save-labels").onclick = saveTable;
$("clear-marks").onclick = clearAll;
showCounts();
onMarksChange(showCounts);
onMarksChange(showLists);
watch(["view"], showLists);
