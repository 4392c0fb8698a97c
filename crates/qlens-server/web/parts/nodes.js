// A pool's nodes, each with a square for each of its GPUs.

import { h, percent } from "../dom.js";
import { count, dotted, number, spaced } from "../words.js";
import { legend } from "./controls.js";

/** More GPUs than this are drawn as a bar. */
const MOST_SQUARES = 16;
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

/** @param {Row<"nodes">[]} nodes @param {Record<string, number>} copies of the asked shape, by node */
export function nodeMap(nodes, copies) {
  const tile = (/** @type {Row<"nodes">} */ node) => {
    const fits = Object.hasOwn(copies, node.name) && h("span.fits", null, `fits ${number(copies[node.name])}`);
    return h(
      "li.node",
      { key: node.name, class: fits && "fitting", title: dotted(node.name, node.state_reason, node.job_name) },
      h("div.title", null, h("span.id", null, node.name), fits),
      picture(node),
      h("small", null, dotted(spaced(node.state), node.state_reason ?? node.gpu_models?.join(", "), node.job_name)),
    );
  };
  return [capacityLegend(), h("ul.nodes", null, nodes.map(tile))];
}

export function capacityLegend() {
  return legend(
    ["busy", "Busy"],
    ["free", "Free to a new job"],
    ["unusable", "Unusable: down, reserved, lent or stranded"],
  );
}
