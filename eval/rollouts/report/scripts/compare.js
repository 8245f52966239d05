// Two policies on the same task and seed, side by side on one clock.

import { audit, byName, policies } from "report/data.js";
import { $, html, nameSpan, nthColour, policyName, show, textCell } from "report/dom.js";
import { formatted, outcome } from "report/figures.js";
import { setShortcuts } from "report/keys.js";
import { fitPage, fittedTable, isInSight, scrollListTo } from "report/layout.js";
import { makePlayer } from "report/player.js";
import { get, go, menu, watch } from "report/state.js";
import { momentsOf, partingTime, timeInWords } from "report/time.js";
import { facts } from "report/viewer.js";

let shortcuts = {};

// Each side has a colour of its own, since two policies of the leaderboard may share one.
const sideName = (policy, side) => policyName(policy, nthColour(side));

/** A policy's episodes by scene. Repeats of one, and episodes with no seed, are numbered. */
function byScene(policy) {
  const [scenes, counts] = [new Map(), new Map()];
  const episodes = audit.episodes.filter((episode) => episode.policy === policy);
  for (const episode of episodes.sort((a, b) => byName(a.id, b.id))) {
    const scene = JSON.stringify([episode.task, episode.seed, episode.language]);
    counts.set(scene, (counts.get(scene) ?? 0) + 1);
    scenes.set(`${scene} ${counts.get(scene)}`, episode);
  }
  return scenes;
}

/** The pairs that differ most come first. */
function pairsOf(a, b) {
  const theirs = byScene(b);
  const gap = (pair, name) => Math.abs(pair[0].figures[name] - pair[1].figures[name]) || 0;
  return [...byScene(a)]
    .filter(([scene]) => theirs.has(scene))
    .map(([scene, episode]) => [episode, theirs.get(scene)])
    .sort((p, q) => gap(q, "success") - gap(p, "success") || gap(q, "MP") - gap(p, "MP"));
}

/** Where the two part, as a link to that moment, and the moment to open at. */
function parting(pair, goTo) {
  if (!pair.every(({ curve }) => curve)) return { start: 0 };
  const start = partingTime(pair);
  if (start === null) {
    const firstEnd = Math.min(...pair.map((episode) => momentsOf(episode).at(-1)));
    return { start: firstEnd, remark: "Their progress stays within 10 points throughout." };
  }
  const text = `They part at ${timeInWords(pair[0], start)}`;
  return { start, remark: html("button", { class: "link", onclick: () => goTo(start) }, text) };
}

function showPair(pair) {
  const { start, remark } = parting(pair, (time) => player.goTo(time));
  const player = makePlayer(pair, { start });
  const side = (episode, at) =>
    html(
      "div",
      {},
      html("p", { class: "which" }, sideName(episode.policy, at), ` · episode ${episode.id}`),
      html("div", {}, player && [player.screens[at].frame, player.screens[at].readout]),
    );
  const note = "These episodes have no seed, so they need not start from the same scene.";
  const controls = () => [player.playButton, html("span", { id: "parting" }, remark)];
  show(
    "pair",
    html("h3", {}, pair[0].instruction || pair[0].task),
    pair[0].seed == null && html("p", { class: "caption" }, note),
    html("div", { class: "sides screens" }, pair.map(side)),
    player?.timeline,
    player && html("div", { class: "controls" }, controls(), player.saveButton),
    html("div", { class: "sides" }, pair.map((episode) => facts(episode, player))),
  );
  return player?.shortcuts;
}

function showComparison() {
  if (get("view") !== "compare") return;
  const options = (names) => names.map((name) => [name, name]);
  const alsoClear = { episode: "", t: "" };
  const a = menu("first", "a", options(policies), { alsoClear });
  const b = menu("second", "b", options(policies.filter((policy) => policy !== a)), { alsoClear });
  const pairs = pairsOf(a, b);
  if (!pairs.length) {
    show("pairs", html("p", {}, "To compare two policies, run both on the same task and seed."));
    show("pair");
    shortcuts = {};
    return;
  }
  const place = Math.max(0, pairs.findIndex(([{ id }]) => id === get("episode")));
  const open = (at, how) => pairs[at] && go({ episode: pairs[at][0].id, t: "" }, how);
  function choose(at) {
    open(at);
    if (!isInSight($("pair"))) $("pair").scrollIntoView();
  }
  const result = ({ figures, policy }) =>
    html(
      "td",
      { class: "text wide", "data-title": policy },
      outcome(figures.success),
      "MP" in figures &&
        html("small", {}, `max progress ${formatted("MP", figures.MP)}`),
    );
  const rows = pairs.map((pair, at) =>
    html(
      "tr",
      { onclick: () => choose(at), "aria-selected": at === place },
      html(
        "td",
        { class: "text title" },
        nameSpan(pair[0].task),
        html("small", {}, `seed ${pair[0].seed ?? "unknown"}`),
      ),
      pair.map(result),
    )
  );
  const headings = ["Scene", sideName(a, 0), sideName(b, 1)].map((name) => textCell("th", name));
  const scrolled = $("pairs").scrollTop;
  show("pairs", fittedTable(headings, rows));
  shortcuts = {
    ...showPair(pairs[place]),
    ArrowDown: () => open(place + 1, { replace: true }),
    ArrowUp: () => open(place - 1, { replace: true }),
  };
  fitPage();
  $("pairs").scrollTop = scrolled;
  scrollListTo($("pairs"), rows[place]);
}

watch(["view", "a", "b", "episode", "t"], showComparison);
setShortcuts("compare", () => (isInSight($("pair")) ? shortcuts : {}));
