// Values over time, and the calendar axis that goes under them.

import { Refusal, noteOf } from "../api.js";
import { h, percent } from "../dom.js";
import { day, sentence, time } from "../words.js";

const MINUTE_MS = 60_000;
const STEPS_MS = [1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080, 43_200].map((minutes) => minutes * MINUTE_MS);
const MOST_TICKS = 4;

/** @typedef {{from: number, to: number}} Span in milliseconds */

/** @param {"24h" | "7d"} since @param {Clock} clock @returns {Span} */
export function spanOf(since, { now }) {
  return { from: now - (since === "7d" ? 7 : 1) * 1440 * MINUTE_MS, to: now };
}

/** @param {Span} span @param {number} at */
export function along({ from, to }, at) {
  return (at - from) / (to - from);
}

/**
 * An area chart. It breaks where nothing was seen, rather than joining across the gap.
 * @param {{at: Api.Instant, value: Count}[]} points
 * @param {{span: Span, stepS: number, top: number, label: string, kind: string, rule?: Count}} options `rule` is a level to draw across
 */
export function area(points, { span, stepS, top, label, kind, rule = null }) {
  const height = (/** @type {number} */ value) => 98 - (value / (top || 1)) * 94;
  /** @type {[number, number][][]} */
  const runs = [];
  let last = -Infinity;
  for (const { at, value } of points) {
    if (value === null) continue;
    const [begins, y] = [Date.parse(at), height(value)];
    // One missed sample is a slow poll, not an outage.
    if (begins - last > 2 * stepS * 1000) runs.push([]);
    runs.at(-1)?.push([Math.max(along(span, begins), 0) * 100, y]);
    last = begins;
  }
  const line = (/** @type {[number, number][]} */ run) =>
    `M${run.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}h0.2`;
  const fill = (/** @type {[number, number][]} */ run) => `${line(run)}V100H${run[0]?.[0].toFixed(2)}Z`;
  return h(
    "svg.area",
    { class: kind, viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("path.fill", { d: runs.map(fill).join("") }),
    h("path.line", { d: runs.map(line).join("") }),
    rule !== null && h("path.line.level", { d: `M0 ${height(rule).toFixed(2)}H100` }),
  );
}

/** @param {Answer<unknown> | Refusal} trends */
export function whyNoChart(trends) {
  const notes =
    trends instanceof Refusal
      ? [trends.message]
      : trends.sources.flatMap((source) => noteOf(source, "no_history") ?? []);
  const usual = "There is no history of these yet. The server samples them as it polls, so look again in an hour";
  return h("p.soft.no-chart", null, sentence(notes[0] ?? usual));
}

/** Round times in the viewer's zone. @param {Span} span */
export function ticks(span) {
  const step = STEPS_MS.find((step) => (span.to - span.from) / step <= MOST_TICKS) ?? span.to - span.from;
  const local = (/** @type {number} */ at) => new Date(at).getTimezoneOffset() * MINUTE_MS;
  const first = Math.ceil((span.from - local(span.from)) / step) * step;
  const all = Array.from({ length: MOST_TICKS + 1 }, (_, index) => first + index * step).map((at) => at + local(at));
  // A label at either end would be cut.
  return all.filter((at) => along(span, at) > 0.05 && along(span, at) < 0.95);
}

/** @param {Span} span @param {Clock} clock */
export function calendarAxis(span, clock) {
  const text = (/** @type {number} */ at) => {
    const [whole, isMidnight] = [time(at, clock), new Date(at).getHours() + new Date(at).getMinutes() === 0];
    return isMidnight ? day(at, clock.now) : whole;
  };
  return h(
    "div.axis",
    null,
    ticks(span).map((at) => h("span", { style: `left: ${percent(along(span, at))}` }, text(at))),
  );
}
