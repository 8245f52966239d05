// One episode: its frames and its curve, which move together, and what the judges said of it.

const THUMBNAILS = 9;
let playing = null;

const nearest = (times, time) =>
  times.reduce(
    (best, t, at) => (Math.abs(t - time) <= Math.abs(times[best] - time) ? at : best),
    0,
  );

function outcome(value) {
  const word = value ? "success" : "failure";
  return value === undefined ? "no verdict" : html("span", { class: word }, word);
}

function facts({ figures, grade, diagnosis }) {
  const fact = (title, value) => html("div", {}, html("dt", {}, title), html("dd", {}, value));
  const verdicts = { judged_success: "Judge", labelled_success: "Label", grader_success: "Grader" };
  const numbers = figures.MP === undefined ? [...MEASURES, "steps", "reward"] : MEASURES;
  return html(
    "div",
    { class: "facts" },
    html("p", { class: "diagnosis" }, diagnosis),
    html(
      "dl",
      {},
      Object.entries(verdicts).map(
        ([name, title]) => name in figures && fact(title, outcome(figures[name])),
      ),
      numbers.map(
        (name) => name in figures && fact(FIGURES[name].title, formatted(name, figures[name])),
      ),
      grade?.source && fact("Driven by", grade.source),
    ),
  );
}

function legend(curve) {
  const key = (classes, text) =>
    html(
      "span",
      { class: "muted" },
      svg("svg", { width: 12, height: 12 }, svg("rect", { class: classes, width: 12, height: 12 })),
      text,
    );
  return [
    key("stall", "stall"),
    key("regression", "regression"),
    curve.end < curve.path.length - 1 && key("uncounted", "after success"),
    curve.spread && key("band", "spread"),
  ];
}

/** The large frame, and the timeline that drives it. An episode may lack frames or a curve. */
function player({ curve, film }) {
  const times = curve ? timesOf(curve) : film.seconds;
  const last = times.length - 1;

  function picture(element, time) {
    const [at, count] = [nearest(film.seconds, time), film.seconds.length];
    element.dataset.seconds = film.seconds[at];
    element.style.aspectRatio = film.aspect;
    element.style.backgroundSize = `${100 * count}% 100%`;
    element.style.backgroundPositionX = `${(100 * at) / (count - 1 || 1)}%`;
    return element;
  }
  const frame =
    film && html("div", { class: "frame", role: "img", "aria-label": "The frame at the cursor" });
  const thumbnails = Array.from({ length: film ? THUMBNAILS : 0 }, (_, at) =>
    picture(html("div"), ((at + 0.5) / THUMBNAILS) * times[last]),
  );
  const plot = curve && curveChart(curve);
  const readout = html("output");
  const slider = html("input", {
    type: "range",
    max: last,
    "aria-label": "Moment",
    oninput: () => scrub(+slider.value),
  });
  const button = html(
    "button",
    { onclick: () => (playing ? pause() : play(+slider.value % last || 0)) },
    "Play",
  );

  function moveTo(point) {
    slider.value = point;
    plot?.moveCursor(point);
    if (film) picture(frame, times[point]);
    const under = Math.min(THUMBNAILS - 1, Math.floor((THUMBNAILS * times[point]) / times[last]));
    thumbnails.forEach((thumbnail, at) => thumbnail.classList.toggle("now", at === under));
    const when = film || curve.seconds ? `${times[point].toFixed(1)} s` : `point ${point}`;
    readout.value = curve ? `${when} · ${asPercent(curve.path[point])}` : when;
  }
  function pause() {
    playing = clearTimeout(playing);
    button.textContent = "Play";
  }
  function play(point) {
    moveTo(point);
    if (point === last) return pause();
    button.textContent = "Pause";
    playing = setTimeout(play, 250, point + 1);
  }
  function scrub(point) {
    pause();
    moveTo(point);
  }
  function follow(event) {
    if (event.target === slider || playing) return;
    const { width, left, right } = CURVE_CHART;
    const box = event.currentTarget.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width) * width;
    moveTo(nearest(times, linear(left, right, 0, times[last])(across)));
  }

  // It opens where the trouble starts, or else where the episode ends.
  moveTo(curve?.spans[0]?.start ?? curve?.end ?? last);
  const strip = film && html("div", { class: "strip" }, thumbnails);
  return {
    frame,
    timeline: [
      html(
        "div",
        { class: "timeline", onpointermove: follow, onpointerdown: follow },
        plot?.element,
        strip,
        slider,
      ),
      html("div", { class: "controls" }, button, readout, curve && legend(curve)),
    ],
  };
}

function showEpisode(episode) {
  playing = clearTimeout(playing);
  if (!episode) return $("viewer").replaceChildren();
  const { id, policy, task, instruction, seen, grade, curve, film } = episode;
  const { frame, timeline } = curve || film ? player(episode) : {};
  const remarks = [...(grade?.notes ?? []), ...(seen ? [`in a judge's ${seen} split`] : [])];
  $("viewer").replaceChildren(
    html(
      "div",
      {},
      html("h3", {}, instruction || task),
      html("p", { class: "muted" }, policyName(policy), ` · episode ${id}`),
      html("div", { class: "stage" }, frame, facts(episode)),
      timeline,
      grade?.error &&
        html("p", { class: "reasoning alert" }, `The grader gave no verdict: ${grade.error}`),
      grade?.reasoning && html("p", { class: "reasoning" }, grade.reasoning),
      remarks.length > 0 && html("p", { class: "caption" }, `Caveats: ${remarks.join("; ")}.`),
    ),
  );
  loadFilm(episode);
}

function loadFilm(episode) {
  const stored = $(`film-${audit.episodes.indexOf(episode)}`);
  $("viewer").style.setProperty(
    "--film",
    stored ? `url(data:image/webp;base64,${stored.textContent})` : "none",
  );
}
