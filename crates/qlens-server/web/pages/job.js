// One job: its place, its start, what holds it back, and what to change.

import { Refusal, ask, clockOf, orRefusal } from "../api.js";
import { h, percent } from "../dom.js";
import { adviceItem } from "../parts/advice.js";
import { copyButton, headings } from "../parts/controls.js";
import { ahead, position, size } from "../parts/jobs.js";
import { axis, schedulerStart, startLegend, startTrack } from "../parts/starts.js";
import { banner } from "../parts/states.js";
import { planTimeline } from "../parts/timeline.js";
import { finish, progressBar, stepItem, tally } from "../parts/work.js";
import { jobLink, link } from "../route.js";
import { dotted, duration, fromNow, hasStopped, listed, number, sentence, spaced, start, time } from "../words.js";

/** @param {Route} route @returns {Promise<View>} */
export async function view({ path }) {
  // `#/job/48` is for typing; the page's own links name the source too.
  const [source, ...id] = path.length > 1 ? path : [undefined, ...path];
  const answer = await ask("why", { source, job: id.join("/") });
  const [job] = answer.rows;
  if (!job) throw new Refusal(404, "it is in no pool");
  const clock = clockOf(answer.sources, job.source);
  const isNever = job.start_condition?.code === "never";
  const isQueued = !["running", "ended"].includes(job.state);
  const priorities =
    isQueued && !job.second_queue && (await orRefusal(ask("priority", { source: job.source, job: job.id })));
  const body = [
    heading(job),
    isNever && banner("bad", "This will never start as submitted.", job.start_condition?.text ?? ""),
    isQueued && !isNever && job.cause.length > 0 && h("p.cause", null, job.cause.map(({ text }) => text).join(" ")),
    job.work.kind !== "job" && whole(job.work, clock),
    (isQueued || !job.about_work) &&
      h("dl.facts", null, isQueued ? [answer.rows.map(place), starts(job, clock)] : past(job, clock)),
    job.after.length + job.then.length > 0 &&
      h("div.columns", null, steps("After", job.after, job, clock), steps("Then", job.then, job, clock)),
    isQueued && (job.forecast || job.planned_start) && startAxis(job, clock),
    isQueued && h("div.columns", null, obstacles(job), advice(job, clock)),
    !isNever &&
      job.timeline &&
      (job.timeline.own || job.timeline.before.length > 0) &&
      panel("The plan", planTimeline(job, job.timeline, clock), h("p.aside", null, job.plan_leaves_out.join(" "))),
    priorities &&
      !(priorities instanceof Refusal) &&
      priorities.rows.filter((row) => Object.keys(row.factors).length).map(priority),
  ];
  return { title: `Job ${job.label}`, body, sources: answer.sources };
}

/** @param {string} title @param {...Child} body */
function panel(title, ...body) {
  return h("section.panel", { key: title }, h("h2", null, title), body);
}

/** @param {string} term @param {Child} value @param {...Child} notes */
function fact(term, value, ...notes) {
  return h(
    "div.fact",
    { key: term },
    h("dt", null, term),
    h("dd.figure", null, value),
    notes.map((note) => note && h("dd", null, note)),
  );
}

/** @param {Api.Work} work @param {Clock} clock */
function whole(work, clock) {
  const [when, basis] = finish(work, clock);
  const title = {
    array: "All its tasks",
    chain: "Its chain",
    run: work.runs_of ? `The runs of its ${spaced(work.runs_of)}` : "Its run",
    job: "",
  }[work.kind];
  const failed = work.failed_tasks.length > 0 && `Failed: ${listed(work.failed_tasks)}.`;
  const gaps = work.total === null && "Tasks that have ended may be missing from these counts.";
  return panel(
    title,
    progressBar(work),
    h("dl.facts", null, fact("Tasks", tally(work), failed, gaps), fact("Done", when, basis)),
  );
}

/** @param {string} title @param {Api.Step[]} all @param {Row<"why">} job @param {Clock} clock */
function steps(title, all, { source }, clock) {
  const items = all.map((step) => stepItem(step, source, clock));
  return items.length > 0 && panel(title, h("ul.items", null, items));
}

