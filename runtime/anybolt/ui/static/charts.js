// The last minutes of one component, as small charts.

import { age, brief, duration, html, svg } from "./dom.js";

/** @import { Component } from "./api.js" */
/** @typedef {{time: number, components: Map<string, Component>}} Moment */
/** @typedef {[label: string, colour: string, read: (it: Component) => number | undefined]} Series */
/** @typedef {{title: string, format: (value: number) => string, series: Series[],
 *   role?: string}} Chart */

export const HISTORY_SECS = 300;
const SHORTEST_SPAN_SECS = 20;
const LONGEST_GAP_SECS = 5;

/** @type {Chart[]} */
const CHARTS = [
  {
    title: "Tuples a second",
    format: brief,
    series: [
      ["in", "teal", (it) => it.rates.received],
      ["out", "blue", (it) => it.rates.emitted],
    ],
  },
  {
    title: "Verdicts a second",
    format: brief,
    series: [
      ["acked", "green", (it) => it.rates.acked],
      ["failed", "red", (it) => it.rates.failed],
    ],
  },
  {
    title: "Latency",
    format: duration,
    series: [
      ["p50", "blue", (it) => it.latency?.p50],
      ["p99", "amber", (it) => it.latency?.p99],
    ],
  },
  {
    title: "Lag",
    role: "spout",
    format: age,
    series: [["behind", "amber", (it) => it.lag?.seconds ?? undefined]],
  },
  {
    title: "Backlog",
    role: "bolt",
    format: brief,
    series: [
      ["queued", "amber", (it) => it.queued],
      ["held", "teal", (it) => it.unsettled],
    ],
  },
];

/**
 * Runs of points, broken where there is no value or the page was not looking.
 * @param {number[]} times
 * @param {(number | undefined)[]} values
 */
function runsOf(times, values) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  values.forEach((value, at) => {
    if (value === undefined || times[at] - times[at - 1] > LONGEST_GAP_SECS) runs.push([]);
    if (value !== undefined) runs[runs.length - 1].push([times[at], value]);
  });
  return runs.filter((run) => run.length > 1);
}

/**
 * @param {Moment[]} history
 * @param {Component} component a reload may have added it since the history began
 */
export function drawCharts(history, component) {
  const past = history.map((moment) => moment.components.get(component.name));
  const charts = CHARTS.filter(({ role }) => !role || role === component.role);
  const times = history.map((moment) => moment.time);
  const end = times[times.length - 1];
  const span = Math.max(end - times[0], SHORTEST_SPAN_SECS);
  return charts.map(({ title, format, series }) => {
    const all = series.map(([, , read]) => past.map((it) => it && read(it)));
    const peak = Math.max(...all.flat().map((value) => value ?? 0));
    const canvas = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
    const legend = html("div", "legend");
    series.forEach(([label, colour], at) => {
      if (component.role === "spout" && label === "in") return;
      const latest = all[at].at(-1);
      const figure = html("b", "", latest === undefined ? "–" : format(latest));
      legend.append(html("span", colour, figure, ` ${label}`));
      for (const run of runsOf(times, all[at])) {
        const xs = run.map(([time]) => 100 - (100 * (end - time)) / span);
        const line = run.map(([, value], i) => `${xs[i]},${98 - (92 * value) / (peak || 1)}`);
        const area = `${xs[0]},100 ${line.join(" ")} ${xs.at(-1)},100`;
        canvas.append(
          svg("polygon", { points: area, class: colour }),
          svg("polyline", { points: line.join(" "), class: colour }),
        );
      }
    });
    const axis = [`${age(span)} ago`, `peak ${format(peak)}`];
    return html(
      "div",
      "chart",
      html("h3", "", title),
      legend,
      canvas,
      html("div", "axis", ...axis.map((text) => html("span", "", text))),
    );
  });
}
