// Typing that is not saved yet. The browser keeps it through reloads, and restarts of the server on the same port.

import { post } from "./api.js";
import { child, isGiven, isLeaf, isObject } from "./tree.js";

const PREFIX = "typing:";
const KEPT_MS = 7 * 24 * 3600 * 1000;

export const load = (stamp) => JSON.parse(localStorage.getItem(PREFIX + stamp)) ?? {};

/** Whether the browser had room for it. */
export function store(stamp, typing) {
  try {
    if (Object.values(typing).some(Boolean)) localStorage.setItem(PREFIX + stamp, JSON.stringify({ ...typing, at: Date.now() }));
    else localStorage.removeItem(PREFIX + stamp);
    return true;
  } catch {
    return false;
  }
}

/** Drop what is too old, and what was typed on rows that the ledger has since forgotten. */
export async function dropStale() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  const stamps = keys.map((key) => key.slice(PREFIX.length));
  for (const stamp of stamps) if (Date.now() - load(stamp).at > KEPT_MS) store(stamp, {});
  if (stamps.length) for (const stamp of (await post("forgotten", { stamps })).stamps) store(stamp, {});
}

/** Each place at which `mine` differs from `other`: its name, and my value there. */
export function* differences(part, mine, other, names = []) {
  if (JSON.stringify(mine ?? "null") === JSON.stringify(other ?? "null")) return;
  if (!isGiven(mine) || isLeaf(mine)) return yield [names.join(" › "), mine ?? "null"];
  if (Array.isArray(mine)) {
    const others = Array.isArray(other) ? other : [];
    for (let index = 0; index < Math.max(mine.length, others.length); index++) {
      yield* differences(part?.item, mine[index], others[index], [...names, index + 1]);
    }
    return;
  }
  for (const key of Object.keys({ ...mine, ...(isObject(other) && other) })) {
    const inner = part?.fields?.find((each) => each.key === key);
    yield* differences(inner, child(mine, key), child(other, key), [...names, inner?.title ?? key]);
  }
}
