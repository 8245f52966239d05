// Labelling one episode after another: at random, or most doubtful first.

import { audit } from "report/data.js";
import { $ } from "report/dom.js";
import { setShortcuts } from "report/keys.js";
import { marks, onMarksChange } from "report/marks.js";
import { get, go, menu, watch } from "report/state.js";
import { Viewer } from "report/viewer.js";

const ORDERS = [
  ["random", "At random, to correct the success rates"],
  ["doubtful", "Most doubtful first, to train on"],
];

const viewer = new Viewer("to-label");
let queue = [];
let place = -1;

const isUnlabelled = ({ id }) => marks.row(id).success == null;

function open(at) {
  if (queue[at]) go({ episode: queue[at].id, t: "" }, { replace: true });
}

/** The next episode with no outcome. After the last one, that is the first that was skipped. */
function nextUnlabelled() {
  const later = queue.findIndex((episode, at) => at > place && isUnlabelled(episode));
  return later >= 0 ? later : queue.findIndex(isUnlabelled);
}

function showPlace() {
  if (get("view") !== "label") return;
  const labelled = queue.filter((episode) => !isUnlabelled(episode)).length;
  const skipped = queue.slice(0, Math.max(0, place)).filter(isUnlabelled).length;
  const counts = [`${place + 1} of ${queue.length}`, `${labelled} labelled`];
  if (skipped) counts.push(`${skipped} skipped`);
  $("place").textContent = place < 0 ? "" : counts.join(" · ");
  $("previous").disabled = place <= 0;
  $("next").disabled = [-1, place].includes(nextUnlabelled());
  $("all-labelled").hidden = labelled < queue.length;
}

function showQueue() {
  if (get("view") !== "label") return;
  const order = menu("order", "order", ORDERS, { alsoClear: { episode: "", t: "" } });
  queue = audit.queues[order].map((at) => audit.episodes[at]);
  place = queue.findIndex(({ id }) => id === get("episode"));
  // The address must name the episode, so that a reload stays on it once it is labelled.
  if (place < 0 && nextUnlabelled() >= 0) return open(nextUnlabelled());
  viewer.show(queue[place], order);
  showPlace();
}

const openPrevious = () => open(place - 1);
const openNextUnlabelled = () => open(nextUnlabelled());

$("previous").onclick = openPrevious;
$("next").onclick = openNextUnlabelled;
onMarksChange(showPlace);
watch(["view", "order", "episode", "t"], showQueue);
setShortcuts("label", () => {
  if (!viewer.isInSight()) return {};
  const moves = { ArrowUp: openPrevious, ArrowDown: () => open(place + 1) };
  return { ...viewer.playerKeys, ...viewer.markKeys, ...moves, Enter: openNextUnlabelled };
});