/** @param {Row<"why">} job */
function heading(job) {
  const name =
    !job.label.includes(job.name) &&
    h("span.name", null, job.about_work && job.work.kind === "run" ? job.work.name : job.name);
  const isWhole = job.about_work && job.label !== job.name;
  const limit = job.time_limit_s !== null && ` for ${duration(job.time_limit_s)}`;
  const origin =
    job.url?.startsWith("https://") && h("a.button", { href: job.url, rel: "noreferrer" }, "Open its run ↗");
  return h(
    "div.heading.of-job",
    null,
    h(
      "div",
      null,
      h(
        "p.soft",
        null,
        h("a", { href: link(["queue"], { source: job.source, pool: job.pool }) }, `← ${job.pool}`),
        ` in ${job.source}`,
      ),
      h("h1", null, h("span.id", null, isWhole ? job.work.id : job.label), " ", name),
      h("p.soft", null, dotted(job.user, job.account !== job.user && job.account, size(job) + (limit || ""))),
    ),
    h("div.buttons", null, origin, copyButton("Copy link", new URL(jobLink(job), location.href).href)),
  );
}

/** @param {Row<"why">} job */
function place(job) {
  const { second_queue: second } = job;
  if (second)
    return fact(
      `Place in ${second.pool}`,
      number(second.position),
      job.reason?.text,
      h("a", { href: jobLink(second) }, `Job ${second.id} in ${second.source}`),
    );
  if (job.state !== "waiting")
    return fact(`Place in ${job.pool}`, "not in line", sentence(spaced(job.reason?.code ?? job.state)));
  if (job.position === null)
    return fact(`Place in ${job.pool}`, "unknown", "The line cannot be seen; the notes below say why.");
  return fact(
    `Place in ${job.pool}`,
    [position(job), job.line_length !== null && h("span.soft", null, ` of ${number(job.line_length)}`)],
    ahead(job),
    job.position_basis === "age" && "By age: no order is promised.",
  );
}

/** @param {Row<"why">} job @param {Clock} clock */
function starts(job, clock) {
  const { forecast, planned_start, start_condition, waited_s, tasks } = job;
  const estimate = schedulerStart(job);
  const theirs = estimate && `The scheduler says ${time(estimate, clock)}`;
  const condition = start_condition?.code === "after" ? `It starts ${start_condition.text}` : start_condition?.text;
  const isNever = start_condition?.code === "never";
  return [
    waited_s !== null && fact("Waited", duration(waited_s)),
    forecast &&
      fact(
        "Likely start",
        `≈ ${start(forecast.p50, clock)}`,
        fromNow(forecast.p50, clock),
        `Hardly before ${start(forecast.p10, clock)}, and nine times in ten by ${start(forecast.p90, clock)}`,
      ),
    planned_start
      ? fact(
          tasks > 1 ? "First task planned" : "Planned start",
          start(planned_start, clock),
          dotted(fromNow(planned_start, clock), "if every job runs to its limit"),
          theirs,
        )
      : fact("Planned start", isNever ? "never" : "unknown", !isNever && condition && sentence(condition)),
    !planned_start && estimate && fact("The scheduler's estimate", time(estimate, clock), fromNow(estimate, clock)),
    job.work.kind === "job" &&
      (job.work.forecast || job.work.planned_finish) &&
      fact("Done", ...finish(job.work, clock)),
  ];
}

