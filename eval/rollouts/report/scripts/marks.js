// The user's own labels. The browser keeps them, and they are saved as a label table.

import { audit } from "report/data.js";
import { $, download } from "report/dom.js";

const KEY = `densejudge labels ${audit.key}`;
const given = new Map(audit.labels.map((row) => [row.episode, row]));
let marks = new Map();

/** Runs `work`, or else says that the browser will not keep the labels. */
function withStorage(work) {
  try {
    work();
  } catch {
    $("no-storage").hidden = false;
  }
}
const load = () => withStorage(() => (marks = new Map(JSON.parse(localStorage.getItem(KEY)))));

function showCount() {
  $("save-labels").textContent = `Save labels.csv (${marks.size} marked)`;
  $("save-labels").disabled = !marks.size;
}

/** An episode's row of the table: the labels that the audit was given, and the marks over them. */
export const labelsOf = (id) => ({ ...given.get(id), ...marks.get(id) });
export const isMarked = (id) => marks.has(id);
export const knownCauses = () => [...given.keys()].map((id) => labelsOf(id).cause).filter(Boolean);

/** `order` says how the episode came up. With `changes` null, its marks are taken back. */
export function mark(id, changes, order) {
  if ($("no-storage").hidden) load(); // another tab may have added to them
  if (changes === null) marks.delete(id);
  else {
    const isFirstOutcome = "success" in changes && labelsOf(id).success == null;
    marks.set(id, { ...marks.get(id), ...changes, ...(isFirstOutcome && { label_order: order }) });
  }
  withStorage(() => localStorage.setItem(KEY, JSON.stringify([...marks])));
  showCount();
}

/** Text that a spreadsheet would run gets a ' first, which densejudge takes off again. */
function cell(value) {
  const isFormula = typeof value === "string" && /^\s*[=+\-@]/.test(value);
  const text = isFormula ? `'${value.trimStart()}` : String(value ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** It has every episode and all its labels, since --labels replaces the data's own table. */
function save() {
  const rows = [...given.keys()].map(labelsOf);
  const filled = rows.flatMap((row) => Object.keys(row).filter((name) => row[name] != null));
  const names = [...new Set(["episode", "success", ...filled])];
  const lines = [names, ...rows.map((row) => names.map((name) => cell(row[name])))];
  download(
    "labels.csv",
    "text/csv",
    `\ufeff${lines.map((line) => `${line.join(",")}\r\n`).join("")}`,
  );
}

load();
showCount();
$("save-labels").onclick = save;
