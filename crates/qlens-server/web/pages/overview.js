// Every pool at a glance, under the viewer's own work.

import { MOST_POOLS, Refusal, ask, askPools, clockOf, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { choice, filters, groupHeading, headings } from "../parts/controls.js";
import { area, spanOf, whyNoChart } from "../parts/lines.js";
import { capacityLegend, meter } from "../parts/nodes.js";
import { askWho, empty, mark } from "../parts/states.js";
import { workTable } from "../parts/work.js";
import { changed, link } from "../route.js";
import { isKnown } from "../viewer.js";
import { count, dotted, duration, noun, number, sentence, spaced } from "../words.js";

const OWN_PIECES = 6;
/** A full pool is doing its work. Trouble is work that cannot run, or room that goes unused beside it. */
/** @type {Partial<Record<Api.Code, "bad" | "warn" | "good">>} */
const TONES = {
  down: "bad",
  no_runner: "bad",
  missing: "bad",
  idle_with_queue: "warn",
  fragmented: "warn",
  degraded: "warn",
  stranded: "warn",
  unwanted_model: "warn",
  skew: "warn",
  healthy: "good",
};

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const since = route.filters.since === "7d" ? "7d" : "24h";
  const [status, trends, own] = await Promise.all([
    askPools(),
    orRefusal(ask("trends", { since, limit: MOST_POOLS })),
    isKnown() ? orRefusal(ask("work")) : null,
  ]);
  const trendsOf = Map.groupBy(
    trends instanceof Refusal ? [] : trends.rows,
    (trend) => `${trend.source} ${trend.pool}`,
  );
  const row = (/** @type {Row<"status">} */ pool) => {
    const span = spanOf(since, clockOf(status.sources, pool.source));
    return poolRow(pool, trendsOf.get(`${pool.source} ${pool.pool}`)?.[0], span);
  };
  const group = (/** @type {[string, Row<"status">[]]} */ [source, pools]) => {
    const state = status.sources.find(({ name }) => name === source);
    const shared = pools.some((pool) => pool.overlaps.length) && "pools overlap: do not add them up";
    return h(
      "tbody",
      { key: source },
      groupHeading(6, source, h("span.soft", null, dotted(state?.kind, state?.stale && "▲ stale", shared))),
      pools.map(row),
    );
  };
  const period = since === "7d" ? "7 days" : "24 h";
  const pools = [
    h(
      "table.rows.pools",
      null,
      headings(
        ["pool", "Pool"],
        ["capacity", "Capacity"],
        ["trend", `Busy, ${period}`],
        ["line number", "Waiting"],
        ["trend", `Waiting, ${period}`],
        ["state", "Diagnosis"],
      ),
      [...Map.groupBy(status.rows, (pool) => pool.source)].map(group),
    ),
    capacityLegend(),
    ![...trendsOf.values()].some(([trend]) => trend && trend.points.length > 1) && whyNoChart(trends),
  ];
  const body = [
    h("h1.unseen", null, "Overview"),
    trouble(status.rows),
    ownWork(own, route.filters.work === "all"),
    h(
      "section.all-pools",
      null,
      h(
        "div.heading",
        null,
        h("h2", null, "Pools"),
        filters(choice(route, "since", "Trends", { "24h": "24 hours", "7d": "7 days" })),
      ),
      status.rows.length
        ? pools
        : empty("No pool has capacity or jobs.", "The notes below say what each source showed."),
    ),
  ];
  return {
    title: "Overview",
    body,
    sources: [status, trends, own].flatMap((answer) => (answer && "sources" in answer ? answer.sources : [])),
  };
}

/** @param {Row<"status">[]} pools */
function trouble(pools) {
  const card = (/** @type {Row<"status">} */ { source, pool, diagnosis }) =>
    h(
      "li",
      { key: `${source} ${pool}` },
      mark("bad"),
      h(
        "div",
        null,
        h("strong", null, `${spaced(diagnosis.code)}: `),
        h("a", { href: link(["queue"], { source, pool }) }, pool),
        h("span.soft", null, ` in ${source}`),
        h("p", null, diagnosis.text),
      ),
    );
  const troubled = pools.filter((pool) => TONES[pool.diagnosis.code] === "bad");
  return troubled.length > 0 && h("ul.trouble", { "aria-label": "Pools in trouble" }, troubled.slice(0, 6).map(card));
}

