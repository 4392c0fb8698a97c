// What the page says in place of an answer, or beside a doubtful one.

import { h } from "../dom.js";
import { link } from "../route.js";
import { token, tokenTries } from "../viewer.js";
import { sentence } from "../words.js";

/** Each tone has a shape of its own, so that none rests on colour. */
export const MARKS = { bad: "✕", warn: "▲", good: "✓", note: "i", plain: "●" };

/** @param {keyof typeof MARKS} tone */
export function mark(tone) {
  return h("span.mark", { class: tone, "aria-hidden": "true" }, MARKS[tone]);
}

/** @param {keyof typeof MARKS} tone @param {string} title @param {Child} text */
export function banner(tone, title, text) {
  return h("p.banner", { class: tone, key: title }, mark(tone), h("span", null, h("strong", null, title), " ", text));
}

/** @param {string} title @param {...Child} advice */
export function empty(title, ...advice) {
  return h("div.empty", null, h("p", null, h("strong", null, title)), h("p.soft", null, advice));
}

/** @param {Route} route */
export function clearFilters(route) {
  return h("a", { href: link([route.page, ...route.path]) }, "Clear the filters");
}

export function askWho() {
  return empty(
    "Whose jobs are yours?",
    "The server does not know you. ",
    h("button.link", { "data-action": "names" }, "Say who you are"),
    ", and it shows them.",
  );
}

/** @param {string} reason */
function tokenForm(reason) {
  const again = tokenTries() > 1 ? ` That was try ${tokenTries()}.` : "";
  return h(
    "form.token",
    { "data-submit": "token", key: tokenTries() },
    token() && h("p", { role: "alert" }, h("strong", null, `That token was refused.${again}`)),
    h("p", null, `${sentence(reason)} This browser will remember a token that you give it.`),
    h(
      "label.field",
      null,
      "Token",
      h("input", { name: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" }),
    ),
    h("button.primary", null, "Open"),
  );
}

/** @param {import("../api.js").Refusal} refusal @param {Route} route @returns {View} */
export function refused(refusal, route) {
  const page = (/** @type {string} */ title, /** @type {Child} */ body) => ({
    title,
    sources: [],
    body: h("div.refusal", null, h("h1", null, title), body),
  });
  const reason = h("p", null, sentence(refusal.message));
  const advised = (/** @type {Child[]} */ ...advice) => [reason, h("p.soft", null, advice)];
  if (refusal.status === 401) return page("This server needs to know you", tokenForm(refusal.message));
  if (refusal.status === 0)
    return page("No connection", advised("Check your network or tunnel. The page keeps trying."));
  if (refusal.mayPass)
    return page("No answer yet", advised("The page keeps trying. If this lasts, the operator can run qlens doctor."));
  if (route.page === "job")
    return page("No job to show", advised(h("a", { href: link(["queue"]) }, "Search the queue"), " for it."));
  const way = Object.keys(route.filters).length
    ? clearFilters(route)
    : h("a", { href: link(["overview"]) }, "Go to the overview");
  return page("Nothing to show", advised(way, "."));
}
