// The page's entry: it starts each view, and runs the bar that moves between them.

import { $, all } from "report/dom.js";
import { get, go, link, watch } from "report/state.js";
import "report/boards.js";
import "report/compare.js";
import "report/labelling.js";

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

function showTheme() {
  document.documentElement.dataset.theme = get("theme");
}

for (const tab of tabs) tab.onclick = () => go({ view: tab.dataset.view, episode: "", t: "" });
for (const button of all("[data-target]")) {
  button.onclick = () => {
    go({ view: "" });
    $(button.dataset.target).scrollIntoView();
  };
}
$("theme").onclick = () => {
  const isDark = get("theme")
    ? get("theme") === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  go({ theme: isDark ? "light" : "dark" }, { replace: true });
};
$("copy-link").onclick = () => navigator.clipboard.writeText(link());
watch(["view"], showView);
watch(["theme"], showTheme);
