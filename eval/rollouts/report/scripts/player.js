// Frames and curves that move together, for one episode or for several on one clock.

import { linear, saveButton } from "report/charts.js";
import { curveChart, MARGINS } from "report/curve_charts.js";
import { html } from "report/dom.js";
import { asPercent } from "report/figures.js";
import { frameOf } from "report/frames.js";
import { fittedChart } from "report/layout.js";
import { get, noteMoment } from "report/state.js";
import {
  isTimed,
  momentsOf,
  nearest,
  pointAt,
  sharedMoments,
  timeInWords,
  upTo,
} from "report/time.js";

const THUMBNAILS = 9;
const POINTS_A_SECOND = 2; // for playing a curve that has no times

/** One episode's frame and readout, which give the clock's time until the episode has ended. */
function screen(episode, withProgress) {
  const { film, curve } = episode;
  const moments = momentsOf(episode);
  const frame = film && frameOf(episode, "frame");
  const readout = html("output");
  function show(time) {
    const hasEnded = time > moments.at(-1);
    frame?.show(upTo(moments, time)).classList.toggle("ended", hasEnded);
    const when = hasEnded
      ? `ended at ${timeInWords(episode, moments.at(-1))}`
      : timeInWords(episode, time);
    const progress = curve && withProgress && asPercent(curve.path[pointAt(episode, time)]);
    readout.value = progress ? `${when} · ${progress}` : when;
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
  const moments = sharedMoments(episodes);
  const [last, end] = [moments.length - 1, moments.at(-1)];
  const speed = isTimed(episodes[0]) ? 1 : POINTS_A_SECOND;
  const screens = episodes.map((episode) => screen(episode, withProgress));
  const plotBox = withProgress && episodes.every(({ curve }) => curve) && fittedChart(drawPlot);
  const slider = html("input", {
    type: "range",
    max: last,
    "aria-label": "Moment",
    oninput: () => scrub(+slider.value),
  });
  const button = html("button", { onclick: toggle }, "Play");
  let [now, timer, plot] = [0, null, null];

  function drawPlot(width) {
    plot = curveChart(episodes, end, width);
    plot.moveCursor(moments[now]);
    return plot.element;
  }
  function moveTo(moment) {
    slider.value = now = Math.max(0, Math.min(last, moment));
    for (const { show } of screens) show(moments[now]);
    plot?.moveCursor(moments[now]);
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
    const { left, right } = slider.getBoundingClientRect();
    scrub(nearest(moments, linear(left, right, 0, end)(event.clientX)));
  }

  moveTo(upTo(moments, get("t") === "" ? start : Number(get("t"))));
  const strip = episodes.length === 1 && episodes[0].film && filmstrip(episodes[0], end);
  const pointer = { onpointerdown: drag, onpointermove: drag };
  const style = `margin-inline: ${MARGINS.left}px ${MARGINS.right}px`;
  const underPlot = html("div", { style: plotBox ? style : null }, strip, slider);
  return {
    screens,
    timeline: html("div", { class: "timeline", ...pointer }, plotBox, underPlot),
    playButton: button,
    saveButton: plotBox && saveButton(plotBox),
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
