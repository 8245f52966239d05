// The page's marks: where they are kept, who hears of a change, and how they are saved.

import { toCsv } from "report/csv.js";
import { audit, episodeNamed } from "report/data.js";
import { $, download } from "report/dom.js";
import { MarkStore } from "report/mark_store.js";
import { secondsOfFrame } from "report/time.js";

/** The changes that the browser refused to store. They last until the page is closed. */
const refused = new Map();
const listeners = [];

function write(key, text) {
  try {
    if (text === null) localStorage.removeItem(key);
    else localStorage.setItem(key, text);
    refused.delete(key);
  } catch {
    refused.set(key, text);
    $("no-storage").hidden = false;
  }
}

function read(key) {
  if (refused.has(key)) return refused.get(key);
  try {
    return localStorage.getItem(key);
  } catch {
    $("no-storage").hidden = false;
    return null;
  }
}

const storage = { getItem: read, setItem: write, removeItem: (key) => write(key, null) };
export const marks = new MarkStore(storage, audit.table);
export const tableIds = audit.table.map(({ row }) => row.episode);

/** Call `listener` whenever a mark changes, in this tab or in another. */
export function onMarksChange(listener) {
  listeners.push(listener);
}

function notify() {
  for (const listener of listeners) listener();
}

/** Run `change` on the marks, and then show its result everywhere. */
export function changeMarks(change) {
  change();
  notify();
}

/** A field's value in words, such as "done at 7.1 s". */
export function inWords(id, field, value) {
  const episode = episodeNamed(id);
  if (value == null) {
    const names = { success: "outcome", done_frame: "finishing time" };
    return `no ${names[field] ?? field}`;
  }
  if (field === "success") return value ? "success" : "failure";
  if (field === "score") return `score ${Number(value.toFixed(1))}`;
  if (field === "cause") return `cause “${value}”`;
  return episode?.film
    ? `done at ${secondsOfFrame(episode, value).toFixed(1)} s`
    : `done at frame ${value}`;
}

/** The episode's marks in words, or "" if its labels are those of the given table. */
export function marksInWords(id) {
  const row = marks.row(id);
  return marks.changed(id).map((field) => inWords(id, field, row[field])).join(", ");
}

/** The name has the local time, so that the file replaces neither labels.csv nor an earlier one. */
function fileName() {
  const now = new Date();
  const local = new Date(now.getTime() - 60_000 * now.getTimezoneOffset()).toISOString();
  const time = local.slice(0, 19).replace("T", "_").replaceAll(":", "");
  const data = audit.name.match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 40) ?? "audit";
  return `labels_${data}_${time}.csv`;
}

/** The file has every episode and all its labels, since --labels replaces the data's own table. */
export function saveTable() {
  changeMarks(() => download(fileName(), "text/csv", toCsv(marks.save(), ["episode", "success"])));
}

// Another tab's save changes many keys, and each change is an event.
let notifyTimer;
addEventListener("storage", () => {
  clearTimeout(notifyTimer);
  notifyTimer = setTimeout(notify, 20);
});
addEventListener("beforeunload", (event) => {
  if (refused.size && tableIds.some((id) => marks.isUnsaved(id))) event.preventDefault();
});
