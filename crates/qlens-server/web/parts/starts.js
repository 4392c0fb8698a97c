// Starts and waits, on one fixed time axis. It is logarithmic, so that minutes and days both show.

import { h, percent } from "../dom.js";
import { dotted, fromNow, secondsTo, sentence, start, time } from "../words.js";
import { legend } from "./controls.js";

const KNEE_S = 300;
const END_S = 14 * 86_400;
/** @type {[number, string][]} */
const TICKS = [
  [900, "15m"],
  [3600, "1h"],
  [14_400, "4h"],
  [86_400, "1d"],
  [604_800, "1w"],
];

/** @param {number} seconds */
function place(seconds) {
  return Math.min(Math.log1p(Math.max(seconds, 0) / KNEE_S) / Math.log1p(END_S / KNEE_S), 1);
}

/** @param {string} origin what the left end is called */
export function axis(origin) {
  const tick = (/** @type {[number, string]} */ [seconds, text]) =>
    h("span", { style: `left: ${percent(place(seconds))}` }, text);
  return h("div.axis", null, h("span.origin", null, origin), TICKS.map(tick));
}

/** @param {...Child} marks */
export function track(...marks) {
  const line = (/** @type {[number, string]} */ [seconds]) =>
    h("i.rule", { style: `left: ${percent(place(seconds))}` });
  return h("div.track", { "aria-hidden": "true" }, TICKS.map(line), marks);
}

/** @param {string} kind @param {number} seconds */
export function point(kind, seconds) {
  return h(`i.${kind}`, { style: `left: ${percent(place(seconds))}` });
}

/** @param {number} fromS @param {number} toS */
export function range(fromS, toS) {
  return h("i.range", { style: `left: ${percent(place(fromS))}; width: ${percent(place(toS) - place(fromS))}` });
}

/** @param {StartEstimate} estimate @param {Clock} clock */
export function startTrack({ forecast, planned_start }, clock) {
  const to = (/** @type {Api.Instant} */ instant) => secondsTo(instant, clock);
  return track(
    forecast && [range(to(forecast.p10), to(forecast.p90)), point("median", to(forecast.p50))],
    planned_start && point("planned", to(planned_start)),
  );
}

/** The scheduler's estimate, unless the job can never start. @param {Api.QueueRow} job */
export function schedulerStart(job) {
  return job.start_condition?.code === "never" ? null : job.scheduler_start;
}

/**
 * The start in a word or two, and what kind of claim that is.
 * @param {StartEstimate} estimate @param {Clock} clock @param {Api.Instant | null} theirs the scheduler's estimate
 */
export function startText({ forecast, planned_start, start_condition }, clock, theirs = null) {
  const cell = (/** @type {string} */ kind, /** @type {string} */ main, /** @type {string} */ note) => [
    h("span.when", { class: kind, title: start_condition && sentence(start_condition.text) }, main),
    h("small", null, note),
  ];
  if (planned_start && start(planned_start, clock) === "now") return cell("now", "now", "by the plan");
  if (forecast) return cell("", `≈ ${start(forecast.p50, clock)}`, `9 in 10 by ${start(forecast.p90, clock)}`);
  if (planned_start) return cell("", start(planned_start, clock), dotted("planned", fromNow(planned_start, clock)));
  if (theirs) return cell("", time(theirs, clock), "the scheduler's estimate");
  if (start_condition?.code === "never") return cell("never", "✕ never", "as submitted");
  return cell("unknown", "unknown", start_condition?.code === "after" ? start_condition.text : "");
}

/** @param {StartEstimate[]} rows */
export function startLegend(rows) {
  const hasForecast = rows.some((row) => row.forecast);
  return legend(
    hasForecast && ["range", "Forecast: 8 in 10 such jobs start within this"],
    hasForecast && ["median", "Half start by here"],
    rows.some((row) => row.planned_start) && ["planned", "Plan: if nothing else arrives and jobs run to their limits"],
  );
}
