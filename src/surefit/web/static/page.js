// What each button and key does.

import { address, go, readAddress } from "./address.js";
import { get, post } from "./api.js";
import { $, afterTyping, isEnter } from "./dom.js";
import { dropStale } from "./kept.js";
import * as list from "./list.js";
import { Row } from "./row.js";
import { language, t, translatePage } from "./words.js";

const READING_MS = 1000; // a decision sooner than this after the last is the second half of a double press
const POLL_MS = 1500;
const BUSY_POLLS = 10; // while a run writes without pause, the page follows it at each so many polls
const EMPTY_VIEWS = {
  waiting: [t("All done"), t("No rows are waiting for review.")],
  resolved: [t("Nothing here yet"), t("Rows that you save will be here.")],
  dismissed: [t("Nothing here yet"), t("Rows that you dismiss will be here.")],
  accepted: [t("Nothing here yet"), t("Rows that passed every check will be here.")],
  filtered: [t("Nothing matches"), t("Change the search or the filters, or look in another view.")],
};
let current = null;
let decidedAt = -Infinity;
let toastTimer;
let work = Promise.resolve();
let unfinished = 0;
let begun = 0;

const complain = (error) => toast(error.message);
const count = () => list.count(complain);

/** Actions run one after another, so that a slow answer cannot land on another row. */
const inTurn = (action) => (event) => {
  unfinished++;
  begun++;
  work = work.then(() => action(event)).catch(complain).finally(() => unfinished--);
};

/** A decision is about the row on screen, so one made while that is changing is dropped. */
const ifIdle = (action) => (event) => void (unfinished || inTurn(action)(event));

function toast(message, undo) {
  $("#toast span").textContent = message;
  $("#undo").hidden = !undo;
  $("#undo").onclick = undo && ifIdle(undo);
  $("#toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 10_000);
}

async function open(key, { takesFocus = true } = {}) {
  const data = key && (await get(`rows/${Number(key)}`));
  show(data, takesFocus);
}

function show(data, takesFocus) {
  go({ row: data?.key ?? "" });
  $("#dismissal").close();
  const isFiltered = ["task", "file", "reason", "field", "search"].some((name) => address[name]);
  [$("#empty h1").textContent, $("#empty p").textContent] = EMPTY_VIEWS[isFiltered ? "filtered" : address.view];
  $("#row").hidden = !data;
  $("#empty").hidden = Boolean(data);
  if (takesFocus) $("#queue").classList.remove("listing");
  $("#form").replaceChildren(); // what the last row still waits for is dropped
  current = data ? new Row(data) : null;
  list.showList();
  $("#rows [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  if (takesFocus) current?.form.focus();
}

/** Show what the address names. */
async function start(options) {
  const isReport = address.view === "report";
  $("#queue").hidden = isReport;
  $("#reports").hidden = !isReport;
  if (document.activeElement !== $("#search")) $("#search").value = address.search;
  list.showTabs();
  try {
    if (isReport) return;
    await list.load();
    if (!address.row) return await open(list.first(), options);
    await open(address.row, options);
    if (current.standing.state === address.view) await list.loadUpTo(address.row);
  } catch (error) {
    if (error.status !== 404) throw error;
    complain(error);
    await open(list.first(), options);
  } finally {
    count();
  }
}

const filter = (changes) =>
  inTurn(() => {
    go({ ...changes, row: "" });
    $("#queue").classList.add("listing");
    return start({ takesFocus: false });
  })();

const next = async () => open((await list.after(address.row)) ?? list.first());
const previous = () => open(list.before(address.row) ?? address.row);

function send({ key }, version, decision) {
  return post(`rows/${key}`, { ...decision, version, reviewer: $("#reviewer").value });
}

/** The server's answer to a decision on the current row, or nothing if it was refused. */
async function propose(decision) {
  try {
    return await send(current, current.standing.version, decision);
  } catch (error) {
    if (error.standing) await open(current.key, { takesFocus: false });
    current.askToConfirm(false);
    $("#failure").textContent = error.crash
      ? t("Not saved: a check crashed, which is no fault of yours. Please pass this on: {}", error.crash)
      : error.message;
    if (error.problems) {
      current.refuse(error.problems, error.filled);
      current.form.focus();
    }
  }
}

async function decide(decision, done) {
  const row = current;
  const saved = await propose(decision);
  if (!saved) return;
  if (decision.action === "resolve") row.forget();
  else row.note = "";
  toast(done, saved.isNew && (() => reopen(row, saved.version)));
  const following = await list.after(row.key);
  list.remove(row.key);
  if (!following || following === row.key) await list.load();
  await open(following ?? list.first());
  decidedAt = performance.now();
  count();
}

async function reopen(row, version) {
  await send(row, version, { action: "reopen" });
  $("#toast").hidden = true;
  go({ view: "waiting", row: row.key });
  await start();
}

const save = ifIdle(async () => {
  if ($("#save").disabled) return;
  const { value } = current;
  if (!current.isTouched && !$("#confirm").checked && performance.now() - decidedAt < READING_MS) {
    decidedAt = performance.now();
    $("#failure").textContent = t("This is the next row. Please read it before you save.");
  } else if (current.needsConfirming && !$("#confirm").checked) {
    const isValid = !$("#confirmation").hidden || (await propose({ action: "check", value }));
    if (isValid) current.askToConfirm(true);
  } else {
    await decide({ action: "resolve", value }, t("Row {} saved.", current.id));
  }
});

function askToDismiss() {
  if ($("#ask-dismiss").disabled) return;
  $("#note").value = current.note;
  $("#dismissal .error").textContent = "";
  $("#dismissal").showModal();
}

const dismiss = ifIdle(() => {
  const note = $("#note").value.trim();
  $("#dismissal .error").textContent = note ? "" : t("Please give a reason.");
  if (!note) return;
  $("#dismissal").close();
  return decide({ action: "dismiss", note }, t("Row {} dismissed.", current.id));
});

/** Show what others have done. This takes no turn, as a decision made meanwhile would be dropped. False if overtaken. */
async function catchUp() {
  const at = begun;
  if (unfinished) return false;
  count();
  if (address.view === "report") return true;
  await list.refresh();
  const standing = current && (await get(`rows/${current.key}/standing`).catch((error) => error));
  const isGone = !current || standing.status === 404;
  const hasMoved = !isGone && "version" in standing && JSON.stringify(standing) !== JSON.stringify(current.standing);
  const key = isGone ? list.first() : current.key;
  const data = (isGone || hasMoved) && key && (await get(`rows/${key}`));
  if (at !== begun) return false;
  if (isGone || hasMoved) show(data, false); // with no focus, so that keys meant for the old form change nothing
  return true;
}

async function watch() {
  for (let seen, shown, changing = 0; ; await new Promise((resume) => setTimeout(resume, POLL_MS))) {
    if (document.hidden) continue;
    try {
      const { revision } = await get("revision");
      changing = revision === (seen ?? revision) ? 0 : changing + 1;
      seen = revision;
      const isDue = changing <= 1 || changing % BUSY_POLLS === 0;
      if (revision !== (shown ??= revision) && isDue && (await catchUp())) {
        shown = revision;
        await dropStale();
      }
    } catch {
      // The reviewer hears of an outage at the next action.
    }
  }
}

const SHORTCUTS = {
  ArrowDown: ifIdle(next),
  ArrowUp: ifIdle(previous),
  KeyX: askToDismiss,
  KeyN: () => current.focusNextMarked(),
  KeyP: () => $("#place-after").click(),
};

function onKey(event) {
  const { target } = event;
  if ($("#queue").hidden || !current) return;
  const isInForm = target.matches("#form :is(input, select, textarea:not(.code)), #confirm");
  let action;
  if ($("#dismissal").open) action = isEnter(event) && target.id === "note" && dismiss;
  else if (isEnter(event)) action = (isInForm || event.ctrlKey || event.metaKey) && save;
  else if (event.altKey && !event.ctrlKey) action = SHORTCUTS[event.code]; // AltGr, which types letters, is both
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && event.key === "Enter")) action(); // a key held down must not accept rows unread
}