/** @param {Row<"why">} job @param {Clock} clock */
function past(job, clock) {
  const {
    state,
    started,
    ended,
    ending,
    exit_code,
    ends_by,
    waited_s,
    reason,
    preemptible,
    second_queue: second,
  } = job;
  const stopped = hasStopped({ reason }) && reason?.code;
  const isCutShort = reason?.code === "preempted" || reason?.code === "budget";
  return [
    fact(
      "State",
      state === "ended" && !started ? "never started" : stopped || (ending ?? state),
      reason?.text,
      Boolean(exit_code) && `Exit code ${exit_code}`,
      preemptible?.text,
      second && h("a", { href: jobLink(second) }, `Its work is job ${second.id} in ${second.source}`),
    ),
    waited_s !== null && fact("Waited", duration(waited_s)),
    started && fact("Started", time(started, clock), typeof job.nodes === "string" && `On ${job.nodes}`),
    ended
      ? fact("Ended", time(ended, clock))
      : !stopped &&
        ends_by &&
        fact(isCutShort ? "Ends by" : "Reaches its limit", time(ends_by, clock), fromNow(ends_by, clock)),
  ];
}

/** @param {Row<"why">} job @param {Clock} clock */
function startAxis(job, clock) {
  const record = job.track_record && h("p.aside", null, job.track_record.text);
  return h(
    "div.panel.start-axis",
    null,
    h("div.scale", null, axis("now"), startTrack(job, clock)),
    startLegend([job]),
    record,
  );
}

/** @param {Row<"why">} job */
function obstacles(job) {
  const others = job.obstacles.filter(({ code }) => code !== "never");
  const reasons = job.obstacles.length === 0 && job.reason ? [job.reason] : others;
  const item = (/** @type {Api.Reason} */ { code, text }) =>
    h("li", null, h("strong", null, spaced(code)), h("p", null, text));
  return panel(
    "In its way",
    reasons.length
      ? h("ul.items.obstacles", null, reasons.map(item))
      : h("p.soft", null, "Nothing else is known to hold it back."),
  );
}

/** @param {Row<"why">} job @param {Clock} clock */
function advice(job, clock) {
  const item = (/** @type {Api.AdviceRow} */ one) => adviceItem(one, clock);
  const none = h(
    "p.soft",
    null,
    "qlens knows of no change that would start it sooner. You can ",
    h("a", { href: link(["fit"]) }, "try another shape"),
    ".",
  );
  return panel("What would help", job.advice.length ? h("ul.items", null, job.advice.map(item)) : none);
}

/** @param {Api.PriorityRow} own */
function priority(own) {
  const rival = own.job_ahead;
  const both = rival ? [own, rival] : [own];
  const names = [...new Set(both.flatMap((job) => Object.keys(job.factors)))].filter((name) =>
    both.some((job) => job.factors[name]),
  );
  const most = Math.max(...both.flatMap((job) => Object.values(job.factors).map(Math.abs)));
  const value = (/** @type {Count | undefined} */ points, /** @type {Child} */ bar) =>
    h("td.points", null, h("div", null, h("span.number", null, number(points)), bar));
  const factor = (/** @type {Api.PriorityRow | Api.Rival} */ job, /** @type {string} */ name) => {
    const points = job.factors[name] ?? (Object.keys(job.factors).length ? 0 : null);
    return value(
      points,
      h(
        "span.bar",
        null,
        h("i", { class: job === own ? "own" : "runs", style: `width: ${percent(Math.abs(points ?? 0) / most)}` }),
      ),
    );
  };
  const row = (/** @type {string} */ name) =>
    h(
      "tr",
      { key: name },
      h("th", { scope: "row" }, spaced(name.replace("tres:", "").replace("gres/gpu", "GPUs"))),
      both.map((job) => factor(job, name)),
    );
  const theirs = rival && [
    "Job ahead: ",
    h("a", { href: jobLink({ source: own.source, id: rival.id }) }, rival.label),
    rival.user && ` of ${rival.user}`,
  ];
  return panel(
    `Priority in ${own.pool}`,
    h("p.soft", null, rival?.because ?? "No job that can be seen is just ahead of it."),
    h(
      "table.factors",
      null,
      headings(["", "Factor"], ["", "This job"], rival !== undefined && ["", theirs]),
      h(
        "tbody",
        null,
        names.map(row),
        h(
          "tr.total",
          null,
          h("th", { scope: "row" }, "total"),
          both.map((job) => value(job.total, null)),
        ),
      ),
    ),
  );
}
