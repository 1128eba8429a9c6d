// The report's tab.

import { address, served } from "./address.js";
import { $, fill } from "./dom.js";
import { language, t, when } from "./words.js";

let shown = "";

/** `runs` come latest first. The report is loaded again when the ledger has moved on. */
export function showRuns(runs, revision) {
  const options = runs.map((run) => [run.id, [t("Run {}", run.id), run.task, run.file, when(run.started)].filter(Boolean).join(" · ")]);
  fill($("#run"), [["", t("The latest run")], ...options], address.run);
  fill($("#compare"), [["", t("No other run")], ...options], address.compare);
  $("#no-runs").hidden = runs.length > 0;
  $("#runs").hidden = $("#report").hidden = !runs.length;
  if (address.view !== "report" || !runs.length) return void (shown = "");
  const source = served("report", { run: address.run, compare: address.compare, language });
  if (shown === source + revision) return;
  shown = source + revision;
  const frame = $("#report").cloneNode(); // a new frame adds no step to the history
  $("#report").replaceWith(Object.assign(frame, { src: source }));
}
