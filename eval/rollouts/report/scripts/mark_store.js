// The user's marks, laid over the label table that the audit was given.
//
// Each mark is one field of one episode, stored under a key of its own and read afresh every time.
// So tabs share their marks, and none can write over another's with an old copy.

export const FIELDS = ["success", "done_frame", "score", "cause"];

const PREFIX = "densejudge mark ";
// A field that has no meaning with this outcome. It is kept, in case the outcome changes back.
const VOID_WITH = { done_frame: false, cause: true };

/**
 * @typedef {object} Mark
 * @property {any} value
 * @property {string} [order] For an outcome: how its episode came to be labelled.
 * @property {any[]} replaces The values that the user had before: the table's, and those saved.
 * @property {string[]} [savedWith] Once it is saved: the versions of the table that it applied to.
 */

export class MarkStore {
  /**
   * @param {Pick<Storage, "getItem" | "setItem" | "removeItem">} storage
   * @param {{key: string, version: string, row: any}[]} table `key` names an episode in every
   *   report of it, and `version` changes when its labels' table does.
   */
  constructor(storage, table) {
    this.storage = storage;
    this.entries = new Map(table.map((entry) => [entry.row.episode, entry]));
    this.undoStacks = new Map();
  }

  /** The episode's row of the table to save. */
  row(id) {
    const { row } = this.entries.get(id);
    const marks = this.#inForce(id);
    const marked = { ...row };
    for (const [field, { value }] of marks) marked[field] = value;
    for (const [field, outcome] of Object.entries(VOID_WITH)) {
      const isTouched = marks.has(field) || marked.success !== row.success;
      if (isTouched && marked.success === outcome) delete marked[field];
    }
    if (row.success == null && marked.success != null) {
      marked.label_order = marks.get("success").order;
    }
    return marked;
  }

  /** A field's value in the table that the audit was given. */
  given(id, field) {
    return this.entries.get(id).row[field] ?? null;
  }

  /** The fields in which the episode's row differs from the given table. */
  changed(id) {
    const row = this.row(id);
    return FIELDS.filter((field) => (row[field] ?? null) !== this.given(id, field));
  }

  /** Whether the episode has a mark that no saved file holds. */
  isUnsaved(id) {
    return this.#written(id).some(([, mark]) => !mark.savedWith);
  }

  /** The marks that a newer table contradicts, as an object. They are not in the episode's row. */
  overruled(id) {
    const { success } = this.row(id);
    const marks = this.#stored(id).filter(([field, mark]) =>
      !this.#applies(id, field, mark) && mark.value !== this.given(id, field) &&
      !isVoid(field, success)
    );
    return Object.fromEntries(marks.map(([field, { value }]) => [field, value]));
  }

  /** Mark an episode. `order` says how it came up, and counts only for its first outcome. */
  set(id, changes, order) {
    const before = this.#values(id);
    const made = Object.entries(changes).filter(([field, value]) => value !== before[field]);
    if (!made.length) return;
    const earlierOrder = this.#inForce(id).get("success")?.order;
    const newOrder = before.success === null ? order : earlierOrder ?? order;
    for (const [field, value] of made) this.#write(id, field, value, newOrder);
    const stack = this.undoStacks.get(id) ?? [];
    this.undoStacks.set(id, [...stack, { made, before, earlierOrder }]);
  }

  /** False also if another tab has since changed what this one would take back. */
  canUndo(id) {
    const values = this.#values(id);
    const last = this.undoStacks.get(id)?.at(-1);
    return last?.made.every(([field, value]) => values[field] === value) ?? false;
  }

  /** Take back this tab's last change to the episode. */
  undo(id) {
    if (!this.canUndo(id)) return;
    const { made, before, earlierOrder } = this.undoStacks.get(id).pop();
    for (const [field] of made) this.#write(id, field, before[field], earlierOrder);
  }

  /** Give the episode the given table's labels again. This can be undone. */
  revert(id) {
    this.set(id, Object.fromEntries(FIELDS.map((field) => [field, this.given(id, field)])));
  }

  /** Put the overruled marks back in force. */
  restore(id) {
    this.set(id, this.overruled(id), this.#read(id, "success")?.order ?? "chosen");
  }

  /** Delete the marks of these fields, saved or not. */
  forget(id, fields = FIELDS) {
    for (const field of fields) this.storage.removeItem(this.#key(id, field));
    this.undoStacks.delete(id);
  }

  /** The whole table to save. From now on, its marks give way to any newer table. */
  save() {
    for (const [id, { version }] of this.entries) {
      for (const [field, mark] of this.#written(id)) {
        this.#store(id, field, { ...mark, savedWith: union(mark.savedWith ?? [], [version]) });
      }
    }
    return [...this.entries.keys()].map((id) => this.row(id));
  }

  #key(id, field) {
    return `${PREFIX}${this.entries.get(id).key} ${field}`;
  }

  /** @returns {Mark | null} */
  #read(id, field) {
    return JSON.parse(this.storage.getItem(this.#key(id, field)));
  }

  #store(id, field, mark) {
    this.storage.setItem(this.#key(id, field), JSON.stringify(mark));
  }

  /** @returns {[string, Mark][]} */
  #stored(id) {
    return FIELDS.flatMap((field) => {
      const mark = this.#read(id, field);
      return mark ? [[field, mark]] : [];
    });
  }

  /**
   * A mark does not apply if the table has a value that the user had not seen when making it. Nor
   * does a saved mark apply to a later table, which may be the saved file with a correction.
   */
  #applies(id, field, mark) {
    const { replaces, savedWith } = mark;
    const { version } = this.entries.get(id);
    return replaces.includes(this.given(id, field)) && (savedWith?.includes(version) ?? true);
  }

  #inForce(id) {
    return new Map(this.#stored(id).filter(([field, mark]) => this.#applies(id, field, mark)));
  }

  /** The marks that a file saved now would hold. */
  #written(id) {
    const { success } = this.#values(id);
    return [...this.#inForce(id)].filter(([field]) => !isVoid(field, success));
  }

  /** Each field's mark or given value, also where the outcome leaves it out of the row. */
  #values(id) {
    const marks = this.#inForce(id);
    const value = (field) => marks.has(field) ? marks.get(field).value : this.given(id, field);
    return Object.fromEntries(FIELDS.map((field) => [field, value(field)]));
  }

  #write(id, field, value, order) {
    const [earlier, given] = [this.#inForce(id).get(field), this.given(id, field)];
    const replaces = union(earlier?.replaces ?? [given], earlier?.savedWith ? [earlier.value] : []);
    // A return to the given value must be stored only if a saved file holds another value.
    if (value === given && replaces.length === 1) this.storage.removeItem(this.#key(id, field));
    else this.#store(id, field, { value, replaces, ...(field === "success" && { order }) });
  }
}

const isVoid = (field, success) => field in VOID_WITH && VOID_WITH[field] === success;
const union = (some, others) => [...new Set([...some, ...others])];
