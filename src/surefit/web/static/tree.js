// A value is a tree whose leaves are JSON text, so that no number passes through a float.
// A leaf such as `number:1.2万` holds what was typed, for the server to read.

export const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const WRITTEN = /^(number|integer|decimal|date|(?:date)?time(?:-short)?):/;

export const isLeaf = (tree) => typeof tree === "string";
export const isObject = (tree) => tree instanceof Object && !Array.isArray(tree);
export const isGiven = (tree) => tree !== undefined && tree !== "null";
export const writtenAs = (tree) => isLeaf(tree) && WRITTEN.exec(tree)?.[1];
export const child = (tree, key) => (isObject(tree) && Object.hasOwn(tree, key) ? tree[key] : undefined);

export function isString(tree) {
  try {
    return isLeaf(tree) && typeof JSON.parse(tree) === "string";
  } catch {
    return false; // JSON that is half typed
  }
}

export function toJson(tree) {
  if (isLeaf(tree)) return tree;
  if (Array.isArray(tree)) return `[${tree.map(toJson).join(", ")}]`;
  return `{${Object.entries(tree).map(([key, each]) => `${JSON.stringify(key)}: ${toJson(each)}`).join(", ")}}`;
}

/** A value as it stands in a text box. */
export const shown = (tree) =>
  !isGiven(tree) ? "" : isString(tree) ? JSON.parse(tree) : toJson(tree).replace(WRITTEN, "");
