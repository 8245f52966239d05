// Labelling one episode after another: at random, or most doubtful first.

import { audit } from "report/data.js";
import { $, html, show } from "report/dom.js";
import { setShortcuts } from "report/keys.js";
import { labelsOf } from "report/marks.js";
import { get, go, menu, watch } from "report/state.js";
import { showEpisode } from "report/viewer.js";

const ORDERS = [
  ["random", "At random, to correct the success rates"],
  ["doubtful", "Most doubtful first, to train on"],
];
let shortcuts = {};

function showQueue() {
  if (get("view") !== "label") return;
  const order = menu("order", "order", ORDERS, { alsoClear: { episode: "", t: "" } });
  const queue = audit.queues[order].map((at) => audit.episodes[at]);
  const isOpen = ({ id }) => labelsOf(id).success == null;
  const asked = queue.findIndex(({ id }) => id === get("episode"));
  const place = asked < 0 ? queue.findIndex(isOpen) : asked;
  if (place < 0) {
    $("place").textContent = "";
    show(
      "to-label",
      html("p", {}, "Every episode has an outcome. To correct one, open it under Results."),
    );
    shortcuts = {};
    return;
  }
  const open = (at) => queue[at] && go({ episode: queue[at].id, t: "" }, { replace: true });
  if (asked < 0) return open(place); // so that a reload stays here once this one is labelled
  const nextOpen = () => open(queue.findIndex((episode, at) => at > place && isOpen(episode)));
  $("place").textContent = `${place + 1} of ${queue.length}`;
  $("previous").onclick = () => open(place - 1);
  $("next").onclick = nextOpen;
  shortcuts = {
    ...showEpisode("to-label", queue[place], order),
    ArrowUp: () => open(place - 1),
    ArrowDown: () => open(place + 1),
    Enter: nextOpen,
  };
}

watch(["view", "order", "episode", "t"], showQueue);
setShortcuts("label", () => shortcuts);
