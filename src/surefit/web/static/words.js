// The library's terms in a reviewer's words, and those in the reviewer's language.

import { option } from "./address.js";
import CHINESE from "./chinese.js";
import { shown } from "./tree.js";

const wanted = [option("language"), ...navigator.languages].find((name) => /^(en|zh)\b/i.test(name)) ?? "en";
export const language = wanted.slice(0, 2).toLowerCase();
const locale = navigator.languages.find((name) => name.startsWith(language)) ?? language;

/** A text in the page's language, with a value in place of each `{}` for which there is one. */
export function t(english, ...values) {
  const template = language === "zh" ? (CHINESE[english] ?? english) : english;
  return template.replaceAll("{}", (slot) => values.shift() ?? slot);
}

/** Translate what index.html says. Call it before any row is shown. */
export function translatePage() {
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  for (const element of document.querySelectorAll(":not([translate=no])")) {
    for (const node of element.childNodes) if (node instanceof Text && node.data.trim()) node.data = t(node.data.trim());
    for (const name of ["placeholder", "ariaLabel", "title"]) if (element[name]) element[name] = t(element[name]);
  }
}

export const when = (time) => new Date(time).toLocaleString(locale, { dateStyle: "medium", timeStyle: "short" });

const REASONS = {
  empty: [t("No reply"), t("The model said nothing, or there was no text to read.")],
  no_json: [t("No answer given"), t("The model wrote words, but did not fill in the fields.")],
  truncated: [t("Cut off"), t("The model's reply stopped before its end.")],
  ambiguous: [t("Several answers"), t("The model gave more than one answer.")],
  syntax: [t("Garbled"), t("The model's reply was too garbled to read safely.")],
  schema: [t("Invalid value"), t("A field is missing, or holds something that it may not.")],
  too_large: [t("Reply too long"), t("The model's reply was too large to read.")],
  check: [t("Broke a rule"), t("The answer goes against one of the rules set for this data.")],
  ungrounded: [t("Not in the text"), t("The model gave a value that the text does not contain.")],
  abstained: [t("No answer found"), t("The model said that the text does not hold the answer.")],
  refused: [t("Refused"), t("The model or its provider declined to answer.")],
  input_too_long: [t("Text too long"), t("The text is longer than the model can read.")],
  max_steps: [t("Ran out of steps"), t("The model did not finish within the steps allowed.")],
  deadline: [t("Out of time"), t("The model did not answer in the time allowed.")],
  uncertain: [t("Doubtful"), t("The answer keeps the rules, but the model was not sure of it.")],
  unreadable: [t("Unreadable file"), t("The file could not be read.")],
  audit: [t("Spot check"), t("This row was accepted, and picked at random to measure how many are wrong.")],
  reopened: [t("Reopened"), t("Someone asked for this row to be looked at again.")],
};

export const reasonName = (reason) => REASONS[reason]?.[0] ?? "";
export const reasonText = (reason) => REASONS[reason]?.[1] ?? "";

const VALUES = { true: t("Yes"), false: t("No"), null: t("None") };
export const valueName = (tree) => (Object.hasOwn(VALUES, tree) ? VALUES[tree] : shown(tree) || t("(empty)"));

const TYPES = {
  integer: t("Must be a whole number."),
  number: t("Must be a number, such as 1234.5."),
  string: t("Must be text."),
  boolean: t("Must be yes or no."),
  array: t("Must be a list."),
  object: t("Must be a group of fields."),
};
const FORMATS = { date: t("Must be a real date, such as 2026-03-18."), decimal: TYPES.number };

/** For each code, the words for what was expected. */
const CODES = {
  missing: () => t("Please fill this in."),
  unknown_key: () => t("There is no such field."),
  type: (types, { isEmpty }) => (isEmpty ? CODES.missing() : TYPES[types.map(shown).find((name) => name !== "null")]),
  enum: (values) => (values.length === 1 ? t("Must be {}.", valueName(values[0])) : t("Must be one of the choices.")),
  format: (name, { hint }) => FORMATS[shown(name)] ?? t("Must be written as {}.", hint || shown(name)),
  pattern: (pattern) => t("Must fit the pattern {}.", shown(pattern)),
  minimum: (bound) => t("Must be at least {}.", shown(bound)),
  maximum: (bound) => t("Must be at most {}.", shown(bound)),
  exclusive_minimum: (bound) => t("Must be more than {}.", shown(bound)),
  exclusive_maximum: (bound) => t("Must be less than {}.", shown(bound)),
  multiple_of: (step) => t("Must be a multiple of {}.", shown(step)),
  min_length: (size) => (size === "1" ? t("Please fill this in.") : t("Needs at least {} characters.", size)),
  max_length: (size) => t("Too long: the limit is {}.", size),
  min_items: (size) => (size === "1" ? t("Please add at least one.") : t("Please add at least {} in all.", size)),
  max_items: (size) => t("Too many: the limit is {}.", size),
  unique_items: () => t("Each may be here only once."),
  min_properties: (size) => CODES.min_items(size),
  max_properties: (size) => CODES.max_items(size),
  rounded: () => t("Has more digits than this field can keep."),
  readings: (readings) => t("This can be read as {}. Please type the one that you mean.", readings.map(shown).join(t(" or "))),
  typed_json: () => t("This is not valid JSON."),
};
const BY_REASON = {
  ungrounded: t("The text does not contain this value."),
  uncertain: t("The model was not sure of this."),
};
const IN_OWN_WORDS = ["schema", "check"];

/** A problem in words. A check's message is its author's own. */
export function plain(problem) {
  const { code, expected, reason, message } = problem;
  const own = IN_OWN_WORDS.includes(reason) && message.charAt(0).toUpperCase() + message.slice(1);
  return (reason !== "check" && CODES[code]?.(expected, problem)) || BY_REASON[reason] || own || reasonText(reason);
}
