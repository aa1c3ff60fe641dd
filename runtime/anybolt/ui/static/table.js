// A row for each component, and under it one for each of its executors and tasks.

import { bar, breakable, brief, duration, exact, html, percent, taskName } from "./dom.js";

/** @import { Component, Executor, Load, Snapshot } from "./api.js" */

/** @type {(load: Load, component: Component, label: HTMLElement) => HTMLTableRowElement} */
function row(load, component, label) {
  const { rates, latency } = load;
  const totals = load === component ? component.totals : null;
  const ofBolt = (/** @type {number} */ value) => (component.role === "bolt" ? brief(value) : "–");
  const meter = html("span", "track", bar(component.bottleneck ? "amber" : "blue", load.busy));
  return html(
    "tr",
    totals ? "" : "muted executor",
    label,
    html("td", "", ofBolt(rates.received)),
    html("td", "", brief(rates.emitted)),
    html("td", "", brief(rates.acked)),
    html("td", rates.failed ? "red" : "", brief(rates.failed)),
    html("td", "", latency ? duration(latency.p50) : "–"),
    html("td", "", latency ? duration(latency.p99) : "–"),
    html("td", "", ofBolt(load.queued)),
    html("td", "", brief(load.unsettled)),
    html("td", "busy", percent(load.busy), meter),
    html("td", "acked", totals ? exact(totals.acked) : ""),
    html("td", "", totals ? exact(totals.failed) : ""),
    html("td", "", totals ? exact(totals.retried) : ""),
    html("td", totals?.dead ? "red" : "", totals ? exact(totals.dead) : ""),
    html("td", load.restarts ? "red" : "", exact(load.restarts)),
  );
}

/** @type {(executor: Executor, component: Component) => HTMLTableRowElement[]} */
function taskRows({ task_rates: tasks }, { role }) {
  return (tasks.length > 1 ? tasks : []).map(({ task, received, emitted }) =>
    html(
      "tr",
      "muted task",
      html("th", "", taskName("", task)),
      html("td", "", role === "bolt" ? brief(received) : "–"),
      html("td", "", brief(emitted)),
    ),
  );
}

/** @param {Snapshot} snapshot */
export function drawRows({ components, workers }) {
  const about = (/** @type {Executor} */ { tasks, dialect, worker, phase }) =>
    [
      taskName("", ...tasks),
      dialect,
      workers > 1 && `worker ${worker}`,
      phase !== "running" && phase,
    ]
      .filter(Boolean)
      .join(" · ");
  return components.flatMap((component) => {
    const { executors } = component;
    const label = html("th", "", ...breakable(component.name), " ");
    if (executors.length === 1) label.append(html("small", "muted", about(executors[0])), " ");
    if (component.bottleneck) label.append(html("span", "pill amber", "bottleneck"));
    if (component.outage) label.append(html("span", "pill red", "outage"));
    return [
      row(component, component, label),
      ...executors.flatMap((executor) => [
        ...(executors.length > 1
          ? [row(executor, component, html("th", "", about(executor)))]
          : []),
        ...taskRows(executor, component),
      ]),
    ];
  });
}
