// The opening finding is plain text in the page. This sets each policy's name in its colour.

import { overall } from "report/data.js";
import { all, colourOf, html } from "report/dom.js";

const colours = new Map(
  overall.standings.flatMap(({ policy, family }) =>
    [policy, family].map((name) => [name, colourOf(policy)])
  ),
);
// A name such as "a" or "10" could also be a word or a number of the sentence.
const names = [...colours.keys()].filter((name) => name.length > 1 && /\p{L}/u.test(name));
const escaped = (name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const longestFirst = names.sort((a, b) => b.length - a.length).map(escaped);
const anyName = new RegExp(`(?<=^| )(${longestFirst.join("|")})(?=[,;.]?(?: |$))`);

for (const sentence of names.length ? all("#finding .sentence") : []) {
  // Splitting on a group puts the names at the odd places.
  const parts = sentence.textContent.split(anyName).map((text, at) =>
    at % 2 ? html("b", { style: colours.get(text) }, text) : text
  );
  sentence.replaceChildren(...parts);
}
