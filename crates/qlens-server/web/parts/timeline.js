// The plan up to one job's turn.

import { h, percent } from "../dom.js";
import { jobLink } from "../route.js";
import { count, dotted, time } from "../words.js";
import { headings, legend } from "./controls.js";
import { brief } from "./jobs.js";
import { along, calendarAxis, ticks } from "./lines.js";

/** Room for a turn whose end is unknown. */
const OPEN_END_MS = 3_600_000;

/** @param {Row<"why">} job @param {Api.JobTimeline} timeline @param {Clock} clock */
export function planTimeline(job, { before, earlier, own }, clock) {
  // The plan of a CI job is that of the work that it handed on.
  const { source, pool } = job.second_queue ?? job;
  const turns = own ? [...before, own] : before;
  const starts = (/** @type {Api.PlannedRun} */ turn) => Math.max(Date.parse(turn.starts), clock.takenAt);
  const ends = (/** @type {Api.PlannedRun} */ turn) => (turn.ends ? Date.parse(turn.ends) : starts(turn) + OPEN_END_MS);
  const from = Math.min(...turns.map(starts));
  const span = { from, to: Math.max(from + 60_000, ...turns.map(ends)) };
  const rule = (/** @type {string} */ kind, /** @type {number} */ at) =>
    h(`i.${kind}`, { style: `left: ${percent(along(span, at))}` });
  const row = (/** @type {Api.PlannedRun} */ turn) => {
    const kind = turn === own ? "own" : turn.is_running ? "runs" : "queued";
    const [left, right] = [along(span, starts(turn)), along(span, ends(turn))];
    const bar = h("i.turn", {
      class: `${kind} ${turn.ends ? "" : "open"}`,
      style: `left: ${percent(left)}; width: ${percent(right - left)}`,
    });
    const title =
      turn === own
        ? h("strong", null, "This job")
        : h("a", { href: jobLink({ source, id: turn.id }) }, h("span.id", null, brief(turn.label)));
    return h(
      "tr",
      { key: turn.id },
      h("td.job", null, title, " ", h("span.soft", null, dotted(turn.request, turn !== own && turn.user))),
      h(
        "td.scale",
        null,
        h(
          "div.track",
          { "aria-hidden": "true" },
          ticks(span).map((at) => rule("rule", at)),
          bar,
          own && rule("edge", starts(own)),
        ),
      ),
      h(
        "td.span.number",
        null,
        `${turn.is_running ? "running" : time(turn.starts, clock)} → ${turn.ends ? time(turn.ends, clock) : "?"}`,
      ),
    );
  };
  const caption = !own
    ? `It has no planned start. These are the next jobs to end in ${pool}.`
    : before.length === 0
      ? `No job in ${pool} is known to end before it starts.`
      : `The last jobs to end in ${pool} before it starts, on any of its nodes.${earlier ? ` Not shown: ${count(earlier, "earlier one")}.` : ""}`;
  return [
    h("p.soft", null, caption),
    h(
      "table.timeline",
      null,
      headings(["job", "Job"], ["scale", calendarAxis(span, clock)], ["span number", "From → until"]),
      h("tbody", null, turns.map(row)),
    ),
    legend(
      turns.some((turn) => turn.is_running) && ["runs", "Running"],
      before.some((turn) => !turn.is_running) && ["queued", "Planned"],
      own !== null && ["own", "This job"],
    ),
  ];
}
