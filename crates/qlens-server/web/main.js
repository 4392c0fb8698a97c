// Draws the page that the address names, and keeps it fresh.

import { Refusal, readSchedules, schedules } from "./api.js";
import { h, patch } from "./dom.js";
import { footnotes, masthead, warnings } from "./frame.js";
import * as fit from "./pages/fit.js";
import * as job from "./pages/job.js";
import * as limits from "./pages/limits.js";
import * as overview from "./pages/overview.js";
import * as queue from "./pages/queue.js";
import * as shares from "./pages/shares.js";
import * as usage from "./pages/usage.js";
import * as waits from "./pages/waits.js";
import * as whatIf from "./pages/what-if.js";
import { chosenFilters } from "./parts/controls.js";
import { banner, refused } from "./parts/states.js";
import { changed, current } from "./route.js";
import * as viewer from "./viewer.js";
import { sentence } from "./words.js";

/** @type {Map<string, {view(route: Route): Promise<View>}>} */
const PAGES = new Map(Object.entries({ overview, queue, job, fit, limits, shares, waits, usage, "what-if": whatIf }));
const [SHORTEST_PAUSE_S, LONGEST_PAUSE_S] = [2, 15];
const TYPING_PAUSE_MS = 200;
/** A quicker answer needs no notice, which would only flicker. */
const LOADING_AFTER_MS = 250;

const header = /** @type {HTMLElement} */ (document.getElementById("masthead"));
const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("viewer"));

/** What is on screen. `place` is the address without its filters. */
let shown = {
  address: "",
  place: "",
  hasAnswer: false,
  isCutOff: false,
  sources: /** @type {Api.SourceState[]} */ ([]),
};
/** Only the latest drawing may reach the screen. */
let latest = 0;
let timer = 0;
/** Drawings in a row that lacked a source. */
let misses = 0;
/** The next drawing answers a form, and its result is to be seen. */
let revealsResult = false;

/** @param {number} delayMs */
function drawIn(delayMs) {
  latest += 1;
  clearTimeout(timer);
  timer = setTimeout(draw, delayMs);
}

/** @param {Route} route */
async function answer(route) {
  try {
    await readSchedules();
    return (await PAGES.get(route.page)?.view(route)) ?? new Refusal(404, "there is no such page");
  } catch (error) {
    if (error instanceof Refusal) return error;
    reportError(error);
    return new Refusal(500, "the page itself failed on this answer; please report it");
  }
}

async function draw() {
  const [turn, route, address] = [latest, current(), location.href];
  const place = JSON.stringify([route.page, route.path]);
  const notice = setTimeout(() => turn === latest && shown.address !== address && showLoading(place), LOADING_AFTER_MS);
  const outcome = await answer(route);
  clearTimeout(notice);
  if (turn !== latest) return;
  main.ariaBusy = null;
  const mayPass = outcome instanceof Refusal && outcome.mayPass;
  if (mayPass && shown.hasAnswer && shown.address === address) {
    // An old answer that is marked as old is worth more than none.
    const text = `${sentence(outcome.message)} This is the last answer that it gave. The page keeps trying${outcome.status ? "" : "; check your connection"}.`;
    patch(main.querySelector(".cut-off") ?? main, banner("bad", "Not up to date.", text));
    shown.isCutOff = true;
  } else {
    show(outcome instanceof Refusal ? refused(outcome, route) : outcome, place);
    shown = { ...shown, address, hasAnswer: !(outcome instanceof Refusal), isCutOff: mayPass && outcome.status === 0 };
  }
  drawMasthead();
  // A server that has just started soon has its answers, but a lasting fault is no reason to hurry.
  const isWhole = !mayPass && shown.sources.every((source) => source.ok);
  misses = isWhole ? 0 : misses + 1;
  const pauses = schedules.map(({ interval_s }) => (interval_s ?? Infinity) / 4);
  const pause = Math.min(LONGEST_PAUSE_S, misses || Infinity, ...pauses);
  if (!document.hidden) drawIn(Math.max(pause, SHORTEST_PAUSE_S) * 1000);
}

/** The same page stays, dimmed, so that typing in its filters can go on. @param {string} place */
function showLoading(place) {
  main.ariaBusy = "true";
  if (place !== shown.place) clear();
  drawMasthead();
}

