// What would help, each change with its gain and its command.

import { h } from "../dom.js";
import { dotted, duration, start, time } from "../words.js";
import { command } from "./controls.js";

/** @param {Api.Advice & {forecast?: Api.Forecast | null}} advice @param {Clock} clock */
export function adviceItem({ text, command: line, planned_start, gain_s, finish, finish_gain_s, forecast }, clock) {
  const gain = finish_gain_s ?? gain_s;
  const starts = dotted(
    planned_start ? `Planned start: ${start(planned_start, clock)}` : "It then waits in line, with no planned start",
    forecast && `likely ≈ ${start(forecast.p50, clock)}`,
  );
  return h(
    "li",
    { key: text },
    h("div.heading", null, h("strong", null, text), gain !== null && h("b.gain", null, `${duration(gain)} sooner`)),
    h("p.soft", null, finish ? `All done: ${time(finish, clock)}` : starts),
    command(line),
  );
}
