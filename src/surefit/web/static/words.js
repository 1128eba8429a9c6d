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
  empty: t("No reply"),
  no_json: t("No answer given"),
  truncated: t("Cut off"),
  ambiguous: t("Several answers"),
  syntax: t("Garbled"),
  schema: t("Invalid value"),
  too_large: t("Reply too long"),
  check: t("Broke a rule"),
  ungrounded: t("Not in the text"),
  incomplete: t("Rows missing"),
  abstained: t("No answer found"),
  refused: t("Refused"),
  input_too_long: t("Text too long"),
  max_steps: t("Ran out of steps"),
  deadline: t("Out of time"),
  uncertain: t("Doubtful"),
  unreadable: t("Unreadable file"),
  audit: t("Spot check"),
  reopened: t("Reopened"),
  changed: t("Changed since"),
};

export const reasonName = (reason) => REASONS[reason] ?? "";

const VALUES = { true: t("Yes"), false: t("No"), null: t("None") };
export const valueName = (tree) => (Object.hasOwn(VALUES, tree) ? VALUES[tree] : shown(tree) || t("(empty)"));

/** A problem, in the server's sentence. */
export function plain({ code, sentence, value }, isEmpty = false) {
  if (isEmpty && code === "type") return t("Please fill this in.");
  return t(sentence, [value].flat().map(valueName).join(t(" or ")));
}
