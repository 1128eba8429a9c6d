export const $ = (selector) => document.querySelector(selector);

/** An element. Strings among its children become text, never markup. */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Enter as a command, and not as the key that picks a candidate in an input method (229 is Safari's sign of that). */
export const isEnter = (event) =>
  event.key === "Enter" && !event.isComposing && event.keyCode !== 229 && !event.shiftKey;

const TYPING_MS = 250;

/** The action, put off until typing pauses. */
export function afterTyping(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_MS);
  };
}

/** Give a select its options, as pairs of a value and a name. A list that is open is disturbed only by a change. */
export function fill(select, options, chosen) {
  const shown = [...select.options].map(({ value, text }) => [value, text]);
  if (String(shown) !== String(options)) select.replaceChildren(...options.map(([value, name]) => new Option(name, value)));
  select.value = chosen;
}
