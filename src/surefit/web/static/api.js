import { served } from "./address.js";
import { t } from "./words.js";

const FAILURES = {
  0: t("Cannot reach surefit. Is it still running? What you typed is kept, for when it is back at {}.", location.host),
  403: t("surefit was started again. Open the address that it printed."),
  404: t("There is no such row."),
  409: t("Someone else decided on this row first."),
  422: t("Not saved yet. Please see the marked fields."),
};

async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(FAILURES[0])));
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const message = FAILURES[response.status] ?? t("Something went wrong: {}", answer.message ?? response.statusText);
  throw Object.assign(new Error(), answer, { message, status: response.status });
}

export const get = (path, parameters) => request(served(`api/${path}`, parameters));

export const post = (path, body) =>
  request(served(`api/${path}`), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
