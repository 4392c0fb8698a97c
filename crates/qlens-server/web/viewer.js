// What this browser remembers of its user: who they are, their theme, and the server's token.

import { h } from "./dom.js";

/** @type {Record<string, string>} */
const NAME_IN = { slurm: "Slurm login", kueue: "Kubernetes namespace", github: "GitHub login" };
const THEMES = ["auto", "light", "dark"];

/** @type {Record<string, string>} */
let demoNames = {};

/** @param {Api.SourceSchedule[]} schedules */
export function suggestNames(schedules) {
  demoNames = Object.fromEntries(schedules.flatMap(({ kind, demo_user }) => (demo_user ? [[kind, demo_user]] : [])));
}

/** By kind of source. The demo keeps its own, so that it is not opened under a real name. */
export function names() {
  const stored = localStorage.getItem(namesKey());
  return stored === null ? demoNames : Object.fromEntries(new URLSearchParams(stored));
}

function namesKey() {
  return Object.keys(demoNames).length ? "qlens.demo-names" : "qlens.names";
}

export function isKnown() {
  return Object.keys(names()).length > 0;
}

/** @param {Record<string, string>} typed */
export function rememberNames(typed) {
  localStorage.setItem(namesKey(), new URLSearchParams(Object.entries(typed).filter(([, name]) => name)).toString());
}

export function token() {
  return localStorage.getItem("qlens.token");
}

/** @param {string | null} typed */
export function rememberToken(typed) {
  if (typed) localStorage.setItem("qlens.token", typed);
  else localStorage.removeItem("qlens.token");
}

export function theme() {
  return localStorage.getItem("qlens.theme") ?? "auto";
}

export function nextTheme() {
  localStorage.setItem("qlens.theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length] ?? "auto");
}

/** @param {string[]} kinds */
export function namesForm(kinds) {
  const field = (/** @type {string} */ kind) =>
    h(
      "label.field",
      { key: kind },
      NAME_IN[kind] ?? kind,
      h("input", { name: kind, value: names()[kind], autocapitalize: "none" }),
    );
  return h(
    "form",
    { "data-submit": "names" },
    h("h2", { id: "viewer-title" }, "Whose jobs are yours?"),
    h("p.soft", null, "This is a filter that this browser remembers, not a login."),
    kinds.map(field),
    h(
      "div.buttons",
      null,
      h("button.primary", null, "Save"),
      h("button", { type: "button", "data-action": "close" }, "Cancel"),
      token() && h("button", { type: "button", "data-action": "forget-token" }, "Forget the token"),
    ),
  );
}
