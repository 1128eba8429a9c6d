// The queue, and what each button and key does.

import { $, el, isEnter } from "./dom.js";
import { forgetTyped, showRow, showStanding } from "./row.js";
import { pathName, reasonName } from "./words.js";

const UNREACHABLE = "Cannot reach surefit. Is it still running? What you typed is kept.";
let rows = [];
let hasMore = false;
let current = null; // {row, form}
let toastTimer;
let work = Promise.resolve();
let unfinished = 0;

/** Actions run one after another, so that a slow answer cannot land on another row. */
const inTurn = (action) => (event) => {
  unfinished++;
  work = work.then(() => action(event)).catch((error) => toast(error.message)).finally(() => unfinished--);
};

/** A decision is about the row on screen, so one made while that is changing is dropped. */
const ifIdle = (action) => (event) => void (unfinished || inTurn(action)(event));

const token = new URLSearchParams(location.search).get("token");

async function api(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}${path.includes("?") ? "&" : "?"}token=${token}`, body && post).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(), answer);
  return answer;
}

function toast(message, undo) {
  $("#toast span").textContent = message;
  $("#undo").hidden = !undo;
  $("#undo").onclick = undo && ifIdle(undo);
  $("#toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 10_000);
}

function fill(select, all, counts, name) {
  const chosen = select.value;
  if (chosen && !counts.some(([value]) => value === chosen)) counts.push([chosen, 0]);
  const options = counts.map(([value, count]) => new Option(`${name(value)} (${count.toLocaleString()})`, value));
  select.replaceChildren(new Option(all, ""), ...options);
  select.value = chosen;
}

/** Counting reads the whole queue, so nothing waits for it, and one count runs at a time. */
let counting = null;
let isCountStale = false;
function count() {
  isCountStale = Boolean(counting);
  counting ??= api("overview")
    .then(showOverview, (error) => toast(error.message))
    .finally(() => {
      counting = null;
      if (isCountStale) count();
    });
}

function showOverview({ reviewer, reasons, fields, runs }) {
  $("#total").textContent = reasons.reduce((sum, [, count]) => sum + count, 0).toLocaleString();
  $("#reviewer").placeholder = reviewer;
  fill($("#reason"), "Any reason", reasons, reasonName);
  fill($("#field"), "Any field", fields, pathName);
  if ($("#run").length) return;
  const name = (run) => `Run ${run.id} · ${run.name || new Date(run.started).toLocaleDateString()}`;
  $("#run").replaceChildren(...runs.map((run) => new Option(name(run), run.id)));
}

async function load(after = 0) {
  const page = await api(`rows?${new URLSearchParams({ reason: $("#reason").value, field: $("#field").value, after })}`);
  rows = after ? [...rows, ...page.rows] : page.rows;
  hasMore = page.more;
  showList();
}

function showList() {
  const entry = ({ row, id, reason, preview }) => {
    const head = el("span", {}, el("b", {}, id), el("small", {}, reasonName(reason)));
    const ariaCurrent = String(row === current?.row.row);
    return el("li", {}, el("button", { ariaCurrent, onclick: inTurn(() => open(row)) }, head, el("p", {}, preview)));
  };
  $("#rows").replaceChildren(...rows.map(entry));
  $("#more").hidden = !hasMore;
}

async function open(number) {
  const row = number && (await api(`rows/${number}`));
  const isFiltered = $("#reason").value || $("#field").value;
  $("#row").hidden = !row;
  $("#empty").hidden = Boolean(row);
  $("#empty h1").textContent = isFiltered ? "Nothing matches" : "All done";
  $("#empty p").textContent = isFiltered ? "Change the filters to see other rows." : "No rows are waiting for review.";
  current = row ? { row, form: showRow(row) } : null;
  showList();
  $("#rows [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  current?.form.focus();
}

async function start() {
  await load();
  await open(rows[0]?.row);
}

async function following(number) {
  if (hasMore && !rows.some(({ row }) => row > number)) await load(rows.at(-1)?.row);
  return rows.find(({ row }) => row > number)?.row;
}

const next = async () => current && open((await following(current.row.row)) ?? rows[0]?.row);
const previous = () => current && open(rows.findLast(({ row }) => row < current.row.row)?.row ?? current.row.row);

const send = (row, version, decision) => api(`rows/${row.row}`, { ...decision, version, reviewer: $("#reviewer").value });

async function decide(decision, done) {
  const { row, form } = current;
  let saved;
  try {
    saved = await send(row, row.standing.version, decision);
  } catch (error) {
    $("#failure").textContent = error.message;
    if (error.standing) {
      showStanding(Object.assign(row, { standing: error.standing }));
      $("#standing").scrollIntoView({ block: "nearest" });
    } else if (error.problems) {
      form.mark(error.problems);
      form.focus();
    }
    return;
  }
  if (decision.action === "resolve") forgetTyped(row);
  toast(`Row ${row.id} ${done}.`, saved.isNew && (() => reopen(row, saved.version)));
  rows = rows.filter((each) => each.row !== row.row);
  const after = await following(row.row);
  await (after ? open(after) : start());
  count();
}

async function reopen(row, version) {
  await send(row, version, { action: "reopen" });
  $("#toast").hidden = true;
  rows = [...rows.filter((each) => each.row !== row.row), row].sort((a, b) => a.row - b.row);
  await open(row.row);
  count();
}

const save = ifIdle(() => $("#save").disabled || decide({ action: "resolve", value: current.form.read() }, "saved"));

const dismiss = ifIdle(() => {
  const note = $("#note").value.trim();
  $("#dismissal .error").textContent = note ? "" : "Please give a reason.";
  if (!note) return;
  $("#dismissal").close();
  return decide({ action: "dismiss", note }, "dismissed");
});

function showView(isReport) {
  $("#queue").hidden = isReport;
  $("#report").hidden = !isReport;
  $("#run").hidden = !isReport || $("#run").length < 2;
  $("#show-queue").ariaPressed = !isReport;
  $("#show-report").ariaPressed = isReport;
  if (isReport) $("#report").src = `report?token=${token}&run=${$("#run").value}`;
}

function onKey(event) {
  const { target, key } = event;
  if ($("#queue").hidden || !current) return;
  const isInForm = target.matches("#form :is(input, textarea:not(.code))");
  let action;
  if ($("#dismissal").open) action = isEnter(event) && target.id === "note" && dismiss;
  else if (isEnter(event)) action = (isInForm || event.ctrlKey || event.metaKey) && save;
  else if (event.altKey) action = { ArrowDown: ifIdle(next), ArrowUp: ifIdle(previous) }[key];
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && key === "Enter")) action(); // a key held down must not accept rows unread
}

document.onkeydown = onKey;
$("#save").onclick = save;
$("#dismiss").onclick = dismiss;
$("#skip").onclick = inTurn(next);
$("#ask-dismiss").onclick = () => {
  $("#dismissal").showModal();
  $("#note").select();
};
$("#cancel").onclick = () => $("#dismissal").close();
$("#reopen").onclick = ifIdle(() => reopen(current.row, current.row.standing.version));
$("#more").onclick = inTurn(() => load(rows.at(-1)?.row));
$("#reason").onchange = $("#field").onchange = inTurn(start);
$("#show-queue").onclick = () => showView(false);
$("#show-report").onclick = $("#run").onchange = () => showView(true);
$("#reviewer").value = localStorage.getItem("reviewer") ?? "";
$("#reviewer").oninput = () => localStorage.setItem("reviewer", $("#reviewer").value);
inTurn(() => start().finally(count))();
