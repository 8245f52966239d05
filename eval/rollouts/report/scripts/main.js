// The page's entry: it starts each view, and runs the buttons that they share.

import { $, all } from "report/dom.js";
import { get, go, link, watch } from "report/state.js";
import "report/tabs.js"; // first, so that a view is on show before it is drawn and measured
import "report/boards.js";
import "report/compare.js";
import "report/failures.js";
import "report/finding.js";
import "report/labelling.js";
import "report/mark_list.js";

function showTheme() {
  document.documentElement.dataset.theme = get("theme");
}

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
watch(["theme"], showTheme);
