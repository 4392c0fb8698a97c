// Work as a whole: how far it is, and when it is done.

import { clockOf } from "../api.js";
import { h } from "../dom.js";
import { jobLink } from "../route.js";
import { count, dotted, duration, fromNow, number, spaced, time } from "../words.js";
import { headings } from "./controls.js";
import { meter } from "./nodes.js";
import { schedulerStart, startText } from "./starts.js";
import { mark } from "./states.js";

/** @param {Api.Work} work */
export function tally({ total, succeeded, failed, cancelled, running, queued, to_come }) {
  const counts = { done: succeeded, FAILED: (failed ?? 0) - cancelled, cancelled, running, "to go": queued };
  const parts = Object.entries(counts).flatMap(([what, tasks]) => (tasks ? [`${number(tasks)} ${what}`] : []));
  if (to_come) parts.push(`about ${number(to_come)} still to come`);
  return (total === null && (succeeded || failed) ? "at least " : "") + parts.join(", ");
}

/** @param {Api.Work} work */
export function progressBar({ succeeded, failed, running, queued }) {
  const parts = { done: succeeded ?? 0, failed: failed ?? 0, runs: running, queued };
  const all = Object.values(parts).reduce((sum, tasks) => sum + tasks);
  return meter(Object.entries(parts), all);
}

/**
 * The finish in a word or two, and what kind of claim that is.
 * @param {Api.Work} work @param {Clock} clock @returns {[string, string]}
 */
export function finish({ forecast, planned_finish, finished, finish_condition, task_s }, clock) {
  const latest = planned_finish && `by ${time(planned_finish, clock)}`;
  if (finished) return [time(finished, clock), "ended"];
  if (forecast) {
    const pace = task_s === null ? `9 in 10 by ${time(forecast.p90, clock)}` : `at ${duration(task_s)} a task`;
    return [`≈ ${time(forecast.p50, clock)}`, dotted(pace, latest && `${latest} at the limits`)];
  }
  if (planned_finish)
    return [`by ${time(planned_finish, clock)}`, dotted("at the limits", fromNow(planned_finish, clock))];
  return [finish_condition?.code === "never" ? "never" : "unknown", finish_condition?.text ?? ""];
}

/** @param {Api.Step} step @param {string} source @param {Clock} clock */
export function stepItem({ id, name, state, ending, planned_start, start_condition }, source, clock) {
  const isNever = start_condition?.code === "never";
  const waiting = planned_start ? `starts by ${time(planned_start, clock)}` : "no planned start";
  const standing = ending ?? (["running", "ended"].includes(state) ? state : waiting);
  return h(
    "li",
    { key: id },
    h("a", { href: jobLink({ source, id }) }, h("span.id", null, id), " ", name),
    h("p", null, isNever ? `It will never start. ${start_condition.text}` : standing),
  );
}

/** What needs its owner stands first. @param {Answer<Api.WorkRow>} answer @param {number} most */
export function workTable({ rows, sources }, most) {
  const row = (/** @type {Api.WorkRow} */ job) => {
    const { work, trouble } = job;
    if (!work) return null;
    const clock = clockOf(sources, job.source);
    const isGroup = ["array", "run"].includes(work.kind) && job.label !== job.name;
    const [when, basis] = finish(work, clock);
    const isQueued = !["running", "ended"].includes(job.state);
    const size = work.kind === "job" ? job.request : tally(work);
    return h(
      "tr",
      { key: `${job.source} ${job.id} ${job.ended}`, class: trouble !== null && "bad" },
      h(
        "td.job",
        null,
        h(
          "a",
          { href: jobLink({ source: job.source, id: job.followed_as }) },
          h("span.id", null, isGroup ? work.id : job.label),
          !job.label.includes(job.name) && [" ", h("span.name", null, work.kind === "run" ? work.name : job.name)],
        ),
        h("small", null, dotted(work.kind !== "job" && work.kind, job.pool, sources.length > 1 && job.source)),
      ),
      h(
        "td.progress",
        null,
        progressBar(work),
        h("small", null, dotted(size, work.retries && `${count(work.retries, "pod")} failed along the way`)),
        work.kind === "run" && isQueued && !trouble && job.reason && h("p", null, `${job.name}: ${job.reason.text}`),
        trouble && h("p", null, mark("bad"), " ", trouble.text),
      ),
      h(
        "td.start",
        null,
        isQueued ? startText(job, clock, schedulerStart(job)) : h("span.when", null, job.ending ?? spaced(job.state)),
      ),
      h("td.finish", null, h("span.when", null, when), h("small", null, basis)),
    );
  };
  const shown = rows.toSorted((a, b) => Number(b.trouble !== null) - Number(a.trouble !== null)).slice(0, most);
  return h(
    "table.rows.work",
    null,
    headings(["job", "Work"], ["progress", "Progress"], ["start", "Start"], ["finish", "Done"]),
    h("tbody", null, shown.map(row)),
  );
}
