// Numbers and times as they are read, the same way as in the terminal.

const DAY_MS = 86_400_000;
const UNITS = { gpu: "GPU", cpu: "CPU", runner: "runner" };
/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const hourOf = format({ hour: "2-digit", minute: "2-digit" });
const weekdayOf = format({ weekday: "short" });
const dateOf = format({ day: "numeric", month: "short" });
export const fullTime = format({ dateStyle: "medium", timeStyle: "short" });

/** Unknown is never zero. @param {Count | undefined} value */
export function number(value) {
  return value === null || value === undefined ? "?" : value.toLocaleString("en", { maximumFractionDigits: 0 });
}

/** @param {Count} value @param {string} noun */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {Api.Unit} unit */
export function noun(unit) {
  return UNITS[unit];
}

/** @param {Count | undefined} value */
export function decimal(value) {
  if (value === null || value === undefined) return "";
  return value > 0 && value < 0.001 ? value.toExponential(1) : value.toFixed(value < 10 ? 3 : 1);
}

/** A part of a whole, in per cent. @param {Count} value */
export function part(value) {
  return value === null ? "" : `${number(value * 100)}%`;
}

/** The two largest units. @param {Count} seconds */
export function duration(seconds) {
  if (seconds === null) return "";
  const minutes = Math.floor(Math.max(seconds, 0) / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${Math.floor(Math.max(seconds, 0))}s`;
  if (hours === 0) return `${minutes}m`;
  if (hours < 24) return minutes % 60 ? `${hours}h ${minutes % 60}m` : `${hours}h`;
  return hours % 24 ? `${Math.floor(hours / 24)}d ${hours % 24}h` : `${hours / 24}d`;
}

/** Rounded down, so that the figure can be asked for. @param {number} mebibytes */
export function memory(mebibytes) {
  const isWhole = mebibytes >= 10_240 || (mebibytes > 0 && mebibytes % 1024 === 0);
  return isWhole ? `${Math.floor(mebibytes / 1024)}G` : `${mebibytes}M`;
}

/** A weekday only where it cannot be mistaken for last week's or next week's. @param {number} at @param {number} now */
export function day(at, now) {
  return at > now && at - now < 6 * DAY_MS ? weekdayOf(at) : dateOf(at);
}

/** In the viewer's zone. @param {Api.Instant | number} instant @param {Clock} clock */
export function time(instant, clock) {
  const at = new Date(instant).getTime();
  const isToday = new Date(at).toDateString() === new Date(clock.now).toDateString();
  return isToday ? hourOf(at) : `${day(at, clock.now)} ${hourOf(at)}`;
}

/** A start, which is "now" only if the data is fresh. @param {Api.Instant} instant @param {Clock} clock */
export function start(instant, clock) {
  return Date.parse(instant) <= clock.takenAt && !clock.isStale ? "now" : time(instant, clock);
}

/** @param {Api.Instant} instant @param {Clock} clock */
export function secondsTo(instant, clock) {
  return (Date.parse(instant) - clock.now) / 1000;
}

/** @param {Api.Instant} instant @param {Clock} clock */
export function fromNow(instant, clock) {
  return secondsTo(instant, clock) > 0 ? `in ${duration(secondsTo(instant, clock))}` : "";
}

/** @param {string} code */
export function spaced(code) {
  return code.replaceAll("_", " ");
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

/** @param {...(string | null | undefined | false | 0)} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** `12, 13 and 14`, with those past the sixth counted. @param {string[]} items */
export function listed(items) {
  const shown = items.length > 6 ? [...items.slice(0, 6), `${number(items.length - 6)} more`] : items;
  return new Intl.ListFormat("en-GB").format(shown);
}

/** Whether a job still holds its nodes, but does not run. @param {{reason?: Api.Reason | null}} job */
export function hasStopped({ reason }) {
  return reason?.code === "suspended" || reason?.code === "completing";
}
