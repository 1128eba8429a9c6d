// A form for a contract. Values are trees whose leaves are JSON text, so that no number passes through a float.
// A control is {element, read(path)}; read gives undefined where nothing is filled in.

import { el } from "./dom.js";
import { label, pathName, plain } from "./words.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const isLeaf = (tree) => typeof tree === "string";
const isObject = (tree) => tree instanceof Object && !Array.isArray(tree);
const isGiven = (tree) => tree !== undefined && tree !== "null";
const child = (tree, key) => (isObject(tree) && Object.hasOwn(tree, key) ? tree[key] : undefined);
let fieldCount = 0;

function isString(tree) {
  try {
    return isLeaf(tree) && typeof JSON.parse(tree) === "string";
  } catch {
    return false; // JSON that is half typed
  }
}

function toJson(tree) {
  if (isLeaf(tree)) return tree;
  if (Array.isArray(tree)) return `[${tree.map(toJson).join(", ")}]`;
  return `{${Object.entries(tree).map(([key, each]) => `${JSON.stringify(key)}: ${toJson(each)}`).join(", ")}}`;
}

const shown = (tree) => (!isGiven(tree) ? "" : isString(tree) ? JSON.parse(tree) : toJson(tree));

function text(part, tree) {
  const element = el("textarea", { rows: 1, value: shown(tree), placeholder: part.hint, dir: "auto" });
  const start = element.value; // which has lost any carriage returns
  const read = () =>
    element.value === start && isString(tree) ? tree : element.value ? JSON.stringify(element.value) : undefined;
  return { element, read };
}

function number(part, tree) {
  const element = el("input", { value: shown(tree), autocomplete: "off" });
  const read = () => {
    // A Chinese input method types full-width digits and a round full stop.
    const narrow = element.value.replace(/[！-～]/g, (wide) => wide.normalize("NFKC")).replace("。", ".");
    const digits = narrow.trim().replace(/^(-?)\./, "$10.");
    return NUMBER.test(digits) ? digits : digits ? JSON.stringify(element.value) : undefined;
  };
  return { element, read };
}

function choice(part, tree) {
  const name = (json) => (json === "true" ? "Yes" : json === "false" ? "No" : shown(json) || json);
  const element = el("select", {}, new Option(mayBeEmpty(part) ? "None" : "Choose…", ""));
  for (const json of part.choices) element.append(new Option(name(json), json));
  const only = part.choices.length === 1 && !mayBeEmpty(part) ? part.choices[0] : "";
  element.value = part.choices.includes(tree) ? tree : only;
  return { element, read: () => element.value || undefined };
}

function json(part, tree) {
  const value = isGiven(tree) ? toJson(tree) : "";
  const element = el("textarea", { className: "code", rows: 2, value, placeholder: 'JSON, such as {"size": "L"}' });
  return { element, read: () => element.value.trim() || undefined };
}