/** @param {Answer<Api.WorkRow> | Refusal | null} own @param {boolean} showsAll */
function ownWork(own, showsAll) {
  const section = (/** @type {Child} */ body, /** @type {Child} */ more = null) =>
    h("section.own-jobs", null, h("div.heading", null, h("h2", null, "Your work"), more), body);
  if (!own) return section(askWho());
  if (own instanceof Refusal) return section(empty("Your jobs cannot be shown.", sentence(own.message)));
  if (own.rows.length === 0)
    return section(
      empty("You have no jobs here.", "See ", h("a", { href: link(["fit"]) }, "what could start now"), "."),
    );
  const all = h("a", { href: changed({ work: "all" }) }, `All ${number(own.page.total)} →`);
  return section(workTable(own, showsAll ? Infinity : OWN_PIECES), !showsAll && own.rows.length > OWN_PIECES && all);
}

/** @param {Row<"status">} pool @param {Api.PoolTrend | undefined} trend @param {import("../parts/lines.js").Span} span */
function poolRow(pool, trend, span) {
  const tone = TONES[pool.diagnosis.code] ?? "plain";
  const chart = (/** @type {"busy" | "waiting"} */ kind, /** @type {number} */ floor) => {
    const points = (trend?.points ?? [])
      .map((point) => ({ at: point.at, value: point[kind] }))
      .filter((point) => point.value !== null);
    if (!trend || points.length < 2)
      return h("td.trend", { key: kind }, h("small", null, pool[kind] === null ? "unknown" : "no history yet"));
    const most = Math.max(...points.map((point) => point.value ?? 0));
    const label = `${kind}: at most ${number(most)}`;
    return h(
      "td.trend",
      { key: kind, class: kind, title: label },
      area(points, { span, stepS: trend.step_s, top: Math.max(most, floor), label, kind }),
    );
  };
  const beside = dotted(
    (pool.waiting_jobs ?? pool.waiting) !== pool.waiting && `${number(pool.waiting)} tasks`,
    pool.oldest_wait_s !== null && `up to ${duration(pool.oldest_wait_s)}`,
    pool.blocked && `+${number(pool.blocked)} blocked`,
    pool.stuck && `+${number(pool.stuck)} stuck`,
  );
  return h(
    "tr",
    { key: pool.pool, class: tone },
    h(
      "td.pool",
      null,
      h("a", { href: link(["queue"], { source: pool.source, pool: pool.pool }) }, pool.pool),
      h("small", null, size(pool)),
    ),
    h("td.capacity", null, capacity(pool)),
    chart("busy", pool.total ?? 1),
    h(
      "td.line.number",
      null,
      h(
        "span.figure",
        { class: !pool.waiting && "soft", "data-label": "waiting" },
        number(pool.waiting_jobs ?? pool.waiting),
      ),
      h("small", null, beside),
    ),
    chart("waiting", 4),
    h(
      "td.state",
      null,
      mark(tone),
      h("div", null, h("strong", null, spaced(pool.diagnosis.code)), h("small", null, pool.diagnosis.text)),
    ),
  );
}

/** @param {Row<"status">} pool */
function size({ total, unit, total_at_least: least }) {
  if (total !== null) return count(total, noun(unit));
  return least ? `at least ${count(least, noun(unit))}` : "size unknown";
}

/** @param {Row<"status">} pool */
function capacity({ busy_at_least: least, total, busy, free, unusable, borrowed, slices }) {
  // A queue that borrows can have more than its own total.
  const whole = Math.max(total ?? 0, (busy ?? 0) + (free ?? 0));
  const rest = dotted(
    least ? `at least ${number(least)} busy` : `${number(busy)} busy`,
    borrowed && `${number(borrowed)} borrowed`,
    unusable && `${number(unusable)} unusable`,
    slices?.free && `${count(slices.free, "slice")} free`,
  );
  return [
    meter(Object.entries({ busy: busy ?? 0, free: free ?? 0, unusable: unusable ?? 0 }), whole),
    h("small", null, h("b", { class: Boolean(free) && "some" }, `${number(free)} free`), ` · ${rest}`),
  ];
}
