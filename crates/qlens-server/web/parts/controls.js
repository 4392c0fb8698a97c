// Filters, which write themselves into the address, and other small controls.

import { h } from "../dom.js";
import { changed } from "../route.js";
import { names } from "../viewer.js";
import { number } from "../words.js";

/** @param {...Child} controls */
export function filters(...controls) {
  return h("form.filters", null, controls);
}

/** What a control in `filters` now asks for. @param {HTMLInputElement | HTMLSelectElement} control @returns {Params} */
export function chosenFilters(control) {
  // A pool's name is unique only within its source, so its menu sets two filters.
  if (control instanceof HTMLSelectElement) return { ...control.selectedOptions[0]?.dataset };
  // The address names the user, so that a colleague who opens it sees the same jobs.
  if (control.name === "mine") return { user: control.checked && ownNames(), mine: control.checked && !ownNames() };
  return { [control.name]: control.type === "checkbox" ? control.checked : control.value };
}

/** @param {Route} route @param {string} hint */
export function search(route, hint) {
  const value = route.filters.search;
  return h("input.search", {
    type: "search",
    name: "search",
    value,
    placeholder: hint,
    "aria-label": hint,
    autocomplete: "off",
  });
}

function ownNames() {
  return [...new Set(Object.values(names()))].join(",");
}

/** Whose rows the address asks for. @param {Route} route */
export function owner({ filters: { user, mine } }) {
  return user && user !== ownNames() ? { user, mine: false } : { user: null, mine: Boolean(user || mine) };
}

/** @param {Route} route @param {string} things */
export function mine(route, things) {
  const { user, mine } = owner(route);
  return h(
    "label.toggle",
    null,
    h("input", { type: "checkbox", name: "mine", checked: Boolean(user || mine) }),
    user ? `Only the ${things} of ${user.replaceAll(",", ", ")}` : `My ${things}`,
  );
}

/**
 * The usual choice stays out of the address.
 * @param {Route} route @param {string} name @param {string} label @param {Record<string, string>} choices
 */
export function choice(route, name, label, choices, usual = Object.keys(choices)[0]) {
  const option = (/** @type {[string, string]} */ [value, text]) => {
    const isChosen = value === (route.filters[name] ?? usual);
    return h("a", { href: changed({ [name]: value !== usual && value }), "aria-current": isChosen && "true" }, text);
  };
  return h("div.choice", { key: name, role: "group", "aria-label": label }, Object.entries(choices).map(option));
}

/**
 * @param {Row<"status">[]} pools @param {{source?: string, pool?: string}} chosen
 * @param {{offersAll: boolean}} options
 */
export function poolMenu(pools, chosen, { offersAll }) {
  const option = (/** @type {string} */ source, /** @type {string} */ pool, /** @type {string} */ text) => {
    const selected = pool === (chosen.pool ?? "") && source === (chosen.source ?? (pool && source));
    return h("option", { value: `${source} ${pool}`, "data-source": source, "data-pool": pool, selected }, text);
  };
  const bySource = [...Map.groupBy(pools, (row) => row.source)];
  const groups = bySource.map(([source, rows]) =>
    h(
      "optgroup",
      { label: source },
      offersAll && bySource.length > 1 && option(source, "", `All of ${source}`),
      rows.map(({ pool }) => option(source, pool, pool)),
    ),
  );
  return h("select", { "aria-label": "Pool" }, offersAll && option("", "", "All pools"), groups);
}

/** @param {Api.Paging} page @param {number} size @param {string} plural */
export function pager({ offset, total, next_offset }, size, plural) {
  if (offset === 0 && next_offset === null) return null;
  const step = (/** @type {string} */ text, /** @type {Count} */ to) =>
    to === null
      ? h("span.button.off", { key: text }, text)
      : h("a.button", { key: text, href: changed({ offset: to }) }, text);
  const range = offset < total ? `${number(offset + 1)}–${number(next_offset ?? total)}` : "None";
  const previous = offset > 0 ? Math.max(Math.min(offset, total) - size, 0) : null;
  return h(
    "nav.pager",
    { "aria-label": `More ${plural}` },
    step("← Earlier", previous),
    h("span.soft", null, `${range} of ${number(total)} ${plural}`),
    step("Later →", next_offset),
  );
}

/** A browser lends its clipboard only over HTTPS or on localhost. @param {string} label @param {string} text */
export function copyButton(label, text) {
  return isSecureContext && h("button", { type: "button", "data-action": "copy", "data-text": text }, label);
}

/** @param {string} text */
export function command(text) {
  return h("div.command", null, h("code", null, text), copyButton("Copy", text));
}

/** @param {...([string, string] | false)} entries a key's class, and its meaning */
export function legend(...entries) {
  const entry = (/** @type {[string, string] | false} */ one) =>
    one && h("li", null, h("i.key", { class: one[0] }), one[1]);
  return h("ul.legend", null, entries.map(entry));
}

/** @param {...([string, Child] | false)} columns a class, and a heading */
export function headings(...columns) {
  return h(
    "thead",
    null,
    h(
      "tr",
      null,
      columns.map((column) => column && h("th", { class: column[0], scope: "col" }, column[1])),
    ),
  );
}

/** A heading row for the rows of one pool or source. @param {number} columns @param {...Child} title */
export function groupHeading(columns, ...title) {
  return h("tr.group", null, h("th", { colspan: columns, scope: "rowgroup" }, title));
}
