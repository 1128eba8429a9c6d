// The views, the filters and the list of rows.

import { address, link } from "./address.js";
import { get } from "./api.js";
import { $, el, fill } from "./dom.js";
import { showRuns } from "./report.js";
import { reasonName, t } from "./words.js";

const MOST_SOUGHT = 1000; // rows loaded to find the one that an address names
let rows = [];
const choicesOf = {};
let rest = null; // where the next page starts

function filters() {
  const { view, task, file, reason, field, search } = address;
  return { state: view === "report" ? "waiting" : view, task, file, reason, field, search };
}

export const first = () => rows[0]?.key;
const placeOf = (key) => rows.findIndex((row) => row.key === key);
export const before = (key) => rows[placeOf(key) - 1]?.key;

export async function after(key) {
  if (rest && placeOf(key) === rows.length - 1) await loadMore();
  return rows[placeOf(key) + 1]?.key;
}

export function remove(key) {
  rows = rows.filter((row) => row.key !== key);
}

export async function load() {
  ({ rows, rest } = await get("rows", filters()));
  showList();
}

/** Load the list again, as far as it was loaded. It is left alone if another has taken its place meanwhile. */
export async function refresh() {
  const [before, asked] = [rows, filters()];
  let fresh = await get("rows", asked);
  while (fresh.rest && fresh.rows.length < Math.min(before.length, MOST_SOUGHT)) {
    const page = await get("rows", { ...asked, after: fresh.rest });
    fresh = { rows: [...fresh.rows, ...page.rows], rest: page.rest };
  }
  if (rows !== before || JSON.stringify([fresh.rows, fresh.rest]) === JSON.stringify([rows, rest])) return;
  ({ rows, rest } = fresh);
  showList();
}

export async function loadMore() {
  const page = await get("rows", { ...filters(), after: rest });
  [rows, rest] = [[...rows, ...page.rows.filter(({ key }) => placeOf(key) < 0)], page.rest];
  showList();
}

export async function loadUpTo(key) {
  while (rest && placeOf(key) < 0 && rows.length < MOST_SOUGHT) await loadMore();
}

export function showList() {
  const hasSeveralTasks = new Set(rows.map(({ task }) => task)).size > 1;
  const tabStop = Math.max(placeOf(address.row), 0); // Tab passes the list in one step
  function entry({ key, id, task, reason, preview }, place) {
    const head = el("span", {}, el("b", {}, id), el("small", {}, reasonName(reason)));
    const body = el("p", {}, hasSeveralTasks && el("i", {}, task), preview);
    const [ariaCurrent, tabIndex] = [String(key === address.row), place === tabStop ? 0 : -1];
    return el("li", {}, el("a", { href: link({ row: key }), ariaCurrent, tabIndex }, head, body));
  }
  $("#rows").replaceChildren(...rows.map(entry));
  $("#more").hidden = !rest;
}

export function showTabs() {
  for (const tab of document.querySelectorAll("nav a")) {
    tab.href = link({ view: tab.dataset.view, reason: "", field: "", row: "" });
    tab.ariaCurrent = String(tab.dataset.view === address.view);
  }
}

/** Among several tasks a field is one task's, and its choice names both. */
function showFilter(name, all, choices) {
  const chosen = address[name];
  if (chosen && !choices.some(({ value }) => value === chosen)) choices.push({ value: chosen, count: 0 });
  const label = ({ value, title, task }) => (name === "reason" ? reasonName(value) : (title ?? value)) + (task ? ` · ${task}` : "");
  const key = ({ value, task }) => (task ? JSON.stringify({ task, field: value }) : value);
  const options = choices.map((each) => [key(each), label(each) + ("count" in each ? ` (${each.count.toLocaleString()})` : "")]);
  fill($(`#${name}`), [["", all], ...options], chosen && key(choices.find(({ value }) => value === chosen)));
  $(`#${name}`).hidden = !chosen && choices.length < (name === "task" || name === "file" ? 2 : 1);
  choicesOf[name] = choices;
}

/** The change of address that a filter's option stands for. */
export function chosenIn({ id, value, selectedIndex }) {
  const choice = choicesOf[id]?.[selectedIndex - 1];
  return choice?.task ? { task: choice.task, field: choice.value } : { [id]: value };
}

function showOverview({ reviewer, states, tasks, files, reasons, fields, runs, revision }) {
  for (const [state, count] of Object.entries(states)) $(`[data-view=${state}] .count`).textContent = count.toLocaleString();
  $("#reviewer").placeholder = reviewer;
  showFilter("task", t("Any task"), tasks);
  showFilter("file", t("Any file"), files);
  showFilter("reason", t("Any reason"), reasons);
  showFilter("field", t("Any field"), fields);
  showRuns(runs, revision);
}

let counting = null;
let isCountStale = false;

/** Counting reads the whole queue, so nothing waits for it, and one count runs at a time. */
export function count(onError) {
  isCountStale = Boolean(counting);
  counting ??= get("overview", filters())
    .then((overview) => isCountStale || showOverview(overview), onError)
    .finally(() => {
      counting = null;
      if (isCountStale) count(onError);
    });
}
