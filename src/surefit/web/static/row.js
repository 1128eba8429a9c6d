// The row on screen.

import { post } from "./api.js";
import { $, afterTyping, el } from "./dom.js";
import { Evidence } from "./evidence.js";
import { Form } from "./form.js";
import * as kept from "./kept.js";
import { plain, reasonName, t, valueName, when } from "./words.js";

const DECISIONS = {
  resolved: t("{} corrected this row ({})."),
  dismissed: t("{} dismissed this row ({})."),
  reopened: t("{} reopened this row ({})."),
  outdated: t("{} corrected this row ({}), but the rules have changed and no longer allow that answer."),
};
const STATES = { resolved: t("Resolved"), dismissed: t("Dismissed"), accepted: t("Accepted") };
const DIFFERENCES_SHOWN = 12;

const isOfCheck = ({ reason }) => reason === "check";

export class Row {
  #evidence;
  /** The form's value before any change, as JSON. */
  #start;
  #isEdited;
  #marks;
  #shownMarks = [];
  #lastField;
  #lastMarked;
  /** What the browser keeps: `typed`, `earlier` typing that a decision has overtaken, and a dismissal's `note`. */
  #kept;
  /** Whether anything was typed since the row was opened. */
  isTouched = false;

  constructor(data) {
    Object.assign(this, data);
    const { typed, earlier, note } = kept.load(this.stamp);
    const isCurrent = this.isOpen && typed?.version === this.standing.version;
    this.#kept = { earlier: isCurrent ? earlier : typed || earlier, note };
    this.#evidence = new Evidence(this);
    this.#showStanding();
    this.#fill(isCurrent && typed);
    for (const pane of document.querySelectorAll("#row, #row .scroll, #input")) pane.scrollTop = 0;
  }

  /** Whether it takes a decision without being reopened. */
  get isOpen() {
    return this.standing.state === "waiting" || this.standing.state === "accepted";
  }

  /** What saving would store. A valid answer that was left alone is stored to the letter. */
  get value() {
    return this.isValid && this.#isUnchanged() ? this.draft : this.form.read();
  }

  /** Whether saving would pass off as reviewed what the row came here for. The server runs the checks again. */
  get needsConfirming() {
    const isSuspect = this.standing.state === "waiting" && this.reason !== "audit";
    return this.#shownMarks.some((mark) => mark.isOfDraft && !isOfCheck(mark.problem)) || (isSuspect && this.#isUnchanged());
  }

  get note() {
    return this.#kept.note ?? "";
  }

  set note(note) {
    this.#keep({ note });
  }

  askToConfirm(isAsked) {
    $("#confirmation").hidden = !isAsked;
    $("#confirm").checked = false;
    $("#failure").textContent = "";
    if (isAsked) $("#confirm").focus();
  }

  /** Show what the server said to the form. `filled` is its value with the defaults that it would have got unseen. */
  refuse(problems, filled) {
    if (filled) this.#fill({ value: filled, marks: this.form.describe(this.#marks) });
    this.#marks = [...this.form.pin(problems), ...this.#marks.filter((mark) => mark.isOfDraft && !isOfCheck(mark.problem))];
    this.#update();
  }

  forget() {
    this.#marks = [];
    this.#keep({ typed: null, earlier: null, note: "" });
  }

  discardChanges() {
    this.#fill(null);
    this.form.focus();
  }

  /** Put the earlier typing in the form, or discard it. */
  settleEarlier(isWanted) {
    const { earlier } = this.#kept;
    this.#kept.earlier = null;
    if (isWanted) this.#fill(earlier);
    else this.#update();
    this.#showEarlier();
    this.form.focus();
  }

  focusNextMarked() {
    const isInside = this.#lastMarked?.contains(this.#lastField); // a group's mark leads to its first field
    this.#lastMarked = this.form.focusMarkedAfter(isInside ? this.#lastMarked : this.#lastField);
  }