function clear() {
  patch(main, h("p.loading", { role: "status" }, "Loading…"));
  shown = { ...shown, address: "", hasAnswer: false, sources: [] };
}

/** @param {View} view @param {string} place */
function show({ title, body, sources }, place) {
  const distinct = [...Map.groupBy(sources, (source) => source.name).values()].flatMap((states) => states.slice(0, 1));
  document.title = `${title} · qlens`;
  patch(main, [
    h("div.cut-off", { role: "alert" }),
    warnings(distinct),
    h("div.page", { key: place }, body),
    footnotes(sources),
  ]);
  if (shown.place && shown.place !== place) {
    main.focus({ preventScroll: true });
    scrollTo(0, history.state?.scroll ?? 0);
  }
  const result = revealsResult && main.querySelector(".result");
  if (result && result.getBoundingClientRect().top > innerHeight * 0.7) result.scrollIntoView();
  revealsResult = false;
  shown = { ...shown, place, sources: distinct };
}

function drawMasthead() {
  document.documentElement.dataset.theme = viewer.theme();
  patch(header, masthead(current(), shown.sources, { isCutOff: shown.isCutOff, isLoading: main.ariaBusy === "true" }));
}

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  // A file stays as it was pasted: a space before its first line changes what sbatch makes of it.
  const typed = (/** @type {string} */ name, /** @type {string} */ text) =>
    name === "script" && text.trim() ? text : text.trim();
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, typed(name, String(value))]));
}

function askNames() {
  const kinds = [...schedules, ...shown.sources].map((source) => source.kind).filter((kind) => kind !== "qlens");
  patch(dialog, viewer.namesForm([...new Set(kinds)]));
  dialog.showModal();
}

/** @type {Record<string, (button: HTMLElement) => unknown>} */
const ACTIONS = {
  skip: () => main.focus(),
  names: askNames,
  close: () => dialog.close(),
  theme: () => viewer.nextTheme(),
  "forget-token": () => {
    viewer.rememberToken(null);
    dialog.close();
    clear();
    drawIn(0);
  },
  copy: async (button) => {
    await navigator.clipboard.writeText(button.dataset.text ?? "");
    button.textContent = "Copied";
    drawIn(1500);
  },
};

/** @type {Record<string, (fields: Record<string, string>) => unknown>} */
const SUBMISSIONS = {
  names: viewer.rememberNames,
  token: ({ token }) => viewer.rememberToken(token ?? null),
  // A script can be long and private, so it stays out of the address.
  shape: ({ script, ...shape }) => {
    const empty = !script && !Object.values(shape).some(Boolean);
    history.pushState({ script }, "", changed({ ...shape, empty, source: null, pool: null }));
  },
};

addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target : null;
  // The browser would restore the scroll before the page that it belongs to is back.
  if (target?.closest("a")) history.replaceState({ ...history.state, scroll: scrollY }, "");
  // Choosing a pool or a page of nodes is about the same script.
  const within = target?.closest(".ranked a, .pool-detail a, .keeps-script a");
  if (within instanceof HTMLAnchorElement && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    history.pushState({ script: history.state?.script }, "", within.href);
    drawIn(0);
  }
  if (target?.closest(".pager a")) target.closest(".panel, main")?.scrollIntoView();
  const button = target?.closest("[data-action]");
  if (button instanceof HTMLElement) ACTIONS[button.dataset.action ?? ""]?.(button);
  drawMasthead();
});

addEventListener("submit", (event) => {
  event.preventDefault();
  if (!(event.target instanceof HTMLFormElement)) return;
  revealsResult = event.target.dataset.submit !== undefined;
  SUBMISSIONS[event.target.dataset.submit ?? ""]?.(fieldsOf(event.target));
  dialog.close();
  drawIn(0);
});

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement) || !target.closest(".filters"))
    return;
  history.replaceState(history.state, "", changed(chosenFilters(target)));
  drawIn(target.type === "search" ? TYPING_PAUSE_MS : 0);
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("popstate", () => drawIn(0));
addEventListener("visibilitychange", () => document.hidden || drawIn(0));
history.scrollRestoration = "manual";
setInterval(drawMasthead, 1000);
drawMasthead();
drawIn(0);
