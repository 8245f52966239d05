// The rules of the report's marks, with no browser. test_report_marks.py runs this file in Deno.

import assert from "node:assert/strict";
import { FIELDS, MarkStore } from "report/mark_store.js";

const ROWS = [
  { episode: "blank", robot: "arm" },
  { episode: "passed", success: true, done_frame: 7, score: 9 },
  { episode: "failed", success: false, cause: "dropped", label_order: "random" },
];
const IDS = ROWS.map(({ episode }) => episode);
const VALUES = { success: [true, false], done_frame: [3, 7], score: [2, 9], cause: ["dropped", "slow"] };

function browserStorage() {
  const items = new Map();
  return {
    getItem: (key) => items.get(key) ?? null,
    setItem: (key, text) => items.set(key, text),
    removeItem: (key) => items.delete(key),
  };
}

const openTab = (storage, rows = ROWS, version = 0) =>
  new MarkStore(storage, rows.map((row) => ({ key: row.episode, version: `${version}`, row })));
const labelsOf = (row) => Object.fromEntries(FIELDS.map((field) => [field, [row[field] ?? null]]));
const isVoid = (success, field) => success === { done_frame: false, cause: true }[field];

/** Lehmer's generator, as a function that picks one of some choices. */
function seededChooser(seed) {
  let state = 1 + seed * 7919;
  return (choices) => choices[(state = (state * 48271) % 2147483647) % choices.length];
}

/** A user with two tabs. `wanted` lists the values that each field may have: as a rule, one. */
class User {
  constructor(seed) {
    this.pick = seededChooser(seed);
    this.storage = browserStorage();
    [this.table, this.version, this.file] = [ROWS, 0, null];
    this.wanted = Object.fromEntries(ROWS.map((row) => [row.episode, labelsOf(row)]));
    this.tabs = [this.newTab(), this.newTab()];
  }

  newTab() {
    return openTab(this.storage, this.table, this.version);
  }

  mark(tab = this.pick(this.tabs), id = this.pick(IDS)) {
    const field = this.pick(FIELDS);
    const implied = { done_frame: { success: true }, cause: { success: false } }[field];
    const changes = { ...implied, [field]: this.pick(VALUES[field]) };
    tab.set(id, changes, this.pick(["random", "chosen"]));
    for (const [field, value] of Object.entries(changes)) this.wanted[id][field] = [value];
  }

  markAndUndo() {
    const [tab, id] = [this.pick(this.tabs), this.pick(IDS)];
    const [wanted, row] = [{ ...this.wanted[id] }, tab.row(id)];
    this.mark(tab, id);
    if (FIELDS.every((field) => (row[field] ?? null) === (tab.row(id)[field] ?? null))) return;
    if (this.pick([true, false])) this.save();
    tab.undo(id);
    this.wanted[id] = wanted;
    assert.equal(tab.row(id).label_order, row.label_order);
  }

  remove() {
    const id = this.pick(IDS);
    this.pick(this.tabs).revert(id);
    this.wanted[id] = labelsOf(this.table.find(({ episode }) => episode === id));
  }

  reload() {
    this.tabs[this.pick([0, 1])] = this.newTab();
  }

  save() {
    this.file = this.pick(this.tabs).save();
    this.check(this.file);
    assert.ok(this.tabs.every((tab) => !IDS.some((id) => tab.isUnsaved(id))));
  }

  /** The marks that were made since the last save must outlast the audit. */
  auditWithFile() {
    if (!this.file) return;
    // A file has no finishing frame for a failure and no cause for a success, so those may go.
    for (const { episode, success } of this.file) {
      const field = FIELDS.find((field) => isVoid(success ?? null, field));
      if (field) this.wanted[episode][field] = [...this.wanted[episode][field], null];
    }
    [this.table, this.version, this.file] = [this.file, this.version + 1, null];
    this.tabs = [this.newTab(), this.newTab()];
  }

  auditWithCorrectedFile() {
    this.save();
    const row = this.pick(this.file);
    const correction = this.pick([
      { success: true, cause: null },
      { success: false, done_frame: null },
      { score: this.pick([...VALUES.score, null]) },
    ]);
    const left = FIELDS.find((field) => isVoid(row.success ?? null, field));
    if (left) this.wanted[row.episode][left] = [...this.wanted[row.episode][left], null];
    Object.assign(row, correction);
    for (const [field, value] of Object.entries(correction)) {
      if (!isVoid(row.success ?? null, field)) this.wanted[row.episode][field] = [value];
    }
    this.auditWithFile();
  }

  check(rows) {
    for (const row of rows) {
      const wanted = this.wanted[row.episode];
      for (const field of FIELDS) {
        const allowed = isVoid(wanted.success[0], field) ? [null] : wanted[field];
        assert.ok(allowed.includes(row[field] ?? null), `${field} of ${JSON.stringify(row)}`);
      }
    }
    assert.equal(rows[0].robot, "arm");
  }
}

const ACTIONS = [
  ...["mark", "mark", "mark", "markAndUndo", "remove"],
  ...["reload", "save", "auditWithFile", "auditWithCorrectedFile"],
];

Deno.test("no order of marking, undoing, reloading, saving and auditing changes a mark", () => {
  for (let seed = 0; seed < 150; seed++) {
    const [user, done] = [new User(seed), []];
    try {
      while (done.length < 30) {
        done.push(user.pick(ACTIONS));
        user[done.at(-1)]();
        for (const tab of user.tabs) user.check(IDS.map((id) => tab.row(id)));
      }
    } catch (cause) {
      throw new Error(`Seed ${seed} fails after: ${done.join(", ")}`, { cause });
    }
  }
});

Deno.test("a mark that a newer table overrules is listed, and can be restored", () => {
  const storage = browserStorage();
  const first = openTab(storage);
  first.set("blank", { success: true }, "random");
  first.save();
  const later = openTab(storage, ROWS, 1); // the user has blanked the outcome again
  assert.deepEqual([later.row("blank").success, later.overruled("blank")], [undefined, { success: true }]);
  later.restore("blank");
  assert.deepEqual(later.row("blank"), { ...ROWS[0], success: true, label_order: "random" });
  assert.deepEqual(later.overruled("blank"), {});
});

Deno.test("an unsaved mark gives way only to a label that the user has not seen", () => {
  const storage = browserStorage();
  openTab(storage).set("blank", { success: true, score: 2 }, "chosen");
  const later = openTab(storage, [{ episode: "blank", success: false }], 1);
  assert.deepEqual(later.row("blank"), { episode: "blank", success: false, score: 2 });
  assert.deepEqual(later.overruled("blank"), { success: true });
});

Deno.test("undo leaves alone what another tab has marked since", () => {
  const storage = browserStorage();
  const [one, other] = [openTab(storage), openTab(storage)];
  one.set("blank", { score: 2 });
  other.set("blank", { score: 9 });
  one.undo("blank");
  assert.equal(other.row("blank").score, 9);
});

Deno.test("a corrected outcome keeps the order in which its episode was first labelled", () => {
  const tab = openTab(browserStorage());
  tab.set("blank", { success: true }, "random");
  for (const id of ["blank", "passed"]) tab.set(id, { success: false }, "chosen");
  tab.set("failed", { success: true }, "chosen");
  assert.deepEqual(tab.save().map((row) => row.label_order), ["random", undefined, "random"]);
});
