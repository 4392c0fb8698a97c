// Each source's fair-share tree, beside the usage of one branch over time.

import { Refusal, ask, clockOf, orRefusal } from "../api.js";
import { h, percent } from "../dom.js";
import { choice, filters, headings, legend, mine, owner, search } from "../parts/controls.js";
import { area, calendarAxis, spanOf, whyNoChart } from "../parts/lines.js";
import { askWho, clearFilters, empty } from "../parts/states.js";
import { changed } from "../route.js";
import { isKnown } from "../viewer.js";
import { count, decimal, dotted, part, sentence, spaced, time } from "../words.js";

/** A larger tree opens only along the chosen branch. */
const SMALL_TREE = 60;
const MOST_CHARTS = 16;
/** Stands in the address for the roots, which have no parent to name. */
const ROOTS = "/";

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const whose = owner(route);
  const answer = whose.mine && !isKnown() ? null : await orRefusal(ask("shares", { ...whose, limit: 100_000 }));
  const { rows = [], sources = [] } = answer instanceof Refusal || !answer ? {} : answer;
  const trees = await Promise.all(
    [...Map.groupBy(rows, (share) => share.source)]
      .filter(([, shares]) => found(shares, route.filters.search).size > 0)
      .map(([source, shares]) => section(route, source, shares, clockOf(sources, source))),
  );
  const reason =
    answer instanceof Refusal
      ? `${sentence(answer.message)} Slurm needs accounting for them, and GitHub has none.`
      : [clearFilters(route), " to see the whole tree."];
  const body = [
    h("div.heading", null, h("h1", null, "Shares")),
    filters(
      search(route, "Find an account or user"),
      mine(route, "branches"),
      choice(route, "since", "Trends", { "24h": "24 hours", "7d": "7 days" }, "7d"),
    ),
    !answer ? askWho() : trees.length ? trees : empty("There are no shares to show.", reason),
  ];
  return { title: "Shares", body, sources };
}

/** Rows come with parents before their children. @param {Row<"shares">[]} shares @param {number} index */
function hasChildren(shares, index) {
  return (shares[index + 1]?.depth ?? 0) > (shares[index]?.depth ?? 0);
}

/** Those whose names hold the text, with all above them. @param {Row<"shares">[]} shares @param {string} [text] */
function found(shares, text = "") {
  /** @type {Row<"shares">[]} */
  const ancestors = [];
  const shown = new Set();
  for (const share of shares) {
    ancestors.splice(share.depth, Infinity, share);
    if (share.name.toLowerCase().includes(text.trim().toLowerCase())) ancestors.forEach((one) => shown.add(one));
  }
  return shown;
}

/** The level above which it has more than its due. A Kueue share counts only what is borrowed. @param {Row<"shares">} share */
function dueOf(share) {
  return share.effective_usage === undefined ? 0 : share.share;
}

/** Whether it is over or under, and since when. @param {Row<"shares">} share @param {Api.ShareTrend | undefined} trend @param {Clock} clock */
function standing(share, trend, clock) {
  const [due, used] = [dueOf(share), share.unbounded ? Infinity : (share.effective_usage ?? share.share)];
  if (due === null || used === null) return "";
  const [isOver, points] = [used > due, trend?.points ?? []];
  const turn = points.findLastIndex((point) => point.used > due !== isOver);
  const first = points.length > 1 && points[turn + 1];
  const since = first ? `, ${turn < 0 ? "at least " : ""}since ${time(first.at, clock)}` : "";
  if (share.effective_usage === undefined) return `${isOver ? "over" : "within"} its quota${since}`;
  return used === due ? "at its share" : `${isOver ? "over" : "under"} its share${since}`;
}

/** The chosen one's own chart. @param {Row<"shares">} share @param {Answer<Api.ShareTrend> | Refusal} trends @param {import("../parts/lines.js").Span} span @param {Clock} clock */
function own(share, trends, span, clock) {
  const trend = trends instanceof Refusal ? undefined : trends.rows.find((trend) => trend.name === share.name);
  const [words, rule] = [standing(share, trend, clock), dueOf(share) || null];
  const points = trend?.points.map(({ at, used }) => ({ at, value: used })) ?? [];
  const top = Math.max(rule ?? 0, ...points.map(({ value }) => value)) * 1.1;
  const chart =
    trend && points.length > 1 && area(points, { span, stepS: trend.step_s, top, label: words, kind: "busy", rule });
  return (
    words &&
    h(
      "div.standing",
      null,
      h("h3", null, `${share.name} is ${words}.`),
      rule !== null &&
        h("p.soft", null, `It has used ${part(share.effective_usage ?? null)}, against a share of ${part(rule)}.`),
      chart ? [h("ul.multiples", null, h("li", null, chart)), calendarAxis(span, clock)] : whyNoChart(trends),
    )
  );
}

/** @param {Route} route @param {string} source @param {Row<"shares">[]} shares @param {Clock} clock */
async function section(route, source, shares, clock) {
  const under =
    (route.filters.source === source && route.filters.under) ||
    (shares.find((_, index) => hasChildren(shares, index))?.name ?? ROOTS);
  const since = route.filters.since === "24h" ? "24h" : "7d";
  const named = route.filters.source === source && route.filters.name;
  const chosen = shares.find((share) =>
    named ? share.name === named && (share.parent ?? ROOTS) === under : share.name === under,
  );
  const within = (/** @type {string} */ parent) =>
    orRefusal(ask("share-trends", { source, parent: parent !== ROOTS && parent, since, limit: 100_000 }));
  const [trends, beside] = await Promise.all([within(under), chosen?.parent && !named ? within(chosen.parent) : null]);
  const children = shares.filter((share) => (share.parent ?? ROOTS) === under);
  const span = spanOf(since, clock);
  const hasUsage = shares.some((share) => typeof share.effective_usage === "number");
  const title = `${hasUsage ? "Usage" : "Shares"} ${under === ROOTS ? "of the roots" : `within ${under}`}`;
  return h(
    "section",
    { key: source },
    h("div.heading", null, h("h2", null, source)),
    h(
      "div.columns.shares",
      null,
      h("div.panel", { key: "tree" }, tree(shares, under, hasUsage, route.filters.search)),
      h(
        "div.panel",
        { key: "charts" },
        chosen?.parent && own(chosen, beside ?? trends, span, clock),
        h("h3", null, title),
        charts(trends, children, span, clock),
      ),
    ),
  );
}

