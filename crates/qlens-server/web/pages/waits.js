// How long jobs have waited, and how well the forecast has foreseen it.

import { ask, askPools } from "../api.js";
import { h, percent } from "../dom.js";
import { choice, filters, groupHeading, headings, legend, mine, owner, pager, poolMenu } from "../parts/controls.js";
import { axis, point, range, track } from "../parts/starts.js";
import { askWho, empty } from "../parts/states.js";
import { changed } from "../route.js";
import { isKnown } from "../viewer.js";
import { count, dotted, duration, number } from "../words.js";

const PAGE = 200;

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const { source, pool, since, by, size, offset } = route.filters;
  const [whose, timezone] = [owner(route), Intl.DateTimeFormat().resolvedOptions().timeZone];
  const [status, waits] = await Promise.all([
    askPools(),
    whose.mine && !isKnown()
      ? null
      : ask("waits", { source, pool, since, by, size, timezone, ...whose, offset, limit: PAGE }),
  ]);
  const longer = h(
    "a",
    { href: changed({ since: "all", mine: null, user: null, size: null }) },
    "Look at everyone's, over all time",
  );
  const body = [
    h("div.heading", null, h("h1", null, "Waits")),
    filters(
      poolMenu(status.rows, route.filters, { offersAll: true }),
      mine(route, "jobs"),
      choice(route, "since", "Period", { "24h": "24 hours", "7d": "7 days", "30d": "30 days", all: "All" }, "7d"),
      choice(route, "by", "Split", { pool: "By pool", size: "Size", day: "Day", hour: "Hour", user: "User" }),
      h("input", {
        type: "number",
        name: "size",
        min: 0,
        value: size,
        placeholder: "Exact GPUs",
        "aria-label": "Exact GPUs",
      }),
    ),
    !waits
      ? askWho()
      : waits.page.total === 0
        ? empty("No job is known to have waited then.", longer, ". The history grows while the server runs.")
        : [table(waits), trackRecords(waits.rows)],
  ];
  return { title: "Waits", body, sources: (waits ?? status).sources };
}

/** A jammed queue must not look fast because its slow jobs have not started yet. @param {Count} started @param {Count} withWaiting */
function atLeast(started, withWaiting) {
  const isBound = withWaiting !== null && (started === null || withWaiting > started);
  return { seconds: isBound ? withWaiting : started, text: isBound ? `≥${duration(withWaiting)}` : duration(started) };
}

/** @param {Api.WaitsRow["histogram"]} bins */
function histogram(bins) {
  const most = Math.max(...bins.map((bin) => bin.jobs));
  const title = (/** @type {Api.WaitsRow["histogram"][0]} */ { under_s, jobs }) =>
    `${under_s === null ? "longer" : `under ${duration(under_s)}`}: ${count(jobs, "job")}`;
  const column = (/** @type {Api.WaitsRow["histogram"][0]} */ bin) =>
    h("span", { title: title(bin) }, bin.jobs > 0 && h("i", { style: `height: ${percent(bin.jobs / most)}` }));
  return h("div.histogram", { role: "img", "aria-label": bins.map(title).join(", ") }, bins.map(column));
}

/** @param {Api.WaitsRow} waits */
function row(waits) {
  const [p50, p90, longest] = [
    atLeast(waits.p50_s, waits.p50_with_waiting_s),
    atLeast(waits.p90_s, waits.p90_with_waiting_s),
    atLeast(waits.max_s, waits.oldest_waiting_s),
  ];
  const title =
    waits.group ?? h("a", { href: changed({ source: waits.source, pool: waits.pool, by: "day" }) }, waits.pool);
  const marks = p50.seconds !== null && [
    range(0, p90.seconds ?? 0),
    point("median", p50.seconds),
    point("longest", longest.seconds ?? 0),
  ];
  return h(
    "tr",
    { key: `${waits.pool} ${waits.group}` },
    h(
      "td.pool",
      null,
      title,
      h(
        "small",
        null,
        dotted(
          `${number(waits.jobs)} started`,
          waits.waiting && `${number(waits.waiting)} waiting`,
          waits.abandoned && `${number(waits.abandoned)} gave up`,
        ),
      ),
    ),
    h("td.half.number", { "data-label": "half within" }, h("b", null, p50.text)),
    h("td.most.number", { "data-label": "9 in 10" }, p90.text),
    h("td.worst.number", { "data-label": "longest" }, longest.text),
    h("td.scale", null, track(marks)),
    h("td.spread", null, histogram(waits.histogram)),
  );
}

/** @param {Answer<Api.WaitsRow>} answer */
function table({ rows, page }) {
  const groups = [
    ...Map.groupBy(rows, (waits) => (waits.group === null ? waits.source : `${waits.source} ${waits.pool}`)),
  ];
  const title = (/** @type {Api.WaitsRow | undefined} */ first) =>
    first?.group ? [first.pool, h("span.soft", null, first.source)] : first?.source;
  const bins = h(
    "div.bins",
    null,
    rows[0]?.histogram.map(({ under_s }) => h("span", null, under_s === null ? "more" : `<${duration(under_s)}`)),
  );
  return [
    h(
      "table.rows.waits",
      null,
      headings(
        ["pool", "Jobs"],
        ["half number", "Half within"],
        ["most number", "9 in 10"],
        ["worst number", "Longest"],
        ["scale", axis("0")],
        ["spread", bins],
      ),
      groups.map(([key, members]) => h("tbody", { key }, groupHeading(6, title(members[0])), members.map(row))),
    ),
    legend(["range", "9 in 10 started within this"], ["median", "Half started by here"], ["longest", "The longest"]),
    h(
      "p.aside",
      null,
      "≥ counts the jobs that still wait, at their wait so far. The columns count those that started.",
    ),
    pager(page, PAGE, "rows"),
  ];
}

/** @param {Api.WaitsRow[]} rows */
function trackRecords(rows) {
  const card = (/** @type {[string, Api.WaitsRow[]]} */ [source, [first]]) => {
    const record = first?.track_record;
    if (!record)
      return h(
        "div.fact",
        { key: source },
        h("dt", null, source),
        h("dd", null, "No forecast yet. The server trains one once its history has enough started jobs."),
      );
    const gauge = record.within_p90 !== null && [
      h("dd.figure", null, `${number(record.within_p90 * 100)}%`),
      h(
        "dd",
        null,
        h(
          "span.bar",
          { "aria-hidden": "true" },
          h("i.runs", { style: `width: ${percent(record.within_p90)}` }),
          h("i.median", { style: "left: 90%" }),
        ),
      ),
      h("dd", null, "started by their “9 in 10” time. The aim, marked, is 90%."),
    ];
    return h(
      "div.fact",
      { key: source },
      h("dt", null, source),
      gauge,
      h(
        "dd",
        null,
        "Median error ",
        h("b", null, duration(record.median_error_s)),
        `, over ${count(record.samples, "forecast")}.`,
      ),
    );
  };
  return h(
    "section.records",
    null,
    h("div.heading", null, h("h2", null, "The forecast's track record")),
    h("dl.facts", null, [...Map.groupBy(rows, (waits) => waits.source)].map(card)),
    h(
      "p.aside",
      null,
      "Each past job was forecast on arrival from what was known then. The figures are of all of a source's pools, whatever the filters.",
    ),
  );
}
