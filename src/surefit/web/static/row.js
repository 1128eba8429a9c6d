// The row on screen.

import { $, el } from "./dom.js";
import { showAttempts, showInput } from "./evidence.js";
import { Form } from "./form.js";
import { reasonName, reasonText, t, valueName, when } from "./words.js";

const DECISIONS = {
  resolved: t("{} corrected this row ({})."),
  dismissed: t("{} dismissed this row ({})."),
  reopened: t("{} reopened this row ({})."),
  outdated: t("{} corrected this row ({}), but the rules have changed and no longer allow that answer."),
};
const STATES = { resolved: t("Resolved"), dismissed: t("Dismissed"), accepted: t("Accepted") };

export class Row {
  #draft;
  #draftMarks;
  #refusals = [];
  /** Whether anything was typed since the row was opened. */
  isTouched = false;

  constructor(data) {
    Object.assign(this, data);
    const untouched = new Form(this.layout, this.draft);
    this.#draft = JSON.stringify(untouched.read());
    this.#draftMarks = untouched.pin(this.problems);
    const kept = this.isOpen && JSON.parse(sessionStorage.getItem(this.#storageKey));
    this.form = kept ? new Form(this.layout, kept.value) : untouched;
    this.#refusals = kept ? kept.refusals : [];
    this.form.element.oninput = () => {
      this.isTouched = true;
      this.askToConfirm(false);
      this.#keep();
    };
    this.#show();
  }

  /** Whether it takes a decision without being reopened. */
  get isOpen() {
    return this.standing.state === "waiting" || this.standing.state === "accepted";
  }

  get isUnchanged() {
    return JSON.stringify(this.form.read()) === this.#draft;
  }

  /** Whether saving would pass off as reviewed what the row came here for. The server runs the checks again. */
  get needsConfirming() {
    const isSuspect = this.standing.state === "waiting" && this.reason !== "audit";
    const isMarked = this.#mark().some((mark) => this.#draftMarks.includes(mark) && mark.problem.reason !== "check");
    return isMarked || (isSuspect && this.isUnchanged);
  }

  askToConfirm(isAsked) {
    $("#confirmation").hidden = !isAsked;
    $("#confirm").checked = false;
    $("#failure").textContent = "";
    if (isAsked) $("#confirm").focus();
  }

  refuse(problems) {
    this.#refusals = this.form.pin(problems);
    this.#keep();
  }

  forget() {
    sessionStorage.removeItem(this.#storageKey);
  }

  /** Show the decision that stands. One that came in meanwhile is spelt out, as the form holds this reviewer's. */
  showStanding(isNews = false) {
    const { decision, state } = this.standing;
    const isCalm = state in STATES || this.reason === "audit";
    $("#badge").textContent = STATES[state] ?? reasonName(this.reason);
    $("#badge").classList.toggle("calm", isCalm);
    $("#why").textContent = state === "waiting" ? `${reasonText(this.reason)} ${this.cause}` : "";
    $("#standing").hidden = !decision;
    $("#reopen").hidden = this.isOpen;
    $("#form").disabled = !this.isOpen;
    $("#save").disabled = !this.isOpen || Boolean(this.locked);
    $("#ask-dismiss").disabled = state !== "waiting";
    if (!decision) return;
    $("#standing p").textContent = t(DECISIONS[decision.action], decision.reviewer, when(decision.at));
    $("#standing q").textContent = decision.note;
    const line = ([place, leaf]) => [el("dt", {}, place), el("dd", {}, valueName(leaf))];
    $("#standing dl").replaceChildren(...(isNews ? decision.fields.flatMap(line) : []));
    if (isNews) $("#standing").scrollIntoView({ block: "nearest" });
  }

  /** Another ledger, served later on the same port, has the same keys. */
  get #storageKey() {
    return JSON.stringify([this.key, this.task, this.preview]);
  }

  /** What was typed, and what was said to it, outlives moving to another row, a reload and a rerun. */
  #keep() {
    sessionStorage.setItem(this.#storageKey, JSON.stringify({ value: this.form.read(), refusals: this.#refusals }));
    this.#mark();
  }

  #mark() {
    $("#origin").textContent = this.#origin();
    return this.form.show(this.isOpen ? [...this.#refusals, ...this.#draftMarks] : []);
  }

  #origin() {
    if (!this.isOpen) return "";
    if (!this.isUnchanged) return t("Changed, and not saved yet.");
    if (this.draft === null) return t("The model left nothing to start from.");
    return this.isCorrected
      ? t("Filled in from the latest correction. Please check every field.")
      : t("Filled in from the model's answer. Please check every field.");
  }

  #show() {
    $("#title").textContent = t("Row {}", this.id);
    $("#source").textContent = [this.task, this.file].filter(Boolean).join(" · ");
    $("#locked").hidden = !this.locked || !this.isOpen;
    $("#locked pre").textContent = this.locked;
    $("#form").replaceChildren(this.form.element);
    showInput(this);
    showAttempts(this);
    this.showStanding();
    this.askToConfirm(false);
    this.#mark();
    for (const pane of document.querySelectorAll("#row, #row .scroll, #input")) pane.scrollTop = 0;
  }
}