/** @param {Row<"shares">[]} shares @param {string} under @param {boolean} hasUsage @param {string} [sought] */
function tree(shares, under, hasUsage, sought) {
  const shown = sought ? found(shares, sought) : null;
  const parents = new Map(
    shares.filter((_, index) => hasChildren(shares, index)).map((share) => [share.name, share.parent]),
  );
  const open = new Set();
  for (let name = /** @type {string | null | undefined} */ (under); name && !open.has(name); name = parents.get(name))
    open.add(name);
  const isOpen = (/** @type {string} */ name) => shares.length <= SMALL_TREE || open.has(name);
  const top = hasUsage ? 1 : shares.reduce((most, share) => Math.max(most, share.share ?? 0), 0);
  const row = (/** @type {Row<"shares">} */ share, /** @type {number} */ index) => {
    if (shown ? !shown.has(share) : share.depth > 0 && !isOpen(share.parent ?? "")) return null;
    const isParent = hasChildren(shares, index);
    const isChosen = isParent && share.name === under;
    const href = changed({
      source: share.source,
      under: isParent ? share.name : (share.parent ?? ROOTS),
      name: !isParent && share.name,
    });
    const used = share.unbounded ? top || 1 : ((hasUsage ? share.effective_usage : share.share) ?? 0);
    const due = hasUsage && share.share !== null && h("i.median", { style: `left: ${percent(share.share)}` });
    return h(
      "tr",
      { key: `${share.parent} ${share.kind} ${share.name} ${share.partition}`, class: isChosen && "chosen" },
      h(
        "th.branch",
        {
          scope: "row",
          style: `--depth: ${Math.min(share.depth, 8)}`,
          title: dotted(spaced(share.kind), share.dominant_resource),
        },
        h("span.twig", { "aria-hidden": "true" }, isParent && (isOpen(share.name) ? "▾" : "▸")),
        h("a", { href, class: isParent && "parent", "aria-current": isChosen && "true" }, share.name),
        share.partition && h("span.soft", null, ` in ${share.partition}`),
      ),
      h("td.weight.number", null, share.weight?.toLocaleString("en")),
      h(
        "td.gauge",
        null,
        h("span.bar", { "aria-hidden": "true" }, h("i.runs", { style: `width: ${percent(used / (top || 1))}` }), due),
      ),
      hasUsage && h("td.number", null, decimal(share.effective_usage)),
      h("td.number", null, share.unbounded ? "unbounded" : decimal(share.share)),
      hasUsage
        ? h("td.last.number", null, decimal(share.fair_share))
        : h("td.last.soft", null, share.dominant_resource),
    );
  };
  const columns = headings(
    ["", "Name"],
    ["weight number", "Weight"],
    ["gauge", h("span.unseen", null, "Chart")],
    hasUsage && ["number", "Used"],
    ["number", "Share"],
    hasUsage ? ["last number", "Fair share"] : ["last", "Dominant"],
  );
  const meaning = hasUsage
    ? "Using less than one's share raises the fair-share factor, and with it the priority."
    : "A share is what a queue borrows, divided by its weight. The lowest is served first.";
  return [
    h("table.tree", null, columns, h("tbody", null, shares.map(row))),
    hasUsage && legend(["runs", "Used"], ["median", "Share"]),
    h("p.aside", null, `${meaning} Choose a name to see its past.`),
  ];
}

/** One chart each, on one scale. @param {Answer<Api.ShareTrend> | Refusal} trends @param {Row<"shares">[]} shares @param {import("../parts/lines.js").Span} span @param {Clock} clock */
function charts(trends, shares, span, clock) {
  const most = (/** @type {Api.ShareTrend} */ trend) => Math.max(...trend.points.map((point) => point.used));
  const all = trends instanceof Refusal ? [] : trends.rows.toSorted((a, b) => most(b) - most(a));
  if (!all.some((trend) => trend.points.length > 1)) return whyNoChart(trends);
  const top = Math.max(...all.slice(0, 1).map(most), ...shares.map((share) => dueOf(share) ?? 0));
  const chart = (/** @type {Api.ShareTrend} */ trend) => {
    const points = trend.points.map(({ at, used }) => ({ at, value: used }));
    const share = shares.find((share) => share.name === trend.name);
    const label = (share && standing(share, trend, clock)) || `at most ${decimal(most(trend))}`;
    return h(
      "li",
      { key: trend.name },
      h("div.title", null, h("span", null, trend.name), h("span.soft", null, label)),
      area(points, { span, stepS: trend.step_s, top, label, kind: "busy", rule: (share && dueOf(share)) || null }),
    );
  };
  const more = all.length > MOST_CHARTS ? ` ${count(all.length - MOST_CHARTS, "smaller one")} left out.` : "";
  return [
    h("ul.multiples", null, all.slice(0, MOST_CHARTS).map(chart)),
    calendarAxis(span, clock),
    h("p.aside", null, `All on one scale, from 0 to ${decimal(top)}. A dashed line is its share.${more}`),
  ];
}
