// How elements are made. Text enters only as a text node or an attribute, so words stay words.

import { overall } from "report/data.js";

const COLOURS = 8; // as many as the style sheet defines
const LONG_NAME = 28; // characters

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

export const textCell = (tag, ...children) => html(tag, { class: "text" }, children);

// All checkpoints of one policy share its colour.
const families = [...new Set(overall.standings.map((standing) => standing.family))];
const familyOf = new Map(overall.standings.map(({ policy, family }) => [policy, family]));

export const nthColour = (number) => `--colour: var(--policy-${number % COLOURS})`;
export const colourOf = (policy) => nthColour(families.indexOf(familyOf.get(policy)));

export const isLong = (name) => name.length > LONG_NAME;

/** The name of a policy, task or episode. If it must break, it does so after a _ or a /. */
export function nameSpan(name, classes = "name", style = null) {
  const parts = name.split(/(?<=[_/])/).map((part) => [part, html("wbr")]);
  return html("span", { class: isLong(name) ? `${classes} long` : classes, style }, parts);
}

export const policyName = (policy, colour = colourOf(policy)) =>
  nameSpan(policy, "policy name", colour);

/** A key to a chart's or a table's colours, from pairs of a swatch's class and its meaning. */
export function colourKey(entries) {
  const entry = ([kind, meaning]) => html("span", {}, html("i", { class: kind }), meaning);
  return html("p", { class: "key" }, entries.filter(Boolean).map(entry));
}

export function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
