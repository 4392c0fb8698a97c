// What could start now: for one shape, for all shapes, and node by node.

import { Refusal, ask, askPools, clockOf, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { adviceItem } from "../parts/advice.js";
import { command, filters, headings, poolMenu } from "../parts/controls.js";
import { nodeMap } from "../parts/nodes.js";
import { shapeForm, shapeOf } from "../parts/shape-form.js";
import { shapeTables } from "../parts/shapes.js";
import { axis, startLegend, startText, startTrack } from "../parts/starts.js";
import { banner, empty } from "../parts/states.js";
import { changed } from "../route.js";
import { count, dotted, listed, number, sentence } from "../words.js";

const MOST_NODES = 100_000;
/** Stands for the viewer's script, whose name the page cannot know. */
const SCRIPT = "job.sbatch";
const MOST_RANKED = 12;

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const status = await askPools();
  const shape = shapeOf(route, status.rows);
  const isAsked = Boolean(route.script) || Object.values(shape).some(Boolean);
  const fits =
    shape instanceof Refusal ? shape : isAsked && (await orRefusal(ask("fit", shape, route.script || undefined)));
  const ranked = fits && !(fits instanceof Refusal) ? fits : null;
  const { source, pool } = chosenPool(route, status.rows, ranked?.rows[0]) ?? {};
  const detail = pool && source ? await poolDetail(route, status.rows, { source, pool }, ranked) : null;
  const body = [
    h("div.heading", null, h("h1", null, "What fits")),
    shapeForm(route, status.rows),
    h(
      "div.result",
      { "aria-live": "polite" },
      fits instanceof Refusal && banner("bad", "No answer for that shape.", sentence(fits.message)),
    ),
    ranked && ranking(ranked),
    detail,
  ];
  return { title: "What fits", body, sources: (ranked ?? status).sources };
}

/** The one in the address, else the best for the shape, else the one with most GPUs. @param {Route} route @param {Row<"status">[]} pools @param {Api.FitRow | undefined} best */
function chosenPool({ filters: { source, pool } }, pools, best) {
  const gpus = (/** @type {Row<"status">} */ row) => (row.unit === "gpu" ? (row.total ?? 0) : 0);
  const named = pools.find((row) => row.pool === pool && row.source === (source ?? row.source));
  return named ?? (best?.exists ? best : pools.toSorted((a, b) => gpus(b) - gpus(a))[0]);
}

/** @param {Api.FitRow} fit */
function shortfall({ short, start_condition: condition, now, preempts, cut_short }) {
  if (condition?.code === "never") return condition.text;
  return [
    preempts?.length > 0 &&
      short?.code !== "preempts" &&
      `It starts ${now ? "now " : ""}by preempting ${listed(preempts)}.`,
    short?.text,
    condition?.code === "after" && sentence(`it would start ${condition.text}`),
    cut_short?.text,
  ]
    .filter(Boolean)
    .join(" ");
}

/** With no script, sbatch would wait for one to be typed. @param {string} line */
function whole(line) {
  if (line.includes(" SCRIPT | sbatch ")) return line.replace(" SCRIPT | ", ` ${SCRIPT} | `);
  return line.startsWith("sbatch ") ? `${line} ${SCRIPT}` : line;
}