  /** Make the form, from typing or else from the draft. */
  #fill(typed) {
    this.form = new Form(this.layout, this.draft);
    this.#marks = this.form.pin(this.problems).map((mark) => ({ ...mark, isOfDraft: true }));
    this.#start = JSON.stringify(this.form.read());
    this.#isEdited = Boolean(typed);
    if (typed) {
      this.form = new Form(this.layout, typed.value);
      this.#marks = this.form.restore(typed.marks);
    }
    this.form.element.oninput = () => {
      this.isTouched = this.#isEdited = true;
      this.askToConfirm(false);
      this.#update();
      this.#afterEdit();
    };
    this.form.element.addEventListener("focusin", ({ target }) => {
      this.#lastField = target.closest(".field");
      this.#evidence.follow(this.#lastField);
    });
    $("#form").replaceChildren(this.form.element);
    this.askToConfirm(false);
    this.#update();
    this.#showEarlier();
    this.#evidence.follow(null);
    this.#evidence.update(!typed && this.marks);
  }

  #afterEdit = afterTyping(() => {
    if (!this.form.element.isConnected) return;
    this.#evidence.update();
    if (!this.locked && this.#shownMarks.some(({ problem }) => isOfCheck(problem))) this.#runChecks();
  });

  /** A check may be mended in another field than the one that it marked. */
  async #runChecks() {
    const value = this.form.read();
    const asked = post(`rows/${this.key}`, { action: "check", version: this.standing.version, value });
    const problems = await asked.then(() => [], (error) => error.problems ?? []);
    if (!this.form.element.isConnected || JSON.stringify(value) !== JSON.stringify(this.form.read())) return;
    this.#marks = [...this.form.pin(problems.filter(isOfCheck)), ...this.#marks.filter(({ problem }) => !isOfCheck(problem))];
    this.#update();
  }

  #isUnchanged(value = this.form.read()) {
    return !this.#isEdited || JSON.stringify(value) === this.#start;
  }

  #update() {
    const value = this.form.read();
    const isChanged = this.isOpen && !this.#isUnchanged(value);
    this.#keep({ typed: isChanged && { version: this.standing.version, value, marks: this.form.describe(this.#marks) } });
    this.#shownMarks = this.form.show(this.isOpen ? this.#marks : []);
    $("#origin").textContent = isChanged ? t("Changed, and not saved yet.") : this.#origin();
    $("#discard").hidden = !isChanged;
    $("#next-marked").hidden = this.form.markedCount < (this.form.element.querySelector(".long") ? 1 : 2);
    $("#next-marked span").textContent = t("Next marked field ({})", this.form.markedCount);
  }

  #keep(changes) {
    const isKept = kept.store(this.stamp, Object.assign(this.#kept, changes));
    if (!isKept) $("#failure").textContent = t("This browser has no room to keep what you type. Please save before you leave.");
  }

  #origin() {
    if (!this.isOpen) return "";
    if (this.draft === null) return t("The model left nothing to start from.");
    return this.isCorrected
      ? t("Filled in from the latest correction. Please check every field.")
      : t("Filled in from the model's answer. Please check every field.");
  }

  #showEarlier() {
    const { earlier } = this.#kept;
    const found = earlier ? [...kept.differences(this.layout, earlier.value, JSON.parse(this.#start))] : [];
    const line = ([place, leaf]) => [el("dt", {}, place), el("dd", {}, valueName(leaf))];
    const more = found.length - DIFFERENCES_SHOWN;
    $("#earlier dl").replaceChildren(...found.slice(0, DIFFERENCES_SHOWN).flatMap(line));
    if (more > 0) $("#earlier dl").append(el("dt", {}, t("and {} more", more)));
    $("#earlier").hidden = !found.length;
    $("#use-earlier").hidden = !this.isOpen;
  }

  #showStanding() {
    const { decision, state } = this.standing;
    $("#title").textContent = t("Row {}", this.id);
    $("#source").textContent = [this.task, this.file].filter(Boolean).join(" · ");
    $("#badge").textContent = STATES[state] ?? reasonName(this.reason);
    $("#badge").classList.toggle("calm", state in STATES || this.reason === "audit");
    $("#why").textContent = state === "waiting" ? [t(this.why), ...this.causes.map((each) => plain(each))].join(" ") : "";
    $("#locked").hidden = !this.locked || !this.isOpen;
    $("#locked pre").textContent = this.locked;
    $("#standing").hidden = !decision;
    $("#reopen").hidden = this.isOpen;
    $("#form").disabled = !this.isOpen;
    $("#save").disabled = !this.isOpen || Boolean(this.locked);
    $("#ask-dismiss").disabled = state !== "waiting";
    if (!decision) return;
    $("#standing p").textContent = t(DECISIONS[decision.action], decision.reviewer, when(decision.at));
    $("#standing q").textContent = decision.note;
  }
}
