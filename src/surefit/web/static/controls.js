// The controls for each kind of field. A control is {element, read(path, seen)}.
// read gives a tree, or undefined where nothing is filled in. Each field adds itself to the map `seen`.

import { post } from "./api.js";
import { el } from "./dom.js";
import { NUMBER, child, isGiven, isLeaf, isObject, isString, shown, toJson, writtenAs } from "./tree.js";
import { t, valueName } from "./words.js";

const PLAIN = { number: NUMBER, integer: /^-?(0|[1-9]\d*)$/, decimal: NUMBER, date: /^\d{4}-\d\d-\d\d$/ };
let fieldCount = 0;

const mayBeEmpty = (part) => part.nullable || part.required === false;

/** What is stored if a field is left empty, where that is not nothing. */
const standIn = (part) => (!part.nullable && part.default ? t("Default: {}", valueName(part.default)) : "");

function text(part, tree) {
  const element = el("textarea", { rows: 1, value: shown(tree), placeholder: standIn(part) || part.hint, dir: "auto" });
  const start = element.value; // which has lost any carriage returns
  function read() {
    if (!element.value.trim()) return tree === '""' ? tree : undefined;
    return element.value === start && isString(tree) ? tree : JSON.stringify(element.value);
  }
  return { element, read };
}

/** A number or a date. One that is not in its plain form is read by the server, and the reading is shown. */
function written(part, tree) {
  const element = el("input", { value: shown(tree), placeholder: standIn(part) || part.hint, autocomplete: "off" });
  const note = el("output");
  function read() {
    const typed = element.value.trim();
    if (!PLAIN[part.kind].test(typed)) return typed ? `${part.kind}:${typed}` : undefined;
    const isText = part.kind === "date" || (part.kind === "decimal" && typed !== tree);
    return isText ? JSON.stringify(typed) : typed;
  }
  element.oninput = async () => {
    const leaf = read();
    const { value } = writtenAs(leaf) ? await post("read", { value: leaf }).catch(() => ({})) : {};
    if (leaf === read()) note.value = value ? t("Stored as {}", shown(value)) : "";
  };
  element.oninput();
  return { element, read, note };
}

function choice(part, tree) {
  const element = el("select", {}, new Option(standIn(part) || (mayBeEmpty(part) ? t("None") : t("Choose…")), ""));
  for (const json of part.choices) element.append(new Option(valueName(json), json));
  const only = part.choices.length === 1 && !mayBeEmpty(part) ? part.choices[0] : "";
  element.value = part.choices.includes(tree) ? tree : only;
  return { element, read: () => element.value || undefined };
}

function json(part, tree) {
  const placeholder = standIn(part) || t("JSON, such as {}", '{"size": "L"}');
  const element = el("textarea", { className: "code", rows: 2, value: isGiven(tree) ? toJson(tree) : "", placeholder });
  return { element, read: () => element.value.trim() || undefined };
}

function object(part, tree) {
  const others = Object.keys(isObject(tree) ? tree : {}).filter((key) => !part.fields.some((each) => each.key === key));
  const parts = [...part.fields, ...others.map((key) => ({ key, title: key, kind: "json", required: false }))];
  const fields = parts.map((each) => [each.key, field(each, child(tree, each.key), each.title)]);
  const read = (path, seen) => {
    const entries = fields.map(([key, each]) => [key, each.read(path ? `${path}.${key}` : key, seen)]);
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
    const remove = el("button", { className: "remove quiet", ariaLabel: t("Remove"), title: t("Remove") }, "×");
    const entry = el("li", {}, item.element, remove);
    remove.onclick = () => {
      entry.remove();
      more.focus();
      changed();
    };
    readers.set(entry, item.read);
    return entries.appendChild(entry);
  }
  const more = el("button", { className: "add quiet" }, t("+ Add"));
  more.onclick = () => {
    const entry = add(undefined);
    changed();
    focusIn(entry);
  };
  (Array.isArray(tree) ? tree : isGiven(tree) ? [tree] : []).forEach(add);
  const read = (path, seen) =>
    [...entries.children].map((entry, index) => readers.get(entry)(`${path}[${index}]`, seen) ?? "null");
  return { element: el("div", {}, entries, more), read };
}

