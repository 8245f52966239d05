// Two policies on the same task and seed, side by side on one clock.

import { audit, byName, policies } from "report/data.js";
import { html, policyName, show, table, textCell } from "report/dom.js";
import { formatted, outcome } from "report/figures.js";
import { setShortcuts } from "report/keys.js";
import { makePlayer } from "report/player.js";
import { get, go, menu, watch } from "report/state.js";
import { facts } from "report/viewer.js";

let shortcuts = {};

/** A policy's episodes by scene. Repeats of one, and episodes with no seed, are numbered. */
function byScene(policy) {
  const [scenes, counts] = [new Map(), new Map()];
  const own = audit.episodes.filter((e) => e.policy === policy).sort((a, b) => byName(a.id, b.id));
  for (const episode of own) {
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

function showPair(pair) {
  const player = makePlayer(pair);
  const side = (episode, at) =>
    html(
      "div",
      {},
      html("p", {}, policyName(episode.policy), ` · episode ${episode.id}`),
      player && [player.screens[at].frame, player.screens[at].readout],
    );
  const note = "These episodes have no seed, so they need not start from the same scene.";
  show(
    "pair",
    html("h3", {}, pair[0].instruction || pair[0].task),
    pair[0].seed == null && html("p", { class: "caption" }, note),
    html("div", { class: "sides" }, pair.map(side)),
    player && [player.timeline, html("div", { class: "controls" }, player.buttons)],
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
  const result = ({ figures }) =>
    textCell(
      "td",
      outcome(figures.success),
      "MP" in figures &&
        html("small", {}, `max progress ${formatted("MP", figures.MP)}`),
    );
  const rows = pairs.map((pair, at) =>
    html(
      "tr",
      { onclick: () => open(at), "aria-selected": at === place },
      textCell("td", pair[0].task, html("small", {}, `seed ${pair[0].seed ?? "unknown"}`)),
      pair.map(result),
    )
  );
  show("pairs", table(["Scene", policyName(a), policyName(b)].map((h) => textCell("th", h)), rows));
  shortcuts = {
    ...showPair(pairs[place]),
    ArrowDown: () => open(place + 1, { replace: true }),
    ArrowUp: () => open(place - 1, { replace: true }),
  };
}

watch(["view", "a", "b", "episode", "t"], showComparison);
setShortcuts("compare", () => shortcuts);
