// The form that describes a job, and what it means in sbatch's words.

import { Refusal } from "../api.js";
import { h } from "../dom.js";

/** The form's fields: a name in the address, a label, and an example. */
const FIELDS = [
  ["gpus", "GPUs per node", "2"],
  ["model", "GPU model", "any"],
  ["nodes", "Nodes", "1"],
  ["cpus", "CPUs per node", "8"],
  ["mem", "Memory per node", "64G"],
  ["time", "Time limit", "4h"],
];
const RARE_FIELDS = [
  ["constraint", "Features", "nvlink"],
  ["account", "Account", ""],
  ["qos", "QOS", ""],
];

const COUNTS = ["gpus", "nodes", "cpus"];

/** @param {Row<"status">[]} pools */
function modelsOf(pools) {
  return [
    ...new Set(pools.filter((pool) => pool.unit === "gpu").flatMap((pool) => pool.parts.map((part) => part.name))),
  ];
}

/** As the site spells it, since Slurm minds the case. @param {string} typed @param {string[]} models */
function spelled(typed, models) {
  if (typed.toLowerCase() === "any") return "";
  return models.includes(typed)
    ? typed
    : (models.find((model) => model.toLowerCase() === typed.toLowerCase()) ?? typed);
}

/** @param {Route} route @param {Row<"status">[]} pools @returns {Params | Refusal} */
export function shapeOf({ filters }, pools) {
  const { gpus, nodes, cpus, mem, time, constraint, account, qos } = filters;
  const wrong = FIELDS.find(([name = ""]) => COUNTS.includes(name) && !/^\d*(-\d+)?$/.test(filters[name] ?? ""));
  if (wrong) return new Refusal(400, `give "${wrong[1]}" in digits, such as ${wrong[2]}`);
  if (filters.empty) return new Refusal(400, "say what the job needs, such as 2 GPUs for 4h, or paste its script");
  const model = spelled(filters.model ?? "", modelsOf(pools));
  const count = gpus ?? (filters.model && "1");
  const perNode = count !== "0" && (model ? `${model}:${count}` : count);
  return { "gpus-per-node": perNode, nodes, "cpus-per-task": cpus, mem, time, constraint, account, qos };
}

/** @param {Route} route @param {Row<"status">[]} pools */
export function shapeForm(route, pools) {
  const field = (/** @type {string[]} */ [name = "", label, example]) => {
    const input = {
      name,
      value: route.filters[name],
      placeholder: example && (name === "model" ? example : `e.g. ${example}`),
      list: name === "model" && "models",
    };
    return h(
      "label.field",
      { key: name },
      label,
      h("input", { ...input, autocomplete: "off", autocapitalize: "none" }),
    );
  };
  const hasRare = Boolean(route.script) || RARE_FIELDS.some(([name = ""]) => route.filters[name]);
  return h(
    "form.panel.shape",
    { "data-submit": "shape" },
    h("div.fields", null, FIELDS.map(field), h("button.primary", null, "Rank the pools")),
    h(
      "datalist",
      { id: "models" },
      modelsOf(pools).map((value) => h("option", { value })),
    ),
    h(
      "details",
      { open: hasRare },
      h("summary", null, "Features, account, or a whole script"),
      h("div.fields", null, RARE_FIELDS.map(field)),
      h(
        "label.field",
        null,
        "A batch script or a Job manifest; the fields override it",
        h("textarea", { name: "script", rows: 5, spellcheck: "false", key: route.script }, route.script),
      ),
    ),
  );
}