/** How well a value suits one of a union's variants. */
function fit(part, tree) {
  if (part.kind === "object" && isObject(tree)) {
    const scores = part.fields.map((each) => [each, child(tree, each.key)]).filter(([, value]) => value !== undefined);
    return scores.reduce((sum, [each, value]) => sum + (each.choices?.includes(value) ? 100 : 1), 1);
  }
  if (part.kind === "choice") return part.choices.includes(tree) ? 2 : 0;
  if (part.kind in PLAIN) {
    const plain = isLeaf(tree) && (part.kind === "date" || part.kind === "decimal" ? shown(tree) : tree);
    return writtenAs(tree) === part.kind || PLAIN[part.kind].test(plain) ? 1.5 : 0;
  }
  return { text: isString(tree), list: Array.isArray(tree) }[part.kind] ? 1 : part.kind === "json" ? 0.5 : 0;
}

function variants(part, tree) {
  const names = { text: t("Text"), date: t("Date"), choice: t("A choice"), list: t("List"), object: t("Fields"), json: t("Other") };
  const options = part.variants.map((each) => new Option(each.title || (names[each.kind] ?? t("Number"))));
  const picker = el("select", { ariaLabel: t("Kind") }, ...options);
  const scores = part.variants.map((each) => fit(each, tree));
  const first = (picker.selectedIndex = scores.indexOf(Math.max(...scores)));
  const controls = part.variants.map((each, index) => CONTROLS[each.kind](each, index === first ? tree : undefined));
  const element = el("div", { className: "fields" });
  picker.oninput = () => {
    const { element: chosen, note } = controls[picker.selectedIndex];
    while (picker.nextSibling) picker.nextSibling.remove();
    element.append(chosen, note ?? "");
  };
  element.append(picker);
  picker.oninput();
  return { element, read: (path, seen) => controls[picker.selectedIndex].read(path, seen) };
}

const CONTROLS = { text, choice, json, object, list, variants };
for (const kind in PLAIN) CONTROLS[kind] = written;

/** A control with its name, its description and a place for its problems. */
export function field(part, given, name) {
  const tree = given ?? part.default;
  const control = CONTROLS[part.kind](part, tree);
  const isGroup = control.element.tagName === "DIV";
  const id = `field-${++fieldCount}`;
  const error = el("p", { className: "error", id: `${id}-error` });
  // An empty group differs from none, so a group that may be left out has a box to say which.
  const box = isGroup && mayBeEmpty(part) && !standIn(part) && el("input", { type: "checkbox", checked: isGiven(tree) });
  if (box) {
    box.oninput = () => (control.element.hidden = !box.checked);
    box.oninput();
  }
  (box || control.element).id = id;
  if (!name && !isGroup) control.element.ariaLabel = t("Value");
  control.element.setAttribute("aria-describedby", error.id);
  const title = (name || box) && el("label", { htmlFor: id }, box, name || t("Present"));
  const description = name && part.description && el("p", {}, part.description);
  const optional = mayBeEmpty(part) && !standIn(part) && el("small", {}, t("optional"));
  const element = el("div", { className: `field ${part.kind}` }, el("div", { className: "head" }, title, optional, description));
  element.append(...(isGroup ? [error, control.element] : [control.element, control.note ?? "", error]));
  const nothing = part.nullable && (part.required !== false || tree !== undefined) ? "null" : undefined;
  const read = (path, seen) => {
    const value = (box && !box.checked ? undefined : control.read(path, seen)) ?? nothing;
    element.dataset.path = path;
    seen.set(path, { element, json: JSON.stringify(value ?? "null") });
    return value;
  };
  return { element, read };
}

export function focusIn(element) {
  const control = element.querySelector("textarea, input, select, button");
  control?.focus();
  if (control?.selectionStart === 0) control.selectionStart = control.value.length;
}
