// The tables of waiting and running jobs.

import { clockOf } from "../api.js";
import { h } from "../dom.js";
import { jobLink } from "../route.js";
import { count, dotted, duration, fromNow, hasStopped, listed, number, spaced, time } from "../words.js";
import { groupHeading, headings } from "./controls.js";
import { axis, schedulerStart, startLegend, startText, startTrack } from "./starts.js";

/** @param {Api.QueueRow} job */
export function size(job) {
  return (job.tasks > 1 ? `${number(job.tasks)} × ` : "") + job.request;
}

/** A rank by age is marked, since no order is promised there. @param {Api.QueueRow} job */
export function position(job) {
  if (job.second_queue) return "→";
  if (job.state !== "waiting") return "–";
  return (job.position_basis === "age" ? "~" : "") + number(job.position);
}

/** Its place says how many jobs that is. @param {Api.QueueRow} job */
export function ahead({ ahead }) {
  const amounts = [ahead?.gpus && count(ahead.gpus, "GPU"), ahead?.pods && count(ahead.pods, "pod")].filter(Boolean);
  return amounts.length > 0 && `${amounts.join(" in ")} ahead`;
}

/** An array's list of tasks can be longer than the row. @param {string} label */
export function brief(label) {
  return label.replace(/\[.{12,}\]$/, "[…]");
}

/** @param {JobRow} job @param {string | false} pool */
function jobCell(job, pool) {
  const name = job.name && !job.label.includes(job.name) && h("span.name", null, job.name);
  return h(
    "td.job",
    null,
    h("a", { href: jobLink(job), title: job.name }, h("span.id", null, brief(job.label)), " ", name),
    h("small", null, job.mine && h("b.you", null, "you"), dotted(job.user, pool)),
  );
}

/**
 * Rows that are in the order of their lines stand under their pools' names.
 * @template {JobRow} Job
 * @param {Answer<Job>} answer @param {boolean} isByPool @param {number} columns
 * @param {(job: Job, pool: string | false) => Child} cells
 */
function bodies({ rows, sources }, isByPool, columns, cells) {
  const key = (/** @type {Job} */ job) => `${job.source} ${job.pool}`;
  const row = (/** @type {Job} */ job) =>
    h("tr", { key: `${key(job)} ${job.id}`, class: job.mine && isByPool && "mine" }, cells(job, !isByPool && job.pool));
  if (!isByPool) return h("tbody", null, rows.map(row));
  const title = (/** @type {Job | undefined} */ job) => [
    job?.pool,
    sources.length > 1 && h("span.soft", null, job?.source),
  ];
  return [...Map.groupBy(rows, key)].map(([key, jobs]) =>
    h("tbody", { key }, groupHeading(columns, title(jobs[0])), jobs.map(row)),
  );
}

/** @param {Answer<Api.QueueRow>} answer @param {{isByPool: boolean}} options */
export function waitingTable(answer, { isByPool }) {
  const cells = (/** @type {Api.QueueRow} */ job, /** @type {string | false} */ pool) => {
    const clock = clockOf(answer.sources, job.source);
    return [
      h("td.place", null, h("span.flap", { class: job.state !== "waiting" && "out" }, position(job))),
      jobCell(job, pool),
      h("td.size", null, size(job), h("small", null, job.time_limit_s !== null && `for ${duration(job.time_limit_s)}`)),
      h(
        "td.reason",
        { title: job.reason?.text },
        job.reason?.code === "other" ? job.reason.text : spaced(job.reason?.code ?? ""),
        h("small", null, job.state === "waiting" ? ahead(job) : "not in line"),
        job.preempts?.length > 0 && h("small", null, `preempts ${listed(job.preempts)}`),
      ),
      h("td.waited.number", null, duration(job.waited_s)),
      h("td.start", null, startText(job, clock, schedulerStart(job))),
      h("td.scale", null, startTrack(job, clock)),
    ];
  };
  const isByAge = answer.rows.some((job) => job.position_basis === "age");
  return [
    startLegend(answer.rows),
    h(
      "table.rows.waiting",
      null,
      headings(
        ["place", "Place"],
        ["job", "Job"],
        ["size", "Size"],
        ["reason", "Reason"],
        ["waited number", "Waited"],
        ["start", "Start"],
        ["scale", axis("now")],
      ),
      bodies(answer, isByPool, 7, cells),
    ),
    isByAge && h("p.aside", null, "A place with ~ is a rank by age: that scheduler promises no order."),
  ];
}

/** @param {Answer<Row<"running">>} answer */
export function runningTable(answer) {
  const cells = (/** @type {Row<"running">} */ job, /** @type {string | false} */ pool) => {
    const clock = clockOf(answer.sources, job.source);
    const second = job.second_queue?.state === "waiting" && `its work waits in ${job.second_queue.source}`;
    return [
      jobCell(job, pool),
      h(
        "td.size",
        { title: dotted(job.reason?.text, job.preemptible?.text) },
        job.request,
        h(
          "small",
          null,
          dotted(
            typeof job.nodes === "string" && brief(job.nodes),
            second,
            job.reason && spaced(job.reason.code),
            job.preemptible && "preemptible",
          ),
        ),
      ),
      h("td.waited.number", null, duration(job.waited_s)),
      h("td.ran.number", { "data-label": "running" }, hasStopped(job) ? "–" : duration(job.running_s)),
      h(
        "td.start",
        null,
        job.ends_by
          ? [
              h("span.when", null, time(job.ends_by, clock)),
              h("small", null, `ends ${fromNow(job.ends_by, clock) || "any moment"}`),
            ]
          : h("span.when.unknown", null, "unknown"),
      ),
    ];
  };
  return h(
    "table.rows.running",
    null,
    headings(
      ["job", "Job"],
      ["size", "Size"],
      ["waited number", "Waited"],
      ["ran number", "Running"],
      ["start", "Ends by"],
    ),
    bodies(answer, true, 5, cells),
  );
}