function object(part, tree) {
  const others = Object.keys(isObject(tree) ? tree : {}).filter((key) => !part.fields.some((each) => each.key === key));
  const parts = [...part.fields, ...others.map((key) => ({ key, kind: "json", required: false, nullable: true }))];
  const fields = parts.map((each) => [each.key, field(each, child(tree, each.key), label(each.key))]);
  const read = (path) => {
    const entries = fields.map(([key, each]) => [key, each.read(path ? `${path}.${key}` : key)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  };
  return { element: el("div", { className: "fields" }, ...fields.map(([, each]) => each.element)), read };
}

function list(part, tree) {
  const entries = el("ol");
  const readers = new WeakMap();
  const changed = () => entries.dispatchEvent(new Event("input", { bubbles: true }));
  function add(value) {
    const item = field(part.item, value, "");
    const remove = el("button", { className: "remove quiet", ariaLabel: "Remove", title: "Remove" }, "×");
    const entry = el("li", {}, item.element, remove);
    remove.onclick = () => {
      entry.remove();
      more.focus();
      changed();
    };
    readers.set(entry, item.read);
    return entries.appendChild(entry);
  }
  const more = el("button", { className: "add quiet" }, "+ Add");
  more.onclick = () => {
    focusIn(add(undefined));
    changed();
  };
  (Array.isArray(tree) ? tree : isGiven(tree) ? [tree] : []).forEach(add);
  const read = (path) => [...entries.children].map((entry, index) => readers.get(entry)(`${path}[${index}]`) ?? "null");
  return { element: el("div", {}, entries, more), read };
}

/** How well a value suits one of a union's variants. */
function fit(part, tree) {
  if (part.kind === "object" && isObject(tree)) {
    const scores = part.fields.map((each) => [each, child(tree, each.key)]).filter(([, value]) => value !== undefined);
    return scores.reduce((sum, [each, value]) => sum + (each.choices?.includes(value) ? 100 : 1), 1);
  }
  if (part.kind === "choice") return part.choices.includes(tree) ? 2 : 0;
  const suits = { text: isString(tree), number: isLeaf(tree) && NUMBER.test(tree), list: Array.isArray(tree) };
  return suits[part.kind] ? 1 : part.kind === "json" ? 0.5 : 0;
}

function variants(part, tree) {
  const names = { text: "Text", number: "Number", choice: "A choice", list: "List", object: "Fields", json: "Other" };
  const tag = (each) => shown(each.fields?.find((inner) => inner.choices?.length === 1)?.choices[0]);
  const options = part.variants.map((each) => new Option(label(tag(each) || each.title) || names[each.kind]));
  const picker = el("select", { ariaLabel: "Kind" }, ...options);
  const scores = part.variants.map((each) => fit(each, tree));
  const first = (picker.selectedIndex = scores.indexOf(Math.max(...scores)));
  const controls = part.variants.map((each, index) => CONTROLS[each.kind](each, index === first ? tree : undefined));
  const element = el("div", { className: "fields" }, picker, controls[first].element);
  picker.oninput = () => element.lastChild.replaceWith(controls[picker.selectedIndex].element);
  return { element, read: (path) => controls[picker.selectedIndex].read(path) };
}

const CONTROLS = { text, number, choice, json, object, list, variants };
const mayBeEmpty = (part) => part.nullable || part.required === false;

/** A control with its name, its description and a place for its problems. */
function field(part, tree, name) {
  const control = CONTROLS[part.kind](part, tree);
  const isGroup = control.element.tagName === "DIV";
  const id = `field-${++fieldCount}`;
  const error = el("p", { className: "error", id: `${id}-error` });
  // An empty group differs from none, so a group that may be left out has a box to say which.
  const box = isGroup && mayBeEmpty(part) && el("input", { type: "checkbox", checked: isGiven(tree) });
  if (box) {
    box.oninput = () => (control.element.hidden = !box.checked);
    box.oninput();
  }
  (box || control.element).id = id;
  if (!name && !isGroup) control.element.ariaLabel = "Value";
  control.element.setAttribute("aria-describedby", error.id);
  const title = (name || box) && el("label", { htmlFor: id }, box, name || "Present");
  const description = name && part.description && el("p", {}, part.description);
  const head = el("div", { className: "head" }, title, mayBeEmpty(part) && el("small", {}, "optional"), description);
  const element = el("div", { className: `field ${part.kind}` }, head);
  element.append(...(isGroup ? [error, control.element] : [control.element, error]));
  const nothing = part.nullable && (part.required !== false || tree !== undefined) ? "null" : undefined;
  const read = (path) => {
    element.dataset.path = path;
    return (box && !box.checked ? undefined : control.read(path)) ?? nothing;
  };
  return { element, read };
}

function focusIn(element) {
  const control = element.querySelector("textarea, input, select, button");
  control?.focus();
  if (control?.selectionStart === 0) control.selectionStart = control.value.length;
}

export class Form {
  constructor(part, tree) {
    this.root = field(part, tree ?? undefined, "");
    this.element = this.root.element;
  }

  /** The value. Reading also tells each field its path, which changes as lists do. */
  read() {
    for (const each of this.#fields()) delete each.dataset.path;
    return this.root.read("") ?? "null";
  }

  /** Put each problem beside its field, or beside the nearest one around it. */
  mark(problems) {
    this.read();
    for (const each of this.#fields()) {
      each.classList.remove("invalid");
      each.querySelector(":scope > .error").replaceChildren();
    }
    for (const problem of problems) {
      const place = this.#nearest(problem.path);
      const where = place.dataset.path === problem.path ? "" : `${pathName(problem.path)}: `;
      place.classList.add("invalid");
      place.querySelector(":scope > .error").append(el("span", {}, where + plain(problem)));
    }
  }

  /** Go to the field at `path`, or else to the first that has a problem. */
  focus(path) {
    const place = path === undefined ? this.element.querySelector(".invalid") : this.#nearest(path);
    focusIn(place ?? this.element);
  }

  #fields() {
    return [this.element, ...this.element.querySelectorAll(".field")];
  }

  #nearest(path) {
    const holds = (own) => own === path || path.startsWith(`${own}.`) || path.startsWith(`${own}[`);
    return this.#fields().findLast((each) => "path" in each.dataset && holds(each.dataset.path)) ?? this.element;
  }
}
