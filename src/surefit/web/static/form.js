// A form for a contract, and the problems marked on it.

import { field, focusIn } from "./controls.js";
import { el } from "./dom.js";
import { plain } from "./words.js";

const NOTHING = JSON.stringify("null");

/** The paths of the list items that a path goes through. */
const itemsOf = (path) => [...path.matchAll(/\]/g)].map(({ index }) => path.slice(0, index + 1));

export class Form {
  #root;
  /** Each field's element and value, by its path. */
  #fields;

  constructor(part, tree) {
    this.#root = field(part, tree ?? undefined, "");
    this.element = this.#root.element;
    this.element.addEventListener("unfold", () => this.read());
    this.read();
  }

  /** The value. Items that a long list has folded away are unfolded where one of `paths` leads into them. */
  read(paths = []) {
    this.#fields = new Map();
    return this.#root.read("", { fields: this.#fields, wanted: new Set(paths.flatMap(itemsOf)) }) ?? "null";
  }

  /** Tie each problem to its field, or to the nearest field around it, and to the value that is there now. */
  pin(problems) {
    this.read(problems.map(({ path }) => path));
    return problems.map((problem) => {
      const { element, json } = this.#nearest(problem.path);
      return { problem, element, json, isExact: element.dataset.path === problem.path };
    });
  }

  /** Marks as data, at the places to which their fields have moved. */
  describe(marks) {
    const present = marks.filter(({ element }) => this.element.contains(element));
    return present.map(({ element, ...rest }) => ({ ...rest, path: element.dataset.path }));
  }

  /** The inverse of `describe`. */
  restore(described) {
    this.read(described.map(({ path }) => path));
    return described.map(({ path, ...rest }) => ({ ...rest, element: this.#nearest(path).element }));
  }

  /** Show the marks whose fields still hold the value that was at fault, and give those. */
  show(marks) {
    for (const each of this.#marked()) {
      each.querySelector(":scope > .error").replaceChildren();
      each.classList.remove("invalid", "doubtful");
    }
    return marks.filter(({ problem, element, json, isExact }) => {
      const now = this.#fields.get(element.dataset.path);
      const isLasting = problem.code === "row_missing"; // adding one of the rows must not hide the others
      if (now?.element !== element || (now.json !== json && !isLasting)) return false;
      const error = element.querySelector(":scope > .error");
      const words = (isExact ? "" : `${problem.place}: `) + plain(problem, isExact && json === NOTHING);
      if (!error.textContent.includes(words)) error.append(el("span", {}, words));
      element.classList.add(problem.reason === "uncertain" ? "doubtful" : "invalid");
      return true;
    });
  }

  get markedCount() {
    return this.#marked().length;
  }

  /** Go to the field at `path`, or else to the first that is marked. */
  focus(path) {
    if (path === undefined) return this.#goTo(this.#marked()[0] ?? this.element);
    this.read([path]);
    focusIn(this.#nearest(path).element);
  }

  /** Go to the first marked field after `from`, and from the last to the first. */
  focusMarkedAfter(from) {
    const marked = this.#marked();
    const isLater = (each) => from?.compareDocumentPosition(each) & Node.DOCUMENT_POSITION_FOLLOWING;
    const next = marked.find(isLater) ?? marked[0];
    if (next) this.#goTo(next);
    return next;
  }

  #goTo(element) {
    focusIn(element);
    element.querySelector(":scope > .error").scrollIntoView({ block: "nearest" });
  }

  #marked() {
    return [this.element, ...this.element.querySelectorAll(".invalid, .doubtful")].filter((each) => each.matches(".invalid, .doubtful"));
  }

  #nearest(path) {
    while (!this.#fields.has(path)) path = path.slice(0, Math.max(0, path.lastIndexOf("."), path.lastIndexOf("[")));
    return this.#fields.get(path);
  }
}
