// Keyboard shortcuts. Each view names its own, and those of the view on show are in force.

import { get } from "report/state.js";

const byView = new Map();

/** Whether the user last moved the focus with Tab, and so may be working a menu by keyboard. */
let isTabbing = false;

/** `shortcuts` returns an object from a key's name to its action. */
export function setShortcuts(view, shortcuts) {
  byView.set(view, shortcuts);
}

function belongsToTarget({ target, key }) {
  if (target.matches("select")) return isTabbing;
  if (target.matches("input:not([type=range])")) return true;
  if (target.matches("input")) return key === "ArrowLeft" || key === "ArrowRight";
  return target.matches("button, summary") && (key === " " || key === "Enter");
}

addEventListener("keydown", (event) => {
  const { key } = event;
  if (key === "Tab") isTabbing = true;
  if (event.ctrlKey || event.metaKey || event.altKey || belongsToTarget(event)) return;
  const action = byView.get(get("view"))?.()[key.length > 1 ? key : key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("pointerdown", () => (isTabbing = false));

// A button or a menu that was clicked would otherwise keep the keys for itself.
addEventListener("click", ({ detail, target }) => {
  if (detail > 0 && target instanceof Element) target.closest("button")?.blur();
});
addEventListener("change", ({ target }) => {
  if (!isTabbing && target instanceof HTMLSelectElement) target.blur();
});
