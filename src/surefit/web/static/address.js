// What is on screen lives in the address, so that a reload, Back or a link shows the same.

const query = new URLSearchParams(location.search);
export const option = (name) => query.get(name) ?? "";

const NAMES = ["view", "task", "file", "reason", "field", "search", "row", "run", "compare"];
export const address = {};

export function readAddress() {
  const found = new URLSearchParams(location.hash.slice(1));
  for (const name of NAMES) address[name] = found.get(name) ?? "";
  address.view ||= "waiting";
}

const given = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

export const link = (changes) => `#${given({ ...address, ...changes })}`;

/** A step can be taken back with the browser's Back button. */
export function go(changes, isStep = false) {
  history[isStep ? "pushState" : "replaceState"](null, "", link(changes));
  Object.assign(address, changes);
}

/** The address of something on the server. */
export const served = (path, parameters = {}) => `${path}?${given({ ...parameters, token: option("token") })}`;

readAddress();
