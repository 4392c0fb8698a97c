// A change to the site, and what it would do: to today's queue, or to the past played again.

import { Refusal, ask, askPools, clockOf, orRefusal } from "../api.js";
import { h, percent } from "../dom.js";
import { choice, filters, legend } from "../parts/controls.js";
import { banner, empty } from "../parts/states.js";
import { count, dotted, duration, listed, noun, number, part, sentence, start } from "../words.js";

/** The form's fields: the API's parameter, a label, and an example. */
const FIELDS = [
  ["add-nodes", "More nodes like one", "gpu-01:2"],
  ["remove-nodes", "Drain nodes", "gpu-[03-04]"],
  ["set", "A setting or limit", "qos/normal/MaxJobsPerUser=8"],
  ["add-runners", "More runners", "linux-gpu:4"],
];
const MOST_GROUPS = 40;
/** A simulation is slow and its past hardly moves, so it is not asked again at each poll. */
const KEPT_MS = 600_000;
/** @type {{asked: string, at: number, answer: Promise<Answer<Api.SimulateRow> | Refusal>} | undefined} */
let kept;

/** @param {Params} params */
function simulation(params) {
  const asked = JSON.stringify(params);
  if (kept?.asked !== asked || Date.now() - kept.at > KEPT_MS) {
    kept = { asked, at: Date.now(), answer: orRefusal(ask("simulate", params)) };
    const forget = () => (kept = undefined);
    kept.answer.then((answer) => answer instanceof Refusal && answer.mayPass && forget(), forget);
  }
  return kept.answer;
}

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const { since, by } = route.filters;
  const changes = Object.fromEntries(FIELDS.map(([name = ""]) => [name, route.filters[name]]));
  changes.apply = route.script;
  const isAsked = Object.values(changes).some(Boolean);
  const [status, today, past] = await Promise.all([
    askPools(),
    isAsked && !since ? orRefusal(ask("status", changes)) : null,
    since ? simulation({ ...changes, since, by, limit: 100_000 }) : null,
  ]);
  const answer = today ?? past;
  const body = [
    h("div.heading", null, h("h1", null, "What if")),
    form(route),
    h(
      "div.keeps-script",
      null,
      filters(
        choice(route, "since", "Try it on", {
          "": "The queue now",
          "24h": "The last day",
          "7d": "Week",
          "30d": "Month",
        }),
        since && choice(route, "by", "Split", { pool: "By pool", size: "Size", account: "Account", user: "User" }),
      ),
    ),
    h(
      "div.result",
      { "aria-live": "polite" },
      answer instanceof Refusal && banner("bad", "No answer for that change.", sentence(answer.message)),
    ),
    !answer && empty("Give a change.", "qlens works out what it would do, and changes nothing."),
    today && !(today instanceof Refusal) && today.sources.map((source) => differences(source, today.sources)),
    past && !(past instanceof Refusal) && simulated(past.rows),
  ];
  return { title: "What if", body, sources: (answer && !(answer instanceof Refusal) ? answer : status).sources };
}

/** @param {Route} route */
function form(route) {
  const field = (/** @type {string[]} */ [name = "", label, example]) => {
    const input = { name, value: route.filters[name], placeholder: `e.g. ${example}` };
    return h(
      "label.field",
      { key: name },
      label,
      h("input", { ...input, autocomplete: "off", autocapitalize: "none" }),
    );
  };
  return h(
    "form.panel.shape.change",
    { "data-submit": "shape" },
    h("div.fields", null, FIELDS.map(field), h("button.primary", null, "Compare")),
    h(
      "details",
      { open: Boolean(route.script) },
      h("summary", null, "Kueue objects"),
      h(
        "label.field",
        null,
        "As for kubectl apply",
        h("textarea", { name: "script", rows: 8, spellcheck: "false", key: route.script }, route.script),
      ),
    ),
  );
}

/**
 * Mean waits as bars, all on one scale.
 * @param {{name: string, facts: string, bars: [kind: string, title: string, seconds: Count][]}[]} groups
 */
