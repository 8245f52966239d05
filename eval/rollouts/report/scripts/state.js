// What the page shows is held in its address, so that a link, a reload and Back all restore it.

import { $ } from "report/dom.js";
import { fitPage } from "report/layout.js";

const watchers = [];
let pending = null;

/** The value of a key of the address, or "" if it has none. */
export const get = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

function addressWith(changes) {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") values.delete(key);
    else values.set(key, value);
  }
  return `#${values}`;
}

function update() {
  for (const watcher of watchers) {
    const values = JSON.stringify(watcher.keys.map(get));
    if (values === watcher.values) continue;
    watcher.values = values;
    watcher.draw();
  }
  fitPage();
}

function writePending() {
  if (!pending) return;
  clearTimeout(pending.timer);
  history.replaceState(null, "", addressWith({ t: pending.seconds }));
  pending = null;
  for (const watcher of watchers) watcher.values = JSON.stringify(watcher.keys.map(get));
}

/** Change what is shown. With `replace`, Back does not return to what was shown before. */
export function go(changes, { replace = false } = {}) {
  writePending();
  const address = addressWith(changes);
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
  update();
}

/** Note the moment that a player shows. It waits, since browsers limit changes of address. */
export function noteMoment(seconds) {
  clearTimeout(pending?.timer);
  pending = { seconds, timer: setTimeout(writePending, 200) };
}

export function link() {
  writePending();
  return location.href;
}

/** Call `draw` now, and whenever one of these keys changes. */
export function watch(keys, draw) {
  watchers.push({ keys, draw });
  update();
}

/** Fill a menu from [value, text] pairs, tied to a key. Returns the value that it shows. */
export function menu(id, key, options, { fallback = options[0]?.[0], alsoClear = {} } = {}) {
  const value = options.some(([value]) => value === get(key)) ? get(key) : fallback;
  $(id).replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  $(id).value = value;
  $(id).hidden = options.length < 2;
  $(id).onchange = () => go({ [key]: $(id).value, ...alsoClear });
  return value;
}

addEventListener("popstate", () => {
  clearTimeout(pending?.timer);
  pending = null;
  update();
});