/** A row's link opens it in place, with no need to load the list again. */
function onRowClick(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  inTurn(() => {
    go({ row: new URLSearchParams(link.hash.slice(1)).get("row") }, true);
    return open(address.row);
  })();
}

translatePage();
document.onkeydown = onKey;
window.onfocus = () => catchUp().catch(() => {});
$("nav").onclick = ({ target }) => {
  if (target.closest("a")?.hash === location.hash) inTurn(() => start())();
};
window.onhashchange = inTurn(({ newURL }) => {
  history.replaceState(null, "", newURL); // an action that was under way may have written its own
  readAddress();
  return start();
});
$("#rows").onclick = onRowClick;
$("#save").onclick = (event) => event.detail > 1 || save();
$("#skip").onclick = inTurn(next);
$("#ask-dismiss").onclick = askToDismiss;
$("#dismiss").onclick = dismiss;
$("#note").oninput = () => (current.note = $("#note").value);
$("#discard").onclick = () => current.discardChanges();
$("#use-earlier").onclick = () => current.settleEarlier(true);
$("#discard-earlier").onclick = () => current.settleEarlier(false);
$("#next-marked").onclick = SHORTCUTS.KeyN;
$("#cancel").onclick = () => $("#dismissal").close();
$("#reopen").onclick = ifIdle(() => reopen(current, current.standing.version));
$("#more").onclick = inTurn(list.loadMore);
$("#show-list").onclick = () => $("#queue").classList.add("listing");
for (const name of ["task", "file", "reason", "field", "run", "compare"]) {
  $(`#${name}`).onchange = ({ target }) => filter(list.chosenIn(target));
}
$("#search").oninput = afterTyping(() => filter({ search: $("#search").value.trim() }));
$("#language").onclick = () => {
  const query = new URLSearchParams(location.search);
  query.set("language", language === "zh" ? "en" : "zh");
  location.search = query;
};
$("#reviewer").value = localStorage.getItem("reviewer") ?? "";
$("#reviewer").oninput = () => localStorage.setItem("reviewer", $("#reviewer").value);
dropStale().catch(complain);
watch();
inTurn(() => start())();
