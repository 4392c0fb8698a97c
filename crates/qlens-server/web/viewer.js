// What this browser remembers of its user: who they are, their theme, and the server's token.

import { h } from "./dom.js";

/** @type {Record<string, string>} */
const NAME_IN = { slurm: "Slurm login", kueue: "Kubernetes namespace", github: "GitHub login" };
const THEMES = ["auto", "light", "dark"];

/** @type {Record<string, string>} */
let demoNames = {};

/** Those that the server has proof of. @type {Record<string, string>} */
let provenNames = {};
let tokensTyped = 0;

/** @param {Api.Answers["about"]} about */
export function suggestNames({ sources, you }) {
  demoNames = Object.fromEntries(sources.flatMap(({ kind, demo_user }) => (demo_user ? [[kind, demo_user]] : [])));
  provenNames = you;
}

/** By kind of source. The demo keeps its own, so that it is not opened under a real name. */
export function names() {
  return { ...typedNames(), ...provenNames };
}

export function typedNames() {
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
  tokensTyped = typed ? tokensTyped + 1 : 0;
  provenNames = {};
  if (typed) localStorage.setItem("qlens.token", typed);
  else localStorage.removeItem("qlens.token");
}

/** Since the page was loaded, or the token forgotten. */
export function tokenTries() {
  return tokensTyped;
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
    h("p.soft", null, "This browser remembers it. It is not a login, and gives no right to see more."),
    Object.values(provenNames).map((name) => h("p", null, `The server knows you as ${name}.`)),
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
