// The controls and keys that label one episode.

import { html } from "report/dom.js";
import { isMarked, knownCauses, labelsOf, mark } from "report/marks.js";

const USUAL_CAUSES = ["never reached", "missed the grasp", "dropped", "undone", "stalled"];
const SCORES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];

export function markForm(episode, player, order) {
  const { id, film, fps } = episode;
  const shown = [];

  function set(changes) {
    mark(id, changes, order);
    refresh();
  }
  function refresh() {
    for (const update of shown) update(labelsOf(id));
  }
  function choice(text, key, changes) {
    const [name] = Object.keys(changes);
    const button = html("button", { onclick: () => set(changes), title: `Key: ${key}` }, text);
    shown.push((labels) => button.setAttribute("aria-pressed", labels[name] === changes[name]));
    return { key, button, action: () => set(changes) };
  }
  const outcomes = [
    choice("Success", "y", { success: true, cause: null }),
    choice("Failure", "n", { success: false, done_frame: null }),
  ];
  const scores = SCORES.map((score) => choice(String(score), String(score % 10), { score }));

  const causes = [...new Set([...knownCauses(), ...USUAL_CAUSES])];
  const cause = html("input", {
    list: `causes-${order}`,
    placeholder: "Cause of failure",
    "aria-label": "Cause",
    maxlength: 200,
    oninput: () => mark(id, { cause: cause.value.trim() || null }, order),
    onblur: refresh,
    onkeydown: ({ key }) => (key === "Enter" || key === "Escape") && cause.blur(),
  });
  const finish = () =>
    set({ success: true, cause: null, done_frame: film.frames[player.moment()] });
  const done = film && html("button", { onclick: finish, title: "Key: d" });
  const clear = html("button", { onclick: () => set(null), title: "Key: x" }, "Undo my marks");
  shown.push((labels) => {
    cause.value = labels.cause ?? "";
    clear.disabled = !isMarked(id);
    if (!done) return;
    const known = labels.done_frame != null;
    done.setAttribute("aria-pressed", known);
    done.textContent = known ? `Done at ${(labels.done_frame / fps).toFixed(1)} s` : "Done here";
  });
  refresh();

  const row = (title, ...children) => html("div", {}, html("span", {}, title), children);
  return {
    element: html(
      "div",
      { class: "marks" },
      row("Outcome", outcomes.map(({ button }) => button), done),
      row("Score", scores.map(({ button }) => button)),
      row("Cause", cause, clear),
      html("datalist", { id: `causes-${order}` }, causes.map((text) => new Option(text))),
    ),
    shortcuts: {
      ...Object.fromEntries([...outcomes, ...scores].map(({ key, action }) => [key, action])),
      ...(done && { d: finish }),
      c: () => cause.focus(),
      x: () => set(null),
    },
  };
}
