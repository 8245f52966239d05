// The tabs that choose which view is on show.

import { all } from "report/dom.js";
import { get, go, watch } from "report/state.js";

const tabs = all("nav [data-view]");

function showView() {
  if (!tabs.some((tab) => tab.dataset.view === get("view"))) {
    return go({ view: "" }, { replace: true });
  }
  for (const tab of tabs) tab.setAttribute("aria-pressed", tab.dataset.view === get("view"));
  for (const view of all("main")) {
    view.hidden = view.dataset.view !== get("view");
  }
}

for (const button of all("button[data-view]")) {
  button.onclick = () => {
    go({ view: button.dataset.view, episode: "", t: "" });
    scrollTo(0, 0);
  };
}
watch(["view"], showView);
