// How elements are made. Text enters only as a text node or an attribute, so words stay words.

import { policies } from "report/data.js";

const COLOURS = 8; // as many as the style sheet defines

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

/** @type {(id: string) => any} */
export const $ = (id) => document.getElementById(id);
/** @type {(selector: string) => any[]} */
export const all = (selector) => [...document.querySelectorAll(selector)];
export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function show(id, ...children) {
  $(id).replaceChildren();
  filled($(id), {}, children);
}

export const table = (headings, rows, attributes = {}) =>
  html("table", attributes, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
export const textCell = (tag, ...children) => html(tag, { class: "text" }, children);

export const colourOf = (policy) => `--colour: var(--policy-${policies.indexOf(policy) % COLOURS})`;
export const policyName = (policy) =>
  html("span", { class: "policy", style: colourOf(policy) }, policy);

export function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
