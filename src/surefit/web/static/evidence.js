// What a reviewer judges by: the input with the form's values marked, the row's other cells, and the model's tries.

import { post } from "./api.js";
import { $, el } from "./dom.js";
import { frame, showPictures } from "./pictures.js";
import { Transcript } from "./transcript.js";
import { language, plain, t } from "./words.js";

const LONG_REPLY = 4000;
const THINGS = {
  picture: t("picture"),
  attachment: t("attachment"),
  chart: t("chart"),
  diagram: t("diagram"),
  drawing: t("drawing"),
  comment: t("comment"),
  "embedded object": t("embedded object"),
  "hidden slide": t("hidden slide"),
  "electronic seal": t("electronic seal"),
  "speaker's notes": t("speaker's notes"),
  "uncalculated formula": t("uncalculated formula"),
};
const UNREAD = new RegExp(`^(\\d+|an?|the) (${Object.keys(THINGS).join("|")})s?\\b(.*?)(?: on page (\\d+))?$`, "s");

const scrolled = () => String([$("#input").scrollTop, $(".evidence").scrollTop]);

export class Evidence {
  #row;
  #transcript;
  #marks = [];
  #areMarksStale = false;
  /** The field that the reviewer is in, what the server found for its value, and which of those places is framed. */
  #field;
  #found;
  #index = 0;
  #requests = 0;
  /** Where the page left the text. If it is elsewhere, the reviewer is reading there. */
  #leftAt = "0,0";

  constructor(row) {
    this.#row = row;
    this.#transcript = new Transcript(row.turns, (path) => row.form.focus(path));
    const hasText = row.turns.some(({ text }) => text.trim());
    $("#input").replaceChildren(...(hasText ? this.#transcript.elements : [el("p", {}, t("(empty)"))]));
    $("#input").hidden = row.pictures.length > 0 && !hasText;
    $("#unread").hidden = !row.unread.length;
    $("#unread ul").replaceChildren(...row.unread.map((each) => el("li", {}, unreadName(each))));
    $("#cells h2").textContent = row.isCall ? t("The call's context") : t("The row's other cells");
    for (const part of ["cells", "before"]) {
      $(`#${part}`).hidden = !row[part].length;
      $(`#${part} dl`).replaceChildren(...row[part].flatMap(([name, cell]) => [el("dt", {}, name), el("dd", { dir: "auto" }, cell)]));
    }
    $("#attempts").replaceChildren(...(row.attempts.length ? row.attempts.map(attempt) : [el("p", {}, t("The model was not asked."))]));
    $("#place-before").onclick = () => this.step(-1);
    $("#place-after").onclick = () => this.step(1);
    $("#place-show").onclick = () => this.step(0);
    showPictures(row);
  }

  /** Frame the value of a field that was entered. */
  follow(field) {
    if (field && field === this.#field) return;
    [this.#field, this.#found] = [field, null];
    if (field) this.#seek();
  }

  /** The form has changed. Its marks are asked for, unless they are given. */
  update(marks) {
    this.#areMarksStale = !marks;
    if (!marks) return this.#seek();
    this.#requests++;
    this.#marks = marks;
    this.#draw();
  }

  step(by) {
    const count = this.#found?.places.length;
    if (count) this.#index = (this.#index + by + count) % count;
    this.#draw(true);
  }

  async #seek() {
    const [request, { form, key }] = [++this.#requests, this.#row];
    const value = form.read();
    const path = this.#field?.isConnected ? this.#field.dataset.path : null;
    const found = await post(`rows/${key}/places`, { value, path, has_changed: this.#areMarksStale }).catch(() => null);
    if (request !== this.#requests || !form.element.isConnected) return;
    if (found?.marks) [this.#marks, this.#areMarksStale] = [found.marks, false];
    const isSame = JSON.stringify(found?.places) === JSON.stringify(this.#found?.places);
    [this.#found, this.#index] = [found, isSame ? this.#index : (found?.first ?? 0)];
    this.#draw(scrolled() === this.#leftAt);
  }

  #draw(mayScroll = false) {
    const { places = [], near, isSought } = this.#found ?? {};
    const place = places[this.#index] ?? (near && { ...near, isNear: true });
    const wasAt = scrolled();
    this.#transcript.mark(this.#marks, place);
    $("#places").classList.toggle("idle", !isSought && !place);
    $("#places span").textContent =
      places.length > 1 ? t("Place {} of {}", this.#index + 1, places.length) : places.length ? t("Stands in one place") : t("Not found in the original");
    $("#place-before").hidden = $("#place-after").hidden = places.length < 2;
    $("#place-show").hidden = !place || mayScroll;
    const isPictured = this.#row.pictures.includes(place?.page);
    if (mayScroll && !isPictured) $("mark.current")?.scrollIntoView({ block: "nearest" });
    if (mayScroll || wasAt === this.#leftAt) this.#leftAt = scrolled();
    frame(isPictured ? place : null, (box) => {
      if (!mayScroll) return;
      box.scrollIntoView({ block: "nearest", inline: "nearest" });
      this.#leftAt = scrolled();
    });
  }
}

/** The readers name what they left out in English, as in "2 charts on page 3" or "the attachment terms.pdf". */
function unreadName(phrase) {
  const [, count, thing, name, page] = UNREAD.exec(phrase) ?? [];
  if (!thing || language === "en") return phrase;
  return [page && t("Page {}", page), THINGS[thing], name.trim(), count > 1 && `× ${count}`].filter(Boolean).join(" ");
}

function attempt({ model, part, reply, problems, isBest }, index, all) {
  const title = el("summary", {}, el("b", {}, t("Try {}", index + 1)), el("small", {}, model), el("small", {}, part));
  if (isBest && all.length > 1) title.append(el("span", { className: "badge calm" }, t("Best try")));
  const line = (problem) => el("li", {}, problem.place && el("b", {}, `${problem.place}: `), plain(problem));
  const open = (isBest || all.length < 4) && reply.length < LONG_REPLY;
  return el("details", { className: "card", open }, title, el("pre", {}, reply), el("ul", {}, ...problems.map(line)));
}
