// One episode: its player, what the judges said of it, and the form that labels it.

import { timesOf } from "report/data.js";
import { html, policyName, show, svg } from "report/dom.js";
import { FIGURES, formatted, MEASURES, outcome, subtitle } from "report/figures.js";
import { markForm } from "report/mark_form.js";
import { makePlayer } from "report/player.js";

const VERDICTS = { judged_success: "Judge", labelled_success: "Label", grader_success: "Grader" };

export const eventTime = ({ curve }, { point }) => timesOf(curve)[point];

/** What the judges said. Each event of the diagnosis is a button that goes to its moment. */
export function facts(episode, player) {
  const { figures, grade, events } = episode;
  const fact = (title, value, meaning) =>
    html("div", { title: meaning }, html("dt", {}, title), html("dd", {}, value));
  const numbers = figures.MP === undefined ? [...MEASURES, "steps", "reward"] : MEASURES;
  const jump = (event) =>
    html("button", { onclick: () => player.goTo(eventTime(episode, event)) }, event.text);
  const number = (name) =>
    fact(
      [FIGURES[name].title, subtitle(name)],
      formatted(name, figures[name]),
      FIGURES[name].meaning,
    );
  return html(
    "div",
    { class: "facts" },
    html("p", { class: "diagnosis" }, events.map(jump)),
    html(
      "dl",
      {},
      Object.entries(VERDICTS).map(
        ([name, title]) => name in figures && fact(title, outcome(figures[name])),
      ),
      numbers.filter((name) => name in figures).map(number),
      grade?.source && fact("Driven by", grade.source),
      grade?.cause && fact("Cause", grade.cause),
      episode.lostIn && fact("Lost in", episode.lostIn),
    ),
  );
}

function legend(curve) {
  const swatch = (classes) =>
    svg("svg", { width: 12, height: 12 }, svg("rect", { class: classes, width: 12, height: 12 }));
  const key = (classes, text) => html("span", { class: "muted" }, swatch(classes), text);
  return [
    key("stall", "stall"),
    key("regression", "regression"),
    curve.end < curve.path.length - 1 && key("uncounted", "finished"),
    curve.spread && key("band", "spread"),
  ];
}

function remarks({ grade, seen, unfamiliar }) {
  const notes = (grade?.notes ?? []).filter((note) => !unfamiliar.includes(note));
  if (seen) notes.push(`in a judge's ${seen} split`);
  return [
    unfamiliar.map((note) => html("p", { class: "caption alert" }, note)),
    grade?.error &&
    html("p", { class: "reasoning alert" }, `The grader gave no verdict: ${grade.error}`),
    grade?.reasoning && html("p", { class: "reasoning" }, grade.reasoning),
    notes.length > 0 && html("p", { class: "caption" }, `Caveats: ${notes.join("; ")}.`),
  ];
}

/** Fill the element `into`, and return the keys that now work. `order` is how it was chosen. */
export function showEpisode(into, episode, order) {
  if (!episode) {
    show(into);
    return {};
  }
  const { id, policy, task, instruction, curve, film, events } = episode;
  // A random label measures the judge, so what the judge said must not sway it.
  const isBlind = order === "random" && Boolean(film);
  const start = events.length && !isBlind ? eventTime(episode, events[0]) : Infinity;
  const player = makePlayer([episode], { start, withProgress: !isBlind });
  const form = markForm(episode, player, order);
  const [screen] = player?.screens ?? [];
  const controls = () => [player.buttons, screen.readout, curve && !isBlind && legend(curve)];
  show(
    into,
    html("h3", {}, instruction || task),
    html("p", { class: "muted" }, !isBlind && [policyName(policy), " · "], `episode ${id}`),
    html("div", { class: "stage" }, screen?.frame, !isBlind && facts(episode, player)),
    player && [player.timeline, html("div", { class: "controls" }, controls())],
    !isBlind && remarks(episode),
    form.element,
  );
  return { ...player?.shortcuts, ...form.shortcuts };
}