function chart(groups) {
  const top = Math.max(1, ...groups.flatMap(({ bars }) => bars.map(([, , seconds]) => seconds ?? 0)));
  const bar = (/** @type {[string, string, Count]} */ [kind, title, seconds]) =>
    seconds !== null &&
    h(
      "div.compared",
      { key: title },
      h("span.bar", { "aria-hidden": "true" }, h("i", { class: kind, style: `width: ${percent(seconds / top)}` })),
      h("span", null, duration(seconds), h("span.soft", null, ` ${title}`)),
    );
  const rows = groups.map(({ name, facts, bars }) =>
    h(
      "tr",
      { key: name },
      h("td.name", null, h("b", null, name), h("small", null, facts)),
      h("td.bars", null, bars.map(bar)),
    ),
  );
  return h("table.figures", null, h("tbody", null, rows));
}

/** @param {Api.SourceState} source @param {Api.SourceState[]} sources */
function differences({ name, hypothetical }, sources) {
  if (!hypothetical) return null;
  const clock = clockOf(sources, name);
  const group = (/** @type {Api.StartDifference} */ { pool, model, jobs, before, after, ...moved }) => ({
    name: dotted(pool, model),
    facts: dotted(
      before.last &&
        after.last &&
        `The last of ${count(jobs, "job")} starts ${start(after.last, clock)}` +
          (after.last === before.last ? "" : `, not ${start(before.last, clock)}`),
      moved.sooner && `${number(moved.sooner)} sooner`,
      moved.later && `${number(moved.later)} later`,
      moved.stopped && `${number(moved.stopped)} can no longer start`,
      moved.freed && `${number(moved.freed)} could start at last`,
      moved.uncertain && `${number(moved.uncertain)} cannot be compared`,
    ),
    /** @type {[string, string, Count][]} */
    bars: [
      ["runs", "before", jobs ? before.mean_wait_s : null],
      ["range", "after", jobs ? after.mean_wait_s : null],
    ],
  });
  const capacity = hypothetical.pools
    .filter(({ before, after }) => before.online !== after.online)
    .map(
      (one) =>
        `${one.pool} has ${count(one.after.online, noun(one.unit))} in service, not ${number(one.before.online)}.`,
    );
  return h(
    "section",
    { key: name },
    banner("warn", "Hypothetical.", [`This is ${name} with ${listed(hypothetical.changes)}.`, ...capacity].join(" ")),
    h(
      "div.panel",
      null,
      h("h2", null, "Mean wait from now, if every job runs to its limit"),
      hypothetical.starts.length
        ? chart(hypothetical.starts.slice(0, MOST_GROUPS).map(group))
        : h("p.soft", null, "No queued job's planned start changes."),
    ),
  );
}

/** @param {Api.SimulateRow[]} rows */
function simulated(rows) {
  if (!rows.length) return empty("No job that could be played waited then.", "Try a longer period.");
  const group = (/** @type {Api.SimulateRow} */ row) => ({
    name: row.group ?? "All jobs",
    facts: dotted(
      count(row.jobs, "job"),
      row.replayed.utilization !== null && `${noun(row.unit)} use ${part(row.replayed.utilization)}`,
      typeof row.changed?.utilization === "number" && `changed ${part(row.changed.utilization)}`,
      row.refused && `${number(row.refused)} could not run`,
    ),
    /** @type {[string, string, Count][]} */
    bars: [
      ["queued", "real", row.real.mean_s],
      ["runs", "replayed", row.replayed.mean_s],
      ["range", "changed", row.changed?.mean_s ?? null],
    ],
  });
  const panel = (/** @type {[string, Api.SimulateRow[]]} */ [key, own]) => {
    const [first] = own;
    const largest = own.toSorted((a, b) => b.jobs - a.jobs).slice(0, MOST_GROUPS);
    return (
      first &&
      h(
        "section.panel",
        { key },
        h("h2", null, first.pool, first.variant && ` with ${first.variant}`, h("span.soft", null, ` ${first.source}`)),
        first.trusted ? h("p.verdict", null, first.verdict) : banner("warn", "Not to be trusted.", first.verdict),
        chart(own.filter((row) => largest.includes(row)).map(group)),
        own.length > MOST_GROUPS && h("p.aside", null, `${count(own.length - MOST_GROUPS, "smaller one")} left out.`),
      )
    );
  };
  return [
    banner("warn", "Hypothetical.", "The past's jobs are played again. Users would have submitted differently."),
    [...Map.groupBy(rows, (row) => JSON.stringify([row.source, row.pool, row.variant]))].map(panel),
    legend(["queued", "The real mean wait"], ["runs", "Replayed on the site as it is"], ["range", "With the change"]),
  ];
}
