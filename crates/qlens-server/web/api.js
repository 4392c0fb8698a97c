// Asking the server.

import { query } from "./route.js";
import * as viewer from "./viewer.js";

const PATIENCE_MS = 35_000;
/** To the other questions, the server can give everyone the same kept answer. */
const PERSONAL = ["queue", "running", "why", "fit", "shapes", "work", "limits"];

/** The server's "no", with its reason. The status is 0 if it could not be reached. */
export class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }

  /** Whether the same question may get an answer later. */
  get mayPass() {
    return ![400, 401, 404, 413].includes(this.status);
  }
}

/** The viewer's clock may be wrong, and the age of the data must not be. */
let serverLeadMs = 0;
/** @type {Api.SourceSchedule[]} */
export let schedules = [];

export function serverNow() {
  return Date.now() + serverLeadMs;
}

/** @param {string} path @param {string} [body] */
async function request(path, body) {
  const token = viewer.token();
  const response = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    body,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Refusal(0, "the server cannot be reached");
  });
  serverLeadMs = Date.parse(response.headers.get("Date") ?? "") - Date.now() || 0;
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer)
    throw new Refusal(response.status, answer?.error ?? `the server answered ${response.status}`);
  return answer;
}

export async function readSchedules() {
  // A token may be good for several names, so the server is told which is meant.
  const about = await request(`about?${naming(query({}), viewer.typedNames())}`);
  schedules = about.sources;
  viewer.suggestNames(about);
}

/** @param {URLSearchParams} asked @param {Record<string, string>} names */
function naming(asked, names) {
  for (const [kind, name] of Object.entries(names)) asked.append("me", `${kind}:${name}`);
  return asked;
}

/**
 * @template {Question} Q
 * @param {Q} question @param {Params} [params] @param {string} [body]
 * @returns {Promise<Answer<Row<Q>> & Omit<Api.Answers[Q], "rows">>}
 */
export function ask(question, params = {}, body = undefined) {
  const isPersonal = PERSONAL.includes(question) || params.mine || schedules.some((source) => source.own_jobs_only);
  return request(`${question}?${naming(query(params), isPersonal ? viewer.names() : {})}`, body);
}

/** More than any site has. */
export const MOST_POOLS = 5000;

export function askPools() {
  return ask("status", { limit: MOST_POOLS });
}

/**
 * For a part of a page, which can say "no" without taking the rest with it.
 * @template T @param {Promise<T>} asking @returns {Promise<T | Refusal>}
 */
export function orRefusal(asking) {
  return asking.catch((/** @type {unknown} */ error) => {
    if (error instanceof Refusal && ![0, 401].includes(error.status)) return error;
    throw error;
  });
}

/** The text of its last note of this kind. @param {Api.SourceState} source @param {Api.NoteKind} kind */
export function noteOf(source, kind) {
  return source.notes[source.note_kinds.lastIndexOf(kind)];
}

/** @param {Api.SourceState[]} sources @param {string} name @returns {Clock} */
export function clockOf(sources, name) {
  const source = sources.find((source) => source.name === name);
  const takenAt = Date.parse(source?.taken_at ?? "");
  return {
    takenAt,
    now: source?.origin === "live" ? Math.max(takenAt, serverNow()) : takenAt,
    isStale: source?.stale ?? false,
  };
}
