// What a reviewer judges by: the input with its quoted values marked, and the model's tries.

import { $, el } from "./dom.js";
import { showPictures, showPlace } from "./pictures.js";
import { plain, t } from "./words.js";

const ROLES = { system: t("System"), user: t("User"), assistant: t("Assistant"), tool: t("Tool") };

/** A mark leads to its field, and a field to its mark. */
export function showInput(row) {
  const { turns, pictures, form } = row;
  const marks = [];
  function piece({ text, paths }) {
    if (!paths.length) return text;
    const mark = el("mark", { onclick: () => form.focus(paths[0]) }, text);
    marks.push([mark, paths]);
    return mark;
  }
  const turn = ({ role, pieces }) =>
    el("div", { className: "turn", dir: "auto" }, role && el("small", {}, ROLES[role]), ...pieces.map(piece));
  $("#input").replaceChildren(...turns.map(turn));
  showPictures(row);
  $("#input").hidden = pictures > 0 && !$("#input").textContent.trim();
  if (!$("#input").textContent) $("#input").replaceChildren(el("p", {}, t("(empty)")));
  form.element.addEventListener("focusin", ({ target }) => {
    const { path } = target.closest(".field").dataset;
    for (const [mark, paths] of marks) mark.classList.toggle("current", paths.includes(path));
    if (row.places.length) showPlace(path);
    else $("mark.current")?.scrollIntoView({ block: "nearest" });
  });
}

export function showAttempts({ attempts }) {
  $("#attempts").replaceChildren(...attempts.map(attempt));
  if (!attempts.length) $("#attempts").append(el("p", {}, t("The model was not asked.")));
}

function attempt({ model, part, reply, problems, isBest }, index, all) {
  const title = el("summary", {}, el("b", {}, t("Try {}", index + 1)), el("small", {}, model), el("small", {}, part));
  if (isBest && all.length > 1) title.append(el("span", { className: "badge calm" }, t("Best try")));
  const line = (problem) => el("li", {}, problem.place && el("b", {}, `${problem.place}: `), plain(problem));
  const open = isBest || all.length < 4;
  return el("details", { className: "card", open }, title, el("pre", {}, reply), el("ul", {}, ...problems.map(line)));
}
