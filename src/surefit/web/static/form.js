// A form for a contract, and the problems marked on it.

import { field, focusIn } from "./controls.js";
import { el } from "./dom.js";
import { plain } from "./words.js";

const NOTHING = JSON.stringify("null");
const withoutIndexes = (path) => path.replace(/\[\d+\]/g, "[]");

export class Form {
  #root;
  /** Each field's element and value, by its path. Inner fields come before those around them. */
  #fields = new Map();

  constructor(part, tree) {
    this.#root = field(part, tree ?? undefined, "");
    this.element = this.#root.element;
    this.read();
  }

  read() {
    this.#fields.clear();
    return this.#root.read("", this.#fields) ?? "null";
  }

  /** Tie each problem to the value now in its field, or in the nearest field around it. */
  pin(problems) {
    return problems.map((problem) => {
      const path = this.#nearest(problem.path);
      return { problem, path, json: this.#fields.get(path).json };
    });
  }

  /** Show the marks whose values are still there, wherever in a list they have moved, and give those. */
  show(marks) {
    for (const each of this.element.querySelectorAll(".error")) {
      each.replaceChildren();
      each.parentElement.classList.remove("invalid", "doubtful");
    }
    return marks.filter((mark) => {
      const element = this.#holding(mark);
      if (!element) return false;
      const error = element.querySelector(":scope > .error");
      const words = (mark.path === mark.problem.path ? "" : `${mark.problem.place}: `) + plain({ ...mark.problem, isEmpty: mark.json === NOTHING });
      if (!error.textContent.includes(words)) error.append(el("span", {}, words));
      element.classList.add(mark.problem.reason === "uncertain" ? "doubtful" : "invalid");
      return true;
    });
  }

  /** Go to the field at `path`, or else to the first that is marked. */
  focus(path) {
    const marked = this.element.querySelector(".invalid, .doubtful") ?? this.element;
    focusIn(path === undefined ? marked : this.#fields.get(this.#nearest(path)).element);
    if (path === undefined) marked.querySelector(":scope > .error").scrollIntoView({ block: "nearest" });
  }

  #holding({ path, json }) {
    if (this.#fields.get(path)?.json === json) return this.#fields.get(path).element;
    const isMoved = ([other, field]) => field.json === json && withoutIndexes(other) === withoutIndexes(path);
    return [...this.#fields].find(isMoved)?.[1].element;
  }

  #nearest(path) {
    const holds = (own) => own === path || path.startsWith(`${own}.`) || path.startsWith(`${own}[`);
    return [...this.#fields.keys()].find(holds) ?? "";
  }
}
