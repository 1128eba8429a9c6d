// One row: its text, the model's attempts, and the form.

import { $, el } from "./dom.js";
import { Form } from "./form.js";
import { pathName, plain, reasonName, reasonText } from "./words.js";

const STANDINGS = {
  resolved: "corrected this row",
  dismissed: "dismissed this row",
  reopened: "reopened this row",
  outdated: "corrected this row, but the rules have changed and no longer allow that answer",
};

/** What was typed and not saved outlives moving to another row, and reloading the page. */
const typedKey = (row) => JSON.stringify([row.row, row.id, row.preview]);
export const forgetTyped = (row) => sessionStorage.removeItem(typedKey(row));

export function showRow(row) {
  const typed = sessionStorage.getItem(typedKey(row));
  const form = new Form(row.form, typed ? JSON.parse(typed) : row.draft);
  form.element.oninput = () => sessionStorage.setItem(typedKey(row), JSON.stringify(form.read()));

  $("#title").textContent = `Row ${row.id}`;
  $("#badge").textContent = reasonName(row.reason);
  $("#why").textContent = reasonText(row.reason);
  $("#origin").textContent = origin(row, typed);
  $("#locked").hidden = !row.locked;
  $("#locked pre").textContent = row.locked;
  $("#failure").textContent = "";
  $("#attempts").replaceChildren(...row.attempts.map(attempt));
  if (!row.attempts.length) $("#attempts").append(el("p", {}, "The model was not asked."));
  $("#form").replaceChildren(form.element);
  showInput(row, form);
  showStanding(row);
  form.mark(typed ? [] : row.problems);
  for (const pane of document.querySelectorAll("#row .scroll")) pane.scrollTop = 0;
  return form;
}

export function showStanding({ standing: { decision, isWaiting }, locked }) {
  $("#standing").hidden = !decision;
  $("#reopen").hidden = isWaiting;
  $("#save").disabled = !isWaiting || Boolean(locked);
  $("#ask-dismiss").disabled = !isWaiting;
  if (!decision) return;
  const when = new Date(decision.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  $("#standing p").textContent = `${decision.reviewer} ${STANDINGS[decision.action]} (${when}).`;
  $("#standing pre").textContent = decision.detail;
}

function origin(row, typed) {
  if (typed) return "As you left it. Not saved yet.";
  if (row.draft === null) return "The model left nothing to start from.";
  return `Filled in from ${row.standing.decision ? "the latest answer" : "the model's best try"}. Please check every field.`;
}

function showInput(row, form) {
  const marks = [];
  function piece({ text, paths }) {
    if (!paths.length) return text;
    const mark = el("mark", { title: paths.map(pathName).join(", "), onclick: () => form.focus(paths[0]) }, text);
    marks.push([mark, paths]);
    return mark;
  }
  const turn = ({ role, pieces }) =>
    el("div", { className: "turn", dir: "auto" }, role && el("small", {}, role), ...pieces.map(piece));
  $("#input").replaceChildren(...row.turns.map(turn));
  form.element.addEventListener("focusin", ({ target }) => {
    const { path } = target.closest(".field").dataset;
    for (const [mark, paths] of marks) mark.classList.toggle("current", paths.includes(path));
  });
}

function attempt({ model, reply, problems, isBest }, index, all) {
  const title = el("summary", {}, el("b", {}, `Try ${index + 1}`), el("small", {}, model));
  if (isBest && all.length > 1) title.append(el("span", { className: "badge best" }, "Best try"));
  const line = (problem) => el("li", {}, problem.path && el("b", {}, `${pathName(problem.path)}: `), plain(problem));
  const open = isBest || all.length < 4;
  return el("details", { className: "card", open }, title, el("pre", {}, reply), el("ul", {}, ...problems.map(line)));
}
