// The controls for each kind of field. A control is {element, read(path, seen)}.
// read gives a tree, or undefined where nothing is filled in. Each field adds itself to the map `seen.fields`,
// and a list unfolds the items whose paths are in the set `seen.wanted`.

import { post } from "./api.js";
import { el } from "./dom.js";
import { NUMBER, child, isGiven, isLeaf, isObject, isString, shown, toJson, writtenAs } from "./tree.js";
import { t, valueName } from "./words.js";

const PLAIN = {
  number: NUMBER,
  integer: /^-?(0|[1-9]\d*)$/,
  decimal: NUMBER,
  date: /^\d{4}-\d\d-\d\d$/,
  time: /^\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$/,
  datetime: /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$/,
  "time-short": /^\d\d:\d\d$/,
  "datetime-short": /^\d{4}-\d\d-\d\dT\d\d:\d\d$/,
};
const OFFSET = /(z|utc|[+-]\d\d:?\d\d)$/i;
const LONG_LIST = 30; // a longer one shows its first items and those that are marked
const FIRST_ITEMS = 2;
const UNFOLDED_AT_ONCE = 20;
let fieldCount = 0;

const isNumeric = (part) => part.kind === "number" || part.kind === "integer";
const mayBeEmpty = (part) => part.nullable || part.required === false;

/** What is stored if a field is left empty, where that is not nothing. */
const standIn = (part) => (!part.nullable && part.default ? t("Default: {}", valueName(part.default)) : "");

function text(part, tree) {
  const element = el("textarea", { rows: 1, value: shown(tree), placeholder: standIn(part) || part.hint, dir: "auto" });
  const start = element.value; // which has lost any carriage returns
  function read() {
    if (element.value === start && isString(tree)) return tree;
    return element.value.trim() ? JSON.stringify(element.value) : undefined;
  }
  return { element, read };
}

/** For a time that needs an offset and was typed with none: the one that it had, or else the reviewer's on that day. */
function offsetFor(typed, before) {
  const [, year, month, day] = /(\d{4})\D+(\d\d?)\D+(\d\d?)/.exec(typed.normalize("NFKC")) ?? [];
  const local = (year ? new Date(year, month - 1, day, 12) : new Date()).toTimeString();
  return OFFSET.exec(before)?.[0] ?? /GMT(\S+)/.exec(local)[1];
}

/** A number, a date or a time. One that is not in its plain form is read by the server, and the reading is shown. */
function written(part, tree) {
  const element = el("input", { value: shown(tree), placeholder: standIn(part) || part.hint, autocomplete: "off" });
  const note = el("output");
  function read() {
    const typed = element.value.trim();
    if (!typed) return undefined;
    if (part.needsOffset && !OFFSET.test(typed.normalize("NFKC"))) return `${part.kind}:${typed} ${offsetFor(typed, shown(tree))}`;
    if (!PLAIN[part.kind].test(typed)) return `${part.kind}:${typed}`;
    return isNumeric(part) || typed === tree ? typed : JSON.stringify(typed);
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
  /** An item has only its `value` until it is unfolded. Then it has its `entry` and its `read`. */
  const items = (Array.isArray(tree) ? tree : isGiven(tree) ? [tree] : []).map((value) => ({ value }));
  const entries = el("ol", { className: items.length > LONG_LIST ? "long" : "" });
  const tell = (name) => entries.dispatchEvent(new Event(name, { bubbles: true }));
  function unfold(item) {
    const { element, read } = field(part.item, item.value, "");
    const remove = el("button", { className: "remove quiet", ariaLabel: t("Remove"), title: t("Remove") }, "×");
    remove.onclick = () => {
      const following = item.entry.nextSibling?.querySelector("textarea, input, select");
      items.splice(items.indexOf(item), 1);
      item.entry.remove();
      (following ?? more).focus({ preventScroll: true });
      draw();
      tell("input");
    };
    return Object.assign(item, { entry: el("li", {}, element, remove), read });
  }
  /** A link, as the buttons of a row that cannot be changed are off. */
  function gap(from, to) {
    const link = el("a", { href: "#" }, t("Show items {} to {}", from + 1, to));
    link.onclick = (event) => {
      event.preventDefault();
      items.slice(from, Math.min(to, from + UNFOLDED_AT_ONCE)).forEach(unfold);
      draw();
      tell("unfold");
      focusIn(items[from].entry);
    };
    return el("li", { className: "gap" }, link);
  }
  /** Entries that are there already stay put, as moving one would take the focus from it. */
  function draw() {
    for (const old of entries.querySelectorAll(":scope > .gap")) old.remove();
    let [last, folded] = [null, 0];
    const put = (entry) => {
      if (!entry.parentNode) last ? last.after(entry) : entries.prepend(entry);
      last = entry;
    };
    for (const [index, { entry }] of items.entries()) {
      if (!entry) continue;
      if (folded < index) put(gap(folded, index));
      put(entry);
      entry.dataset.number = folded = index + 1;
    }
    if (folded < items.length) put(gap(folded, items.length));
  }
  const more = el("button", { className: "add quiet" }, t("+ Add"));
  more.onclick = () => {
    items.push(unfold({}));
    draw();
    tell("input");
    focusIn(items.at(-1).entry);
  };
  items.slice(0, items.length > LONG_LIST ? FIRST_ITEMS : Infinity).forEach(unfold);
  draw();
  function read(path, seen) {
    const wanted = items.filter((item, index) => !item.entry && seen.wanted.has(`${path}[${index}]`));
    if (wanted.map(unfold).length) draw();
    return items.map((item, index) => (item.entry ? item.read(`${path}[${index}]`, seen) : item.value) ?? "null");
  }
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
    const plain = isLeaf(tree) && (isNumeric(part) ? tree : shown(tree));
    return writtenAs(tree) === part.kind || PLAIN[part.kind].test(plain) ? 1.5 : 0;
  }
  return { text: isString(tree), list: Array.isArray(tree) }[part.kind] ? 1 : part.kind === "json" ? 0.5 : 0;
}

function variants(part, tree) {
  const names = { text: t("Text"), date: t("Date"), choice: t("A choice"), list: t("List"), object: t("Fields"), json: t("Other") };
  const options = part.variants.map((each) => new Option(each.title || (names[each.kind] ?? (each.kind.includes("time") ? t("Time") : t("Number")))));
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
    if (element.dataset.path !== path) element.dataset.path = path;
    seen.fields.set(path, { element, json: JSON.stringify(value ?? "null") });
    return value;
  };
  return { element, read };
}

export function focusIn(element) {
  const control = element.querySelector("textarea, input, select") ?? element.querySelector("button");
  control?.focus();
  if (control?.selectionStart === 0) control.selectionStart = control.value.length;
}
