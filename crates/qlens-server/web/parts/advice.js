// What would help, each change with its gain and its command.

import { h } from "../dom.js";
import { duration, start, time } from "../words.js";
import { command } from "./controls.js";

/** @param {Api.Advice} advice @param {Clock} clock */
export function adviceItem({ text, command: line, planned_start, gain_s, finish, finish_gain_s }, clock) {
  const gain = finish_gain_s ?? gain_s;
  const starts = planned_start
    ? `Planned start: ${start(planned_start, clock)}`
    : "It then waits in line, with no planned start";
  return h(
    "li",
    { key: text },
    h("div.heading", null, h("strong", null, text), gain !== null && h("b.gain", null, `${duration(gain)} sooner`)),
    h("p.soft", null, finish ? `All done: ${time(finish, clock)}` : starts),
    command(line),
  );
}