/** @param {Answer<Api.FitRow>} answer */
function ranking({ rows, sources }) {
  const isOpen = (/** @type {Api.FitRow} */ fit) =>
    fit.start_condition?.code !== "never" && fit.exists !== 0 && (fit.exists ?? fit.free ?? fit.planned_start) !== null;
  const shown = rows.filter(isOpen).slice(0, MOST_RANKED);
  const poolLink = (/** @type {Api.FitRow} */ { source, pool }) => h("a", { href: changed({ source, pool }) }, pool);
  const row = (/** @type {Api.FitRow} */ fit) => {
    const clock = clockOf(sources, fit.source);
    const line = fit.command ? whole(fit.command) : fit.submit;
    const place = dotted(
      fit.gpu_models.length > 0 && `on ${fit.gpu_models.join(" or ")}`,
      typeof fit.position === "number" && `place ${number(fit.position)}`,
      typeof fit.priority === "number" && `priority ${number(fit.priority)}`,
    );
    return h(
      "tr",
      { key: `${fit.source} ${fit.pool}` },
      h("td.pool", null, poolLink(fit), sources.length > 1 && h("small", null, fit.source)),
      h("td.start", null, startText(fit, clock)),
      h("td.scale", null, startTrack(fit, clock)),
      h(
        "td.copies",
        null,
        h("b", null, `${number(fit.now)} would start`),
        h("small", null, `room for ${number(fit.free)} · ${number(fit.exists)} if empty`),
        place && h("small", null, place),
      ),
      h("td.how", null, shortfall(fit) && h("small", null, shortfall(fit)), line && command(line)),
    );
  };
  // Pools that fall short in the same way share a line.
  const rest = rows.filter((fit) => !shown.includes(fit));
  const others = [...Map.groupBy(rest, (fit) => shortfall(fit) || "It ranks lower.")].map(([why, fits]) =>
    h("li", null, h("strong", null, fits.map((fit) => fit.pool).join(", ")), h("p", null, why)),
  );
  const advised = !rows.some((fit) => fit.now) && rows.find((fit) => fit.advice.length > 0);
  const leftOut = [...new Set(rows.flatMap((fit) => fit.left_out ?? []))];
  const assumed = sources
    .filter((source) => shown.some((fit) => fit.source === source.name))
    .flatMap(({ notes, note_kinds }) => notes.filter((_, at) => note_kinds[at] === "assumed"));
  const table = [
    h(
      "table.rows.ranking",
      null,
      headings(
        ["pool", "Pool"],
        ["start", "Start"],
        ["scale", axis("now")],
        ["copies", "Copies"],
        ["how", "To submit"],
      ),
      h("tbody", null, shown.map(row)),
    ),
    startLegend(shown),
    shown.some((fit) => fit.command) && h("p.aside", null, `Put your script's name for ${SCRIPT}.`),
  ];
  return h(
    "section.ranked",
    null,
    h("div.heading", null, h("h2", null, "Soonest first")),
    leftOut.length > 0 && banner("warn", "Left out.", `These answers leave out ${listed(leftOut)}.`),
    [...new Set(assumed)].map((note) => h("p.soft", null, sentence(note))),
    shown.length
      ? table
      : empty("No pool is known to take this shape.", "Ask for less, or for another model. The reasons are below."),
    advised &&
      h(
        "section.panel",
        null,
        h("h3", null, `What starts sooner in ${advised.pool}`),
        h(
          "ul.items",
          null,
          advised.advice.map((one) =>
            adviceItem({ ...one, command: whole(one.command) }, clockOf(sources, advised.source)),
          ),
        ),
      ),
    rest.length > 0 &&
      h(
        "details",
        { open: shown.length === 0 },
        h("summary", null, `Why not the ${count(rest.length, "other pool")}`),
        h("ul.items", null, others),
      ),
  );
}

/** @param {Route} route @param {Row<"status">[]} pools @param {{source: string, pool: string}} chosen @param {Answer<Api.FitRow> | null} ranked */
async function poolDetail(route, pools, chosen, ranked) {
  const [shapes, nodes] = await Promise.all([
    orRefusal(ask("shapes", chosen)),
    orRefusal(ask("nodes", { ...chosen, limit: MOST_NODES })),
  ]);
  const copies = ranked?.rows.find((fit) => fit.source === chosen.source && fit.pool === chosen.pool)?.nodes ?? {};
  const lack = (/** @type {string} */ title, /** @type {Refusal | Answer<unknown>} */ answer) =>
    h(
      "p.soft",
      null,
      `${title} ${answer instanceof Refusal ? sentence(answer.message) : ""} Choose another pool above.`,
    );
  return h(
    "section.pool-detail",
    null,
    h(
      "div.heading",
      null,
      h("h2", null, `Room in ${chosen.pool}`),
      filters(poolMenu(pools, chosen, { offersAll: false })),
    ),
    h(
      "div.panel",
      { key: "shapes" },
      h("h3", null, "All shapes"),
      shapes instanceof Refusal || !shapes.rows.length
        ? lack("No shape is known here.", shapes)
        : shapeTables(shapes.rows),
    ),
    h(
      "div.panel",
      { key: "nodes" },
      h("h3", null, "Nodes"),
      nodes instanceof Refusal || !nodes.page.total
        ? lack("No node is known here.", nodes)
        : nodeMap(route, nodes.rows, copies),
    ),
  );
}
