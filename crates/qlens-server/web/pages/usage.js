// What was used in a period, and why the GPUs that are idle now are idle.

import { Refusal, ask, askPools, orRefusal } from "../api.js";
import { h, percent } from "../dom.js";
import { choice, filters, groupHeading, headings, legend, pager, poolMenu } from "../parts/controls.js";
import { empty } from "../parts/states.js";
import { count, dotted, duration, listed, noun, number, part, sentence } from "../words.js";

const PAGE = 200;

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const { source, pool, since, by = "account", offset } = route.filters;
  const [status, usage] = await Promise.all([
    askPools(),
    orRefusal(ask("usage", { source, pool, since, by, offset, limit: PAGE })),
  ]);
  const shown = status.rows.filter((row) => row.source === (source || row.source) && row.pool === (pool || row.pool));
  const body = [
    h("div.heading", null, h("h1", null, "Usage")),
    filters(
      poolMenu(status.rows, route.filters, { offersAll: true }),
      choice(route, "since", "Period", { "24h": "24 hours", "7d": "7 days", "30d": "30 days" }, "7d"),
      choice(route, "by", "Split", { account: "By account", user: "User", pool: "Pool" }),
    ),
    usage instanceof Refusal
      ? empty("Usage is not known.", sentence(usage.message))
      : usage.page.total === 0
        ? empty("No job is known to have run then.", "The history grows while the server runs.")
        : table(usage, by),
    idle(shown),
  ];
  return { title: "Usage", body, sources: (usage instanceof Refusal ? status : usage).sources };
}

/** @param {Api.UsageRow} usage */
function row(usage) {
  const { share, entitled, change } = usage;
  const hours = { gpu: usage.gpu_hours, cpu: usage.cpu_hours, runner: usage.runner_hours }[usage.unit];
  const bar = h(
    "span.bar",
    { "aria-hidden": "true" },
    h("i.runs", { style: `width: ${percent(share ?? 0)}` }),
    entitled !== null && h("i.median", { style: `left: ${percent(entitled)}` }),
  );
  const facts = dotted(
    count(usage.jobs, "job"),
    usage.failed && `${number(usage.failed)} failed`,
    usage.p90_s !== null && `9 in 10 waited ${duration(usage.p90_s)} or less`,
  );
  return h(
    "tr",
    { key: usage.group },
    h("td.name", null, h("b", null, usage.group), h("small", null, facts)),
    h("td.number", null, `${number(hours)} ${noun(usage.unit)}-hours`),
    h("td.number", null, change !== null && `${change < 0 ? "−" : "+"}${part(Math.abs(change))}`),
    h("td.number", null, part(share), entitled !== null && h("span.soft", null, `, due ${part(entitled)}`)),
    h("td.gauge", null, bar),
  );
}

/** @param {Answer<Api.UsageRow>} answer @param {string} by */
function table({ rows, page }, by) {
  const bySource = [...Map.groupBy(rows, (usage) => usage.source)];
  return h(
    "div.panel",
    null,
    h(
      "table.figures.usage",
      null,
      headings(
        ["name", sentence(by).slice(0, -1)],
        ["number", "Used"],
        ["number", "Change"],
        ["number", "Share"],
        ["gauge", h("span.unseen", null, "Chart")],
      ),
      bySource.map(([key, own]) => h("tbody", { key }, bySource.length > 1 && groupHeading(5, key), own.map(row))),
    ),
    legend(["runs", "Share of all that was used"], ["median", "Entitled to"]),
    h("p.aside", null, "Only the part of a job within the period counts. The change is from the period before."),
    pager(page, PAGE, "rows"),
  );
}

/** @param {Row<"status">[]} pools */
function idle(pools) {
  const panel = (/** @type {Row<"status">} */ pool) => {
    const causes = pool.idle ?? [];
    const all = causes.reduce((sum, { gpus }) => sum + gpus, 0);
    const cause = (/** @type {Api.IdleGpus} */ { cause, model, gpus, text }) =>
      h(
        "tr",
        { key: `${cause} ${model}` },
        h("td.name", null, h("b", null, `${number(gpus)} ${model}`), h("small", null, text)),
        h(
          "td.gauge",
          null,
          h("span.bar", { "aria-hidden": "true" }, h("i.runs", { style: `width: ${percent(gpus / all)}` })),
        ),
      );
    const wanted = pool.parts.filter((part) => part.wanted).map((part) => `${number(part.wanted)} ${part.name}`);
    return h(
      "div.panel",
      { key: `${pool.source} ${pool.pool}` },
      h("h3", null, `${pool.pool}: ${count(all, "idle GPU")}`, h("span.soft", null, ` ${pool.source}`)),
      h("table.figures", null, h("tbody", null, causes.map(cause))),
      Boolean(pool.wanted) &&
        h(
          "p.aside",
          null,
          `Waiting jobs want ${count(pool.wanted ?? null, "GPU")}${wanted.length ? `, among them ${listed(wanted)}` : ""}.`,
        ),
    );
  };
  const panels = pools.filter((pool) => pool.idle?.length).map(panel);
  return h(
    "section.idle",
    null,
    h("div.heading", null, h("h2", null, "Idle GPUs now")),
    panels.length ? h("div.columns", null, panels) : h("p.soft", null, "No GPU is known to be idle."),
  );
}
