// Keyboard shortcuts. Each view names its own, and those of the view on show are in force.

import { get } from "report/state.js";

const byView = new Map();

/** `shortcuts` returns an object from a key's name to its action. */
export function setShortcuts(view, shortcuts) {
  byView.set(view, shortcuts);
}

function belongsToTarget({ target, key }) {
  if (target.matches("select, input:not([type=range])")) return true;
  if (target.matches("input")) return key === "ArrowLeft" || key === "ArrowRight";
  return target.matches("button") && (key === " " || key === "Enter");
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || belongsToTarget(event)) return;
  const action = byView.get(
    get("view"),
  )?.()[event.key.length > 1 ? event.key : event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

// A button that was clicked would otherwise keep Space and Enter for itself.
addEventListener("click", ({ detail, target }) => {
  if (detail > 0 && target instanceof Element) target.closest("button")?.blur();
});
