// An episode's frames. They are cut from one picture, which the page holds after its scripts.

import { $, svg } from "report/dom.js";

const loaded = new Promise((resolve) =>
  document.readyState === "loading" ? addEventListener("DOMContentLoaded", resolve) : resolve()
);

/** An element that shows one frame at a time. It is SVG, since backgrounds are not printed. */
export function frameOf({ film }, classes) {
  const { aspect, columns, seconds, source } = film;
  const size = { width: columns, height: Math.ceil(seconds.length / columns) };
  const image = svg("image", { ...size, preserveAspectRatio: "none" });
  const element = svg("svg", {
    class: classes,
    style: `--aspect: ${aspect}`,
    preserveAspectRatio: "none",
  }, image);
  loaded.then(() => image.setAttribute("href", `data:image/webp;base64,${$(source).textContent}`));

  function show(at) {
    element.setAttribute("viewBox", `${at % columns} ${Math.floor(at / columns)} 1 1`);
    return element;
  }
  return { element, show };
}
