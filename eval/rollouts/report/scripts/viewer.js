// One episode: its player, what the judges said of it, and the form that labels it.

import { audit } from "report/data.js";
import { $, colourKey, html, policyName, show } from "report/dom.js";
import { asPercent, FIGURES, formatted, MEASURES, outcome, subtitle } from "report/figures.js";
import { isInSight } from "report/layout.js";
import { markForm } from "report/mark_form.js";
import { onMarksChange } from "report/marks.js";
import { makePlayer } from "report/player.js";
import { timesOf } from "report/time.js";

const VERDICTS = { judged_success: "Judge", labelled_success: "Label", grader_success: "Grader" };

const eventTime = ({ curve }, { point }) => timesOf(curve)[point];

/** What the judges said. Each event of the diagnosis is a button that goes to its moment. */
export function facts(episode, player) {
  const { figures, grade, events } = episode;
  const fact = (title, value, meaning) =>
    html("div", { title: meaning }, html("dt", {}, title), html("dd", {}, value));
  const numbers = figures.MP === undefined ? [...MEASURES, "steps", "reward"] : MEASURES;
  const jump = (event) =>
    html(
      "button",
      { class: "link", title: "Go there", onclick: () => player.goTo(eventTime(episode, event)) },
      event.text,
    );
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
      episode.notJudged && fact("Judge", outcome(null)),
      Object.entries(VERDICTS).map(
        ([name, title]) => name in figures && fact(title, outcome(figures[name])),
      ),
      audit.hasJudge && "p_success" in figures &&
        fact("Chance of success", asPercent(figures.p_success)),
      episode.cause && fact("Cause", episode.cause),
      episode.lostIn && fact("Lost in", episode.lostIn),
      grade?.source && fact("Driven by", grade.source),
    ),
    html("dl", {}, numbers.filter((name) => name in figures).map(number)),
  );
}

function curveKey({ raw, path, spans, end, spread }) {
  const shows = (kind) => spans.some((span) => span.kind === kind);
  return colourKey([
    ["curve", "progress"],
    raw.some((value, at) => value !== path[at]) && ["curve faint", "before smoothing"],
    spread && ["band", "spread of estimates"],
    shows("stall") && ["stall", "stall"],
    shows("regression") && ["regression", "regression"],
    end < path.length - 1 && ["uncounted", "idle, not counted"],
  ]);
}

function goodEndFigure(image) {
  const alt = "The episode's end, beside the nearest good end";
  return html(
    "figure",
    { class: "good-end" },
    html("img", { src: `data:image/webp;base64,${image}`, alt }),
    html("figcaption", { class: "caption" }, audit.goodEndCaption),
  );
}

function remarks({ grade, seen, unfamiliar, notJudged, assisted, caveats, goodEnd }) {
  const notes = seen ? [...caveats, `in a judge's ${seen} split`] : caveats;
  const warnings = [
    notJudged && !grade?.error && `No verdict. ${notJudged.replaceAll("`", "")}`,
    assisted && "A person took over, so this is not a success of the policy.",
    ...unfamiliar,
  ];
  return [
    warnings.filter(Boolean).map((text) => html("p", { class: "caption warning" }, text)),
    grade?.error &&
    html("p", { class: "reasoning alert" }, `The grader gave no verdict: ${grade.error}`),
    grade?.reasoning && html("p", { class: "reasoning" }, grade.reasoning),
    goodEnd && goodEndFigure(goodEnd),
    notes.length > 0 && html("p", { class: "caption" }, `Caveats: ${notes.join("; ")}.`),
  ];
}

/** Shows one episode at a time in the element `id`. */
export class Viewer {
  constructor(id) {
    this.id = id;
    this.player = this.form = null;
    onMarksChange(() => this.form?.refresh());
    addEventListener("pagehide", () => this.form?.commit());
  }

  get playerKeys() {
    return this.player?.shortcuts;
  }

  get markKeys() {
    return this.form?.shortcuts;
  }

  /** Whether the user can see the episode, or the form that its keys change. */
  isInSight() {
    return [...$(this.id).querySelectorAll(".stage, .marks")].some(isInSight);
  }

  /** `order` says how the episode came up. With no episode, the viewer is emptied. */
  show(episode, order) {
    this.form?.commit();
    this.player = this.form = null;
    if (!episode) return show(this.id);

    const { id, policy, task, instruction, curve, film, events } = episode;
    // A random label measures the judge, so what the judge said must not sway it.
    const isBlind = order === "random" && Boolean(film);
    const start = events.length && !isBlind ? eventTime(episode, events[0]) : Infinity;
    const player = this.player = makePlayer([episode], { start, withProgress: !isBlind });
    this.form = markForm(episode, player, order);
    const [screen] = player?.screens ?? [];
    show(
      this.id,
      html(
        "div",
        { class: "watch" },
        html("h3", {}, instruction || task),
        html(
          "p",
          { class: "which muted" },
          !isBlind && [policyName(policy), " · "],
          `episode ${id}`,
        ),
        html("div", { class: "stage" }, screen?.frame, !isBlind && facts(episode, player)),
        player?.timeline,
        player &&
          html("div", { class: "controls" }, player.playButton, screen.readout, player.saveButton),
        curve && !isBlind && curveKey(curve),
      ),
      html("div", { class: "decide" }, this.form.element, !isBlind && remarks(episode)),
    );
  }
}
