// A pool's nodes, each with a square for each of its GPUs.

import { h, percent } from "../dom.js";
import { count, dotted, number, spaced } from "../words.js";
import { choice, filters, legend, pager, search } from "./controls.js";

/** More GPUs than this are drawn as a bar. */
const MOST_SQUARES = 16;
const NODES_ON_PAGE = 240;
/** A tile holds about so many characters. Nodes differ at the ends of their names, so the start gives way. */
const LONGEST_NAME = 13;
/** A runner shows no hardware, so it is one square. @type {Record<string, string>} */
const RUNNER_SQUARES = { busy: "busy", idle: "free", offline: "unusable" };

/** Busy, free and unusable, in that order. @param {number} total @param {Count | undefined} busy @param {Count | undefined} free */
function split(total, busy, free) {
  return Object.entries({
    busy: busy ?? 0,
    free: free ?? 0,
    [free === null ? "unseen" : "unusable"]: Math.max(total - (busy ?? 0) - (free ?? 0), 0),
  });
}

/** @param {[string, number][]} parts @param {number} total */
export function meter(parts, total) {
  return h(
    "div.meter",
    { "aria-hidden": "true" },
    parts.map(([kind, size]) => size > 0 && h(`i.${kind}`, { style: `width: ${percent(size / total)}` })),
  );
}

/** What a node is there for: its GPUs, else its MIG slices, else its CPUs. @param {Row<"nodes">} node */
function capacityOf(node) {
  const kinds = [
    { noun: "GPU", total: node.gpus, busy: node.gpus_used, free: node.gpus_usable },
    { noun: "slice", total: node.mig_slices, busy: node.mig_slices_used, free: node.mig_slices_usable },
    { noun: "CPU", total: node.cpus, busy: node.cpus_used, free: node.cpus_usable },
  ];
  return kinds.find(({ total }) => total);
}

/** @param {Row<"nodes">} node */
function picture(node) {
  const { noun, total, busy, free } = capacityOf(node) ?? {};
  if (!total || !noun)
    return h("div.squares", { "aria-hidden": "true" }, h("i", { class: RUNNER_SQUARES[node.state] ?? "unseen" }));
  const parts = split(total, busy, free);
  const squares = () => parts.map(([kind, size]) => Array.from({ length: size }, () => h(`i.${kind}`)));
  return [
    total > MOST_SQUARES || noun === "CPU"
      ? meter(parts, total)
      : h("div.squares", { "aria-hidden": "true" }, squares()),
    h("small", null, `${number(free)} of ${count(total, noun)} free`),
  ];
}

/** What keeps a working node's idle GPUs from any job. @param {Row<"nodes">} node */
function stranding(node) {
  if (!node.gpus || node.gpus_usable === null || node.gpus <= (node.gpus_used ?? 0) + node.gpus_usable) return false;
  if (node.cpus && node.cpus_used === node.cpus) return "stranded: no CPU left";
  return Boolean(node.memory_mib) && node.memory_used_mib === node.memory_mib && "stranded: no memory left";
}

/** @param {Row<"nodes">} node */
function condition(node) {
  return dotted(stranding(node) || spaced(node.state), node.state_reason ?? node.gpu_models?.join(", "), node.job_name);
}

/** @type {Record<string, (node: Row<"nodes">) => boolean>} */
const KINDS = {
  free: (node) => Boolean(capacityOf(node)?.free) || node.state === "idle",
  unusable: (node) => {
    const { total, busy, free } = capacityOf(node) ?? {};
    return typeof free === "number" ? (total ?? 0) > (busy ?? 0) + free : node.state === "offline";
  },
};

/** Those that take the asked shape come first. @param {Route} route @param {Row<"nodes">[]} all @param {Record<string, number>} copies of that shape, by node */
export function nodeMap(route, all, copies) {
  const takesShape = (/** @type {Row<"nodes">} */ node) => Object.hasOwn(copies, node.name);
  const tile = (/** @type {Row<"nodes">} */ node) => {
    const fits = takesShape(node) && h("span.fits", null, `fits ${number(copies[node.name])}`);
    const name = node.name.length > LONGEST_NAME ? `…${node.name.slice(1 - LONGEST_NAME)}` : node.name;
    return h(
      "li.node",
      { key: node.name, class: fits && "fitting", title: dotted(node.name, condition(node)) },
      h("div.title", null, h("span.id", null, name), fits),
      picture(node),
      h("small", null, condition(node)),
    );
  };
  const words = (route.filters.search ?? "").toLowerCase().split(/\s+/);
  const isWanted = (/** @type {Row<"nodes">} */ node) =>
    words.every((word) => `${node.name} ${condition(node)}`.toLowerCase().includes(word)) &&
    (KINDS[route.filters.show ?? ""]?.(node) ?? true);
  const nodes = all.filter(isWanted).toSorted((a, b) => Number(takesShape(b)) - Number(takesShape(a)));
  const offset = Math.max(Number(route.filters.offset) || 0, 0);
  const next = offset + NODES_ON_PAGE;
  return [
    filters(
      search(route, "Search by name, model or state"),
      choice(route, "show", "Show", { all: "All", free: "With room", unusable: "With unusable room" }),
    ),
    capacityLegend(),
    nodes.length > 0 ? h("ul.nodes", null, nodes.slice(offset, next).map(tile)) : h("p.soft", null, "No node matches."),
    pager({ offset, total: nodes.length, next_offset: next < nodes.length ? next : null }, NODES_ON_PAGE, "nodes"),
  ];
}

export function capacityLegend() {
  return legend(
    ["busy", "Busy"],
    ["free", "Free to a new job"],
    ["unusable", "Unusable: down, reserved, lent or stranded"],
  );
}
