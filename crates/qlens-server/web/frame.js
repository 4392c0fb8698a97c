// What surrounds every page: the way to the others, the age of the data, and what is wrong with it.

import { noteOf, serverNow } from "./api.js";
import { h } from "./dom.js";
import { banner } from "./parts/states.js";
import { link } from "./route.js";
import * as viewer from "./viewer.js";
import { duration, fullTime, sentence } from "./words.js";

const PAGES = {
  overview: "Overview",
  queue: "Queue",
  fit: "What fits",
  limits: "Limits",
  shares: "Shares",
  waits: "Waits",
  usage: "Usage",
  "what-if": "What if",
};
/** However seldom the server polls, older data than this is not called live. */
const LIVE_FOR_S = 600;
const THEME_MARKS = { auto: "◐", light: "○", dark: "●" };

/** @param {Route} route @param {Api.SourceState[]} sources @param {{isCutOff: boolean, isLoading: boolean}} state */
export function masthead(route, sources, { isCutOff, isLoading }) {
  const tab = (/** @type {[string, string]} */ [page, title]) =>
    h("a", { href: link([page]), "aria-current": page === route.page && "page" }, title);
  const theme = /** @type {keyof typeof THEME_MARKS} */ (viewer.theme());
  return h(
    "header.masthead",
    null,
    h("button.skip", { "data-action": "skip" }, "Skip to content"),
    h("a.brand", { href: link(["overview"]) }, h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "qlens"),
    h("nav", { "aria-label": "Pages" }, Object.entries(PAGES).map(tab)),
    isLoading ? h("span.age", null, "Loading…") : freshness(sources, isCutOff),
    h(
      "button.who",
      { "data-action": "names", title: "Choose whose jobs are yours" },
      Object.values(viewer.names())[0] ?? "Who are you?",
    ),
    h(
      "button.theme",
      { "data-action": "theme", "aria-label": `Theme: ${theme}`, title: `Theme: ${theme}` },
      THEME_MARKS[theme],
    ),
  );
}

/** @param {Api.SourceState} source */
function ageOf(source) {
  return (serverNow() - Date.parse(source.taken_at ?? "")) / 1000;
}

/** The age is that of the oldest source on the page. @param {Api.SourceState[]} sources @param {boolean} isCutOff */
function freshness(sources, isCutOff) {
  const read = sources.filter((source) => source.taken_at);
  const ages = read.filter((source) => source.origin === "live").map(ageOf);
  const age = `${duration(Math.max(...ages))} old`;
  if (isCutOff) return h("span.age.late", null, ages.length ? `▲ Offline · ${age}` : "▲ Offline");
  if (read.some((source) => source.stale)) return h("span.age.late", null, `▲ Stale · ${age}`);
  if (Math.max(...ages) > LIVE_FOR_S) return h("span.age.late", null, `▲ ${age}`);
  if (ages.length) return h("span.age.live", null, `Live · ${age}`);
  return h("span.age", null, read.length > 0 && "Recording");
}

/** @param {Api.SourceState[]} sources */
export function warnings(sources) {
  const warning = (/** @type {Api.SourceState} */ source) => {
    if (noteOf(source, "not_read_yet"))
      return banner("note", `${source.name} has not been read yet.`, "Its pools and jobs will appear when it answers.");
    if (!source.ok) {
      const advice = "Its pools and jobs are missing here. The server keeps trying; its operator can run qlens doctor.";
      return banner("bad", `${source.name} could not be read.`, `${sentence(source.notes[0] ?? "")} ${advice}`);
    }
    const cause = noteOf(source, "stale") ?? "it is stale";
    const advice = "Places and starts may have changed. The server keeps trying; if this lasts, tell its operator.";
    return source.stale && banner("warn", `${source.name} has stopped answering.`, `${sentence(cause)} ${advice}`);
  };
  const narrowed = (/** @type {Api.SourceState} */ source) =>
    source.own_jobs_only &&
    banner(
      "warn",
      `${source.name} hides other people's jobs.`,
      "Only those of the server's own account are here. To see yours, run qlens yourself.",
    );
  const stranger = (/** @type {string} */ note) =>
    banner("warn", note, h("button.link", { "data-action": "names" }, "Say who you are"));
  const demo =
    "This is a made-up organisation, and not your cluster. Its past, and so every trend and forecast, is simulated.";
  const isDemo = sources.some((source) => source.origin === "demo");
  return h(
    "div.banners",
    { role: "status" },
    isDemo && banner("note", "Demo.", demo),
    sources.map(warning),
    sources.map(narrowed),
    [...new Set(sources.flatMap((source) => noteOf(source, "unknown_user") ?? []))].map(stranger),
  );
}

/** When each source was read, and what it could not show. @param {Api.SourceState[]} sources */
export function footnotes(sources) {
  const byName = Map.groupBy(sources, (source) => source.name);
  const everywhere = (/** @type {string} */ note) =>
    byName.size > 1 && [...byName.values()].every((states) => states.some((state) => state.notes.includes(note)));
  const all = [...new Set(sources.flatMap((source) => source.notes))];
  const entry = (/** @type {Api.SourceState[]} */ [source, ...again]) => {
    if (!source) return null;
    const notes = [...new Set([source, ...again].flatMap((state) => state.notes))].filter((note) => !everywhere(note));
    const when =
      source.taken_at && `${source.origin === "live" ? "Read" : "Recorded"} ${fullTime(new Date(source.taken_at))}.`;
    return [h("dt", null, source.name), h("dd", null, [when, ...notes.map(sentence)].filter(Boolean).join(" "))];
  };
  const shared = all.filter(everywhere);
  return (
    sources.length > 0 &&
    h(
      "section.footnotes",
      { "aria-label": "About this data" },
      h(
        "dl",
        null,
        [...byName.values()].map(entry),
        shared.length > 0 && [h("dt", null, "all"), h("dd", null, shared.map(sentence).join(" "))],
      ),
      h("p", null, `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}. qlens only reads.`),
    )
  );
}
