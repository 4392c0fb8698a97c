// The limits and budgets that bind the viewer, and how their shares stand.

import { Refusal, ask, clockOf, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { headings } from "../parts/controls.js";
import { meter } from "../parts/nodes.js";
import { askWho, banner, empty } from "../parts/states.js";
import { isKnown } from "../viewer.js";
import { dotted, fromNow, number, time } from "../words.js";

/** @returns {Promise<View>} */
export async function view() {
  const title = h("h1", null, "Your limits");
  if (!isKnown()) return { title: "Limits", body: [title, askWho()], sources: [] };
  const [limits, priorities] = await Promise.all([ask("limits"), orRefusal(ask("priority", { mine: true, limit: 1 }))]);
  const { rows, access, sources } = limits;
  const standings = priorities instanceof Refusal ? [] : priorities.standings;
  const where = (/** @type {{source: string}} */ { source }) => sources.length > 1 && source;
  const row = (/** @type {Api.LimitRow} */ limit) => {
    const { used, max, exhausted_at } = limit;
    const clock = clockOf(sources, limit.source);
    const users = limit.used_by.slice(0, 3).map(({ user, amount }) => `${user} ${number(amount)}`);
    return h(
      "tr",
      { class: used !== null && max > 0 && used >= max && "bad" },
      h("td.job", null, holder(limit), h("small", null, where(limit))),
      h("td.size", null, limit.text, h("small", null, limit.limit)),
      h(
        "td.progress",
        null,
        used !== null && meter(Object.entries({ busy: used, free: max - used }), Math.max(max, used)),
        h("small", null, dotted(`${number(used)} of ${number(max)} used`, users.join(", "))),
      ),
      h("td.finish", null, exhausted_at && [time(exhausted_at, clock), h("small", null, fromNow(exhausted_at, clock))]),
    );
  };
  const [shared, perJob] = [false, true].map((isPerJob) => rows.filter((limit) => limit.per_job === isPerJob));
  const item = (/** @type {string} */ name, /** @type {string} */ text) =>
    h("li", null, h("strong", null, name), h("p", null, text));
  const list = (/** @type {string} */ name, /** @type {Child[]} */ items) =>
    items.length > 0 && h("section.panel", { key: name }, h("h2", null, name), h("ul.items", null, items));
  const body = [
    title,
    standings
      .filter((one) => one.used > one.entitled + 0.005)
      .map((one) => overShare(one, clockOf(sources, one.source))),
    shared?.length
      ? h(
          "table.rows.work",
          null,
          headings(["job", "Of"], ["size", "Allows"], ["progress", "Used"], ["finish", "Runs out"]),
          h("tbody", null, shared.map(row)),
        )
      : empty("No limit applies to your jobs together."),
    h(
      "div.columns",
      null,
      list(
        "Each job may have",
        [...Map.groupBy(perJob ?? [], (limit) => dotted(holder(limit), where(limit)))].map(([name, alike]) =>
          item(name, alike.map((limit) => limit.text).join(", ")),
        ),
      ),
      list(
        "You may use",
        access.map((one) => item(dotted(holder(one), where(one)), dotted(one.is_default && "your default", one.text))),
      ),
    ),
  ];
  return { title: "Limits", body, sources };
}

/** @type {Record<string, string>} */
const SCOPES = { qos: "QOS", cluster_queue: "queue", local_queue: "LocalQueue" };

/** @param {{scope: Api.LimitScope, name: string, account?: string | null}} limit */
function holder({ scope, name, account }) {
  return `${SCOPES[scope] ?? scope} ${name}${account ? ` in ${account}` : ""}`;
}

/** @param {Api.ShareStanding} standing @param {Clock} clock */
function overShare({ kind, name, parent, used, entitled, level_at }, clock) {
  const part = `It has ${number(used * 100)}% of the recent use of ${parent === "root" ? "the cluster" : parent}`;
  const level = level_at && ` If it stopped now and the others went on, it would be level ${fromNow(level_at, clock)}.`;
  return banner(
    "warn",
    `${kind === "user" ? "User" : "Account"} ${name} is over its share.`,
    `${part}, for a share of ${number(entitled * 100)}%.${level ?? ""}`,
  );
}
