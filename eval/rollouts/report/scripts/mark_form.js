// The controls and keys that label one episode.

import { html } from "report/dom.js";
import { changeMarks, inWords, marks, marksInWords, tableIds } from "report/marks.js";
import { secondsOfFrame } from "report/time.js";

const USUAL_CAUSES = ["never reached", "missed the grasp", "dropped", "undone", "stalled"];
const SCORES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];

const keyHint = (key) => html("kbd", { "aria-hidden": true }, key.toUpperCase());
const formRow = (title, ...children) =>
  html("div", { class: "field" }, html("span", {}, title), html("div", {}, children));

/** A text box whose text becomes the cause on Enter, or on leaving it. Escape drops the typing. */
function causeField(id, order, set) {
  const suggestions = html("datalist", { id: `causes-${order}` });
  let isEdited = false;
  const input = html("input", {
    list: suggestions.id,
    placeholder: "Cause of failure",
    "aria-label": "Cause",
    maxlength: 200,
    onfocus() {
      const known = tableIds.map((other) => marks.row(other).cause).filter(Boolean);
      const causes = new Set([...known, ...USUAL_CAUSES]);
      suggestions.replaceChildren(...[...causes].map((text) => new Option(text)));
    },
    oninput: () => (isEdited = true),
    onblur: commit,
    onkeydown({ key, isComposing }) {
      if (isComposing) return; // an input method uses Enter and Escape to choose characters
      if (key !== "Enter" && key !== "Escape") return;
      if (key === "Escape") isEdited = false;
      commit();
      input.blur();
    },
  });

  function refresh() {
    if (!isEdited) input.value = marks.row(id).cause ?? "";
  }
  function commit() {
    if (!isEdited) return refresh();
    isEdited = false;
    const cause = input.value.trim();
    set(cause ? { success: false, cause } : { cause: null });
  }
  function startTyping() {
    input.focus();
    input.select(); // so that the new cause replaces the old one
  }
  return { input, suggestions, refresh, commit, startTyping };
}

/** `order` says how the episode came up. Call `commit` before the form is taken off the page. */
export function markForm(episode, player, order) {
  const { id, film } = episode;
  const set = (changes) => changeMarks(() => marks.set(id, changes, order));

  function choice(field, value, key, ...content) {
    const action = () => set({ [field]: value });
    return { field, value, key, action, button: html("button", { onclick: action }, content) };
  }
  const outcomes = [
    choice("success", true, "y", "Success", keyHint("y")),
    choice("success", false, "n", "Failure", keyHint("n")),
  ];
  const scores = SCORES.map((score) => choice("score", score, String(score % 10), score));
  const cause = causeField(id, order, set);

  const markDone = () => set({ success: true, done_frame: film.frames[player.moment()] });
  const goToDone = () => player.goTo(secondsOfFrame(episode, marks.row(id).done_frame));
  const doneLink = html("button", { class: "link", title: "Go to that frame", onclick: goToDone });
  const undo = () => changeMarks(() => marks.undo(id));
  const undoButton = html("button", { onclick: undo }, "Undo", keyHint("x"));
  const status = html("p", { class: "status", role: "status" });

  function refresh() {
    const row = marks.row(id);
    for (const { field, value, button } of [...outcomes, ...scores]) {
      button.setAttribute("aria-pressed", row[field] === value);
    }
    cause.refresh();
    doneLink.hidden = row.done_frame == null;
    doneLink.textContent = inWords(id, "done_frame", row.done_frame);
    undoButton.disabled = !marks.canUndo(id);
    const words = marksInWords(id);
    status.textContent = words ? `Your marks: ${words}.` : "You have not marked this episode.";
    status.classList.toggle("marked", words !== "");
  }
  refresh();

  const doneButton = html("button", { onclick: markDone }, "Mark done at this frame", keyHint("d"));
  return {
    element: html(
      "div",
      { class: "marks" },
      formRow("Outcome", outcomes.map(({ button }) => button)),
      film && formRow("Finish", doneButton, doneLink),
      formRow("Score", scores.map(({ button }) => button)),
      formRow("Cause", cause.input, keyHint("c"), cause.suggestions),
      html("div", { class: "undo" }, status, undoButton),
    ),
    refresh,
    commit: cause.commit,
    shortcuts: {
      ...Object.fromEntries([...outcomes, ...scores].map(({ key, action }) => [key, action])),
      ...(film && { d: markDone }),
      c: cause.startTyping,
      x: undo,
    },
  };
}
