// The library's terms in a reviewer's words.

const REASONS = {
  empty: ["No reply", "The model said nothing, or there was no text to read."],
  no_json: ["No answer given", "The model wrote words, but did not fill in the fields."],
  truncated: ["Cut off", "The model's reply stopped before its end."],
  ambiguous: ["Several answers", "The model gave more than one answer."],
  syntax: ["Unreadable", "The model's reply was too garbled to read safely."],
  schema: ["Invalid value", "A field is missing, or holds something that it may not."],
  too_large: ["Reply too long", "The model's reply was too large to read."],
  check: ["Broke a rule", "The answer goes against one of the rules set for this data."],
  ungrounded: ["Not in the text", "The model gave a value that the text does not contain."],
  abstained: ["Model was unsure", "The model said that the text does not hold the answer."],
  refused: ["Refused", "The model or its provider declined to answer."],
  input_too_long: ["Text too long", "The text is longer than the model can read."],
  max_steps: ["Ran out of steps", "The model did not finish within the steps allowed."],
};

const MESSAGES = [
  [/^this required key is missing$|^expected .*, got null$/s, "Please fill this in."],
  [/^this key is not in the schema$/, "There is no such field."],
  [/^(.*) is not in the input; .*$/s, "The text does not contain $1."],
  [/^expected number( or null)?, got (.*)$/s, "Must be a plain number, such as 1234.5, not $2."],
  [/^expected integer( or null)?, got (.*)$/s, "Must be a whole number, not $2."],
  [/^expected string( or null)?, got (.*)$/s, "Must be text, not $2."],
  [/^expected boolean( or null)?, got (.*)$/s, "Must be yes or no, not $2."],
  [/^expected one of .*, got (.*)$/s, "Must be one of the choices, not $1."],
  [/^expected (.*?), got (.*)$/s, "Must be $1, not $2."],
];

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const reasonName = (reason) => REASONS[reason]?.[0] ?? "Corrected";
export const reasonText = (reason) => REASONS[reason]?.[1] ?? "";
export const label = (key) => capitalized(key.replaceAll("_", " ").trim()) || key;

/** "Items › 2 › Unit price" for items[1].unit_price. */
export const pathName = (path) =>
  path
    .replaceAll("[]", "")
    .replace(/\[(\d+)\]/g, (_, index) => `.${Number(index) + 1}`)
    .split(".")
    .filter(Boolean)
    .map(label)
    .join(" › ");

export function plain({ message, reason }) {
  const rule = reason !== "check" && MESSAGES.find(([pattern]) => pattern.test(message));
  return rule ? message.replace(...rule) : capitalized(message);
}
