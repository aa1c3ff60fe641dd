// The server's answers, as anybolt.ui.monitor.View gives them.

/**
 * @typedef {object} Load
 * @property {{received: number, emitted: number, acked: number, failed: number}} rates
 * @property {{p50: number, p95: number, p99: number} | null} latency
 * @property {number} queued
 * @property {number} unsettled
 * @property {number} busy
 * @property {number} restarts
 *
 * @typedef {{task: number, received: number, emitted: number}} TaskRates
 * @typedef {Load & {tasks: number[], worker: number, pid: number | null, phase: string,
 *   dialect: string | null, task_rates: TaskRates[]}} Executor
 * @typedef {Load & {name: string, role: string, bottleneck: boolean, outage: string | null,
 *   totals: {acked: number, failed: number, retried: number, dead: number},
 *   executors: Executor[]}} Component
 * @typedef {{source: string, stream: string, target: string, grouping: string, rate: number}} Edge
 * @typedef {{name: string, state: string, started_at: number, workers: number,
 *   window_secs: number, components: Component[], edges: Edge[]}} Snapshot
 *
 * @typedef {{component: string, task: number, state: string, queued_secs: number | null,
 *   held_secs: number | null, reason: string | null, emitted: Emitted[], omitted: number,
 *   partial: boolean, retries: number, dead_letter: boolean}} Hop
 * @typedef {{component: string, task: number, stream: string, values: string, after_secs: number,
 *   anchors: number, refused: string | null, hops: Hop[]}} Emitted
 * @typedef {{id: string, outcome: string, seconds: number, reason: string | null,
 *   retry_of: string | null, followed: boolean, root: Emitted, origin: Emitted | null,
 *   retries: number, dead_letters: number}} Tree
 * @typedef {{number: number, time: number, tree: Tree}} NumberedTree
 * @typedef {{number: number, time: number, level: string, text: string,
 *   tags: {component?: string, task?: number}}} LogLine
 * @typedef {{snapshot: Snapshot, trees: NumberedTree[], holders: string[], errors: LogLine[]}} View
 */

const token = new URLSearchParams(location.search).get("token");

/**
 * Throws an Error whose message is fit to show.
 * @param {string} path
 * @param {object} [body]
 */
async function ask(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("the dashboard's server does not answer. Is `anybolt ui` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @returns {Promise<string[]>} */
export const fetchNames = () => ask("/api/topologies");

/** @type {(name: string, afterTree: number) => Promise<View>} */
export const fetchView = (name, afterTree) =>
  ask(`/api/view?${new URLSearchParams({ name, after: String(afterTree) })}`);

/** @type {(name: string, action: string, details: object) => Promise<string>} */
export const act = (name, action, details) => ask("/api/action", { name, action, ...details });
