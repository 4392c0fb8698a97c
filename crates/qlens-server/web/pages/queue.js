// The jobs. The server searches, sorts and pages them, so that a long queue costs the browser nothing.

import { ask, askPools } from "../api.js";
import { h } from "../dom.js";
import { choice, filters, mine, owner, pager, poolMenu, search } from "../parts/controls.js";
import { runningTable, waitingTable } from "../parts/jobs.js";
import { workTable } from "../parts/work.js";
import { askWho, clearFilters, empty } from "../parts/states.js";
import { changed, link } from "../route.js";
import { isKnown } from "../viewer.js";
import { number } from "../words.js";

const PAGE = 100;

/** @param {Route} route @returns {Promise<View>} */
export async function view(route) {
  const isRunning = route.filters.state === "running";
  const [status, found] = await Promise.all([
    askPools(),
    owner(route).mine && !isKnown() ? null : jobs(route, isRunning),
  ]);
  const hasRunners = status.rows.some((pool) => pool.unit === "runner");
  const total = found && h("span.soft", null, number(found.answer.page.total));
  const body = [
    h("div.heading", null, h("h1", null, isRunning ? "Running" : "Queue", total)),
    filters(
      search(route, "Search by job, name, user or reason"),
      poolMenu(status.rows, route.filters, { offersAll: true }),
      mine(route, "jobs"),
      choice(route, "state", "State", { waiting: "Waiting", running: "Running" }),
      !isRunning &&
        choice(route, "sort", "Order", {
          line: "By place",
          start: "By start",
          ...(hasRunners && { run: "By CI run" }),
        }),
    ),
    !found
      ? askWho()
      : found.answer.page.total === 0
        ? nothing(route, isRunning)
        : [found.table, pager(found.answer.page, PAGE, "jobs")],
  ];
  return { title: isRunning ? "Running" : "Queue", body, sources: (found?.answer ?? status).sources };
}

/** @param {Route} route @param {boolean} isRunning */
async function jobs(route, isRunning) {
  const { source, pool, search, sort, offset } = route.filters;
  const params = { source, pool, search, ...owner(route), offset, limit: PAGE };
  if (isRunning) {
    const answer = await ask("running", params);
    return { answer, table: runningTable(answer) };
  }
  if (sort === "run") {
    const answer = await ask("runs", params);
    return { answer, table: h("div.panel", null, workTable(answer, PAGE)) };
  }
  const answer = await ask("queue", { ...params, sort });
  return { answer, table: waitingTable(answer, { isByPool: sort !== "start" }) };
}

/** @param {Route} route @param {boolean} isRunning */
function nothing(route, isRunning) {
  const { source, pool, search, mine, user } = route.filters;
  const other = h(
    "a",
    { href: changed({ state: !isRunning && "running" }) },
    `look among the ${isRunning ? "waiting" : "running"} jobs`,
  );
  if (source || pool || search || mine || user)
    return empty(`No ${isRunning ? "running" : "waiting"} job matches.`, clearFilters(route), ", or ", other, ".");
  return empty(
    `No job is listed as ${isRunning ? "running" : "waiting"}.`,
    "See ",
    h("a", { href: link(["fit"]) }, "what could start now"),
    ", or ",
    other,
    ".",
  );
}
