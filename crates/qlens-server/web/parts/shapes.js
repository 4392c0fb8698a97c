// One pool's table of all shapes: a line for each class of hardware, and a column for each size.

import { h } from "../dom.js";
import { count, memory, noun, number } from "../words.js";
import { headings } from "./controls.js";

/** @typedef {[string, (room: Api.Headroom) => string | null]} Limit a heading, and how to read it */

/** @type {Record<Api.Unit, Limit[]>} */
const LIMITS = {
  gpu: [
    ["CPUs per GPU", ({ cpus_per_gpu }) => (cpus_per_gpu === null ? null : number(cpus_per_gpu))],
    ["Memory per GPU", ({ memory_mib_per_gpu }) => (memory_mib_per_gpu === null ? null : memory(memory_mib_per_gpu))],
  ],
  cpu: [
    ["Memory per CPU", ({ memory_mib_per_cpu }) => (memory_mib_per_cpu === null ? null : memory(memory_mib_per_cpu))],
  ],
  runner: [],
};

/** @param {Api.Availability} shape */
function cell({ exists, free }) {
  if (exists === 0) return h("td.number.none", null, "–");
  return h(
    "td.number",
    { class: free ? "room" : "full" },
    h("b", null, number(free)),
    h("span.soft", null, `/${number(exists)}`),
  );
}

/** @param {Api.Unit} unit @param {Api.Availability[]} shapes */
function table(unit, shapes) {
  const sizes = [
    ...new Set(shapes.filter((shape) => shape.exists !== 0 || shape.size === 1).map((shape) => shape.size)),
  ];
  const line = (/** @type {[string, Api.Availability[]]} */ [name, cells]) => {
    const [first] = cells;
    const limit = (/** @type {Limit} */ [, read]) =>
      h(
        "td.number.limit",
        null,
        first &&
          read(first.no_starve) && [
            read(first.no_starve_now) ?? "–",
            h("span.soft", null, `/${read(first.no_starve)}`),
          ],
      );
    const title = name.endsWith("+") ? [name.slice(0, -1), h("span.soft", null, " or better")] : name;
    return h(
      "tr",
      { key: name },
      h("th", { scope: "row" }, title),
      cells.filter((shape) => sizes.includes(shape.size)).map(cell),
      LIMITS[unit].map(limit),
      h("td.select", null, h("code", null, first?.select)),
    );
  };
  // "h100 or better" is just "h100" where nothing is better.
  const isNew = (/** @type {Api.Availability} */ shape) =>
    !shapes.some((other) => `${other.class}+` === shape.class && other.select === shape.select);
  const columns = [...sizes.map((size) => count(size, noun(unit))), ...LIMITS[unit].map(([title]) => title)];
  return h(
    "div.scrolls",
    { key: unit, tabindex: 0, role: "group", "aria-label": `Jobs by number of ${noun(unit)}s` },
    h(
      "table.shapes",
      null,
      headings(["", "Class"], ...columns.map((title) => /** @type {[string, string]} */ (["number", title])), [
        "select",
        "Ask with",
      ]),
      h("tbody", null, [...Map.groupBy(shapes.filter(isNew), (shape) => shape.class)].map(line)),
    ),
  );
}

/** @param {Api.Availability[]} shapes */
export function shapeTables(shapes) {
  const hasLimits = shapes.some((shape) => shape.unit !== "runner");
  return [
    h(
      "p.soft",
      null,
      "How many jobs of each size have ",
      h("b", null, "room now"),
      " / would fit if the pool were empty.",
    ),
    [...Map.groupBy(shapes, (shape) => shape.unit)].map(([unit, rows]) => table(unit, rows)),
    hasLimits &&
      h("p.aside", null, "CPUs and memory are the most to ask without starving the rest of a node: now / when empty."),
  ];
}
