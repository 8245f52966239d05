// Frames and curves that move together, for one episode or for several on one clock.

import { linear, saveButton } from "report/charts.js";
import { curveChart, PLOT } from "report/curve_charts.js";
import { timesOf } from "report/data.js";
import { html } from "report/dom.js";
import { asPercent } from "report/figures.js";
import { frameOf } from "report/frames.js";
import { get, noteMoment } from "report/state.js";

const THUMBNAILS = 9;
const POINTS_A_SECOND = 2; // for playing a curve that has no times

/** The index of the last of these rising times that is not after `time`. */
const upTo = (times, time) => Math.max(0, times.findLastIndex((t) => t <= time + 1e-6));
const nearest = (times, time) =>
  times.reduce((best, t, at) => (Math.abs(t - time) < Math.abs(times[best] - time) ? at : best), 0);

/** The moments that can be shown. With a video they are its frames', so the two always agree. */
const momentsOf = ({ film, curve }) => film?.seconds ?? (curve ? timesOf(curve) : []);

/** One episode's frame and readout. `show` returns the point of its curve that it shows. */
function screen(episode, withProgress) {
  const { film, curve } = episode;
  const frame = film && frameOf(episode, "frame");
  const readout = html("output");
  function show(time) {
    const moments = momentsOf(episode);
    const at = upTo(moments, time);
    const point = curve && upTo(timesOf(curve), moments[at]);
    frame?.show(at);
    const when = film || curve?.seconds ? `${moments[at].toFixed(1)} s` : `point ${point}`;
    readout.value = curve && withProgress ? `${when} · ${asPercent(curve.path[point])}` : when;
    return point;
  }
  return { frame: frame?.element, readout, show };
}

function filmstrip(episode, end) {
  const thumbnails = Array.from(
    { length: THUMBNAILS },
    (_, at) =>
      frameOf(episode).show(nearest(episode.film.seconds, ((at + 0.5) / THUMBNAILS) * end)),
  );
  return html("div", { class: "strip" }, thumbnails);
}

/** It opens at the address's moment, or else at `start`. Null if there is nothing to play. */
export function makePlayer(episodes, { start = Infinity, withProgress = true } = {}) {
  if (!episodes.every((episode) => momentsOf(episode).length)) return null;
  const moments = [...new Set(episodes.flatMap(momentsOf))].sort((a, b) => a - b);
  const [last, end] = [moments.length - 1, moments.at(-1)];
  const speed = episodes[0].film || episodes[0].curve.seconds ? 1 : POINTS_A_SECOND;
  const screens = episodes.map((episode) => screen(episode, withProgress));
  const plot = withProgress && episodes.every(({ curve }) => curve) && curveChart(episodes, end);
  const slider = html("input", {
    type: "range",
    max: last,
    "aria-label": "Moment",
    oninput: () => scrub(+slider.value),
  });
  const button = html("button", { onclick: toggle }, "Play");
  let [now, timer] = [0, null];

  function moveTo(moment) {
    slider.value = now = Math.max(0, Math.min(last, moment));
    const points = screens.map(({ show }) => show(moments[now]));
    if (plot) plot.moveCursor(moments[now], points);
  }
  function scrub(moment) {
    timer = clearInterval(timer);
    button.textContent = "Play";
    moveTo(moment);
    noteMoment(moments[now]);
  }
  function toggle() {
    if (timer) return scrub(now);
    const [from, began] = [now === last ? 0 : moments[now], performance.now()];
    button.textContent = "Pause";
    timer = setInterval(() => {
      if (!slider.checkVisibility()) return clearInterval(timer);
      const time = from + (speed * (performance.now() - began)) / 1000;
      (time >= end ? scrub : moveTo)(upTo(moments, time));
    }, 20);
  }
  function drag(event) {
    if (event.target === slider || event.buttons !== 1) return;
    const box = event.currentTarget.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width) * PLOT.width;
    scrub(nearest(moments, linear(PLOT.left, PLOT.right, 0, end)(across)));
  }

  moveTo(upTo(moments, get("t") === "" ? start : Number(get("t"))));
  const strip = episodes.length === 1 && episodes[0].film && filmstrip(episodes[0], end);
  const pointer = { onpointerdown: drag, onpointermove: drag };
  return {
    screens,
    timeline: html("div", { class: "timeline", ...pointer }, plot && plot.element, strip, slider),
    buttons: [button, plot && saveButton(plot.element)],
    moment: () => now,
    goTo: (time) => scrub(upTo(moments, time)),
    shortcuts: {
      ArrowLeft: () => scrub(now - 1),
      ArrowRight: () => scrub(now + 1),
      ",": () => scrub(0),
      ".": () => scrub(last),
      " ": toggle,
    },
  };
}
