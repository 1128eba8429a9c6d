// Typing that is not saved yet. The browser keeps it through reloads, and restarts of the server on the same port.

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

export function dropOld() {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(PREFIX) && Date.now() - JSON.parse(localStorage.getItem(key)).at > KEPT_MS) localStorage.removeItem(key);
  }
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
