// The server's answers, as anybolt.ui.server gives them.

/**
 * @typedef {object} Load
 * @property {{received: number, emitted: number, acked: number, failed: number}} rates
 * @property {{p50: number, p95: number, p99: number} | null} latency
 * @property {number} queued
 * @property {number} unsettled
 * @property {number} busy
 * @property {number} restarts
 *
 * @typedef {{bytes: number | null, records: number | null, seconds: number | null,
 *   done: number | null, text: string}} Lag
 * @typedef {{time: number | null, held_by: string | null, text: string}} Watermark
 * @typedef {{task: number, received: number, emitted: number}} TaskRates
 * @typedef {Load & {tasks: number[], worker: number, pid: number | null, phase: string,
 *   dialect: string | null, task_rates: TaskRates[]}} Executor
 * @typedef {Load & {name: string, role: string, bottleneck: boolean, outage: string | null,
 *   totals: {acked: number, failed: number, retried: number, dead: number},
 *   executors: Executor[], lag: Lag | null, watermark: Watermark | null}} Component
 * @typedef {{source: string, stream: string, target: string, grouping: string, rate: number}} Edge
 * @typedef {{name: string, state: string, started_at: number, workers: number,
 *   window_secs: number, components: Component[], edges: Edge[],
 *   health: {verdict: string, reason: string}, dead_letters: number,
 *   checkpoint_age_secs: number | null}} Snapshot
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
 * @typedef {{snapshot: Snapshot, healthy: boolean, has_state: boolean, trees: NumberedTree[],
 *   holders: string[], errors: LogLine[], trace_problem: string | null}} View
 *
 * @typedef {{text: string, ok: boolean}} Outcome
 * @typedef {{started_at: number, time: number, outcome: Outcome}} Ending
 *
 * @typedef {{time: string, component: string, values: string, reason: string,
 *   stays: string}} Letter
 * @typedef {{component: string, reason: string, count: number}} LetterGroup
 * @typedef {{waiting: number, groups: LetterGroup[], latest: Letter[]}} Letters
 * @typedef {{bolt?: string, reason?: string}} Selector
 */

const PATIENCE_MS = 5000; // the server answers sooner than this, even for a silent topology

const token = new URLSearchParams(location.search).get("token");

/** Its message is fit to show. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if no answer came
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {object} [body]
 * @param {boolean} [isSlow] it may take any time
 */
async function ask(path, body, isSlow = false) {
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}` },
      body: body && JSON.stringify(body),
      signal: isSlow ? null : AbortSignal.timeout(PATIENCE_MS),
    });
    if (!response.ok) throw new Refusal(await response.text(), response.status);
    return await response.json();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal("the dashboard's server does not answer. Is `anybolt ui` still running?", 0);
  }
}

/** @returns {Promise<string[]>} */
export const fetchNames = () => ask("/api/topologies");

/** @type {(name: string, afterTree: number) => Promise<View>} */
export const fetchView = (name, afterTree) =>
  ask(`/api/view?${new URLSearchParams({ name, after: String(afterTree) })}`);

/** @type {(name: string) => Promise<Ending | null>} */
export const fetchEnding = (name) => ask(`/api/ending?${new URLSearchParams({ name })}`);

/** @type {(name: string, selector: Selector) => Promise<Letters>} */
export const fetchLetters = (name, selector) => ask("/api/letters", { name, ...selector });

/** @type {(name: string, action: string, details: object) => Promise<Outcome>} */
export const act = (name, action, details) =>
  ask("/api/action", { name, action, ...details }, true);
