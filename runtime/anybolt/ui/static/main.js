// Asks the server once a second while the page is in view, and shows the answer.

import { offerActions } from "./actions.js";
import { fetchNames, fetchView } from "./api.js";
import { drawCharts, HISTORY_SECS } from "./charts.js";
import { byId, html } from "./dom.js";
import { postError, postTree } from "./feeds.js";
import { drawGraph } from "./graph.js";
import { drawRows } from "./table.js";

/** @import { Snapshot, View } from "./api.js" */
/** @import { Moment } from "./charts.js" */

const ROUND_MS = 1000;
const ROUNDS_BETWEEN_LISTINGS = 5;

const element = (/** @type {string} */ id) => byId(id, HTMLElement);
const picker = byId("topologies", HTMLSelectElement);

/** What the page shows of one run of one topology. */
class Board {
  /** @type {Moment[]} */
  #history = [];
  #lastError = 0;
  #chosen;
  #updateGraph;
  lastTree = 0;

  /** @param {Snapshot} snapshot */
  constructor(snapshot) {
    this.snapshot = snapshot;
    this.#chosen = snapshot.components[0].name;
    this.#updateGraph = drawGraph(byId("graph", SVGSVGElement), snapshot, (name) => {
      this.#chosen = name;
      this.#drawChoice();
    });
    element("trees").replaceChildren();
    element("errors").replaceChildren();
    document.title = `${snapshot.name} · anybolt`;
  }

  /** @param {View} view */
  show({ snapshot, trees, holders, errors }) {
    const time = Date.now() / 1000;
    // The very first reading has no rates.
    this.#history = this.#history.filter(
      (moment) => this.snapshot.window_secs && time - moment.time < HISTORY_SECS,
    );
    this.#history.push({ time, components: snapshot.components });
    this.snapshot = snapshot;
    this.#drawChoice();
    const minutes = Math.max(0, Math.floor((time - snapshot.started_at) / 60));
    const up = minutes < 120 ? `${minutes || "under 1"} min` : `${Math.floor(minutes / 60)} h`;
    const workers = snapshot.workers === 1 ? "1 worker" : `${snapshot.workers} workers`;
    element("facts").textContent = `up ${up} · ${workers}`;
    element("components").replaceChildren(...drawRows(snapshot));
    element("holders").replaceChildren(...holders.map((text) => html("li", "", text)));
    for (const numbered of trees) {
      postTree(element("trees"), numbered);
      this.lastTree = numbered.number;
    }
    for (const line of errors.filter((it) => it.number > this.#lastError)) {
      postError(element("errors"), line);
      this.#lastError = line.number;
    }
  }

  #drawChoice() {
    const index = this.snapshot.components.findIndex((it) => it.name === this.#chosen);
    this.#updateGraph(this.snapshot, this.#chosen);
    element("charts").replaceChildren(...drawCharts(this.#history, index));
  }
}

/** @type {Board | null} */
let board = null;

async function listTopologies() {
  const names = await fetchNames();
  if (JSON.stringify(names) !== JSON.stringify([...picker.options].map((it) => it.value))) {
    const chosen = picker.value;
    picker.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  picker.hidden = !names.length;
  if (!names.length) throw new Error("no topology is running. Start one with `anybolt run`.");
}

async function refresh() {
  const name = picker.value;
  const view = await fetchView(name, board?.snapshot.name === name ? board.lastTree : 0);
  const { snapshot } = view;
  if (board?.snapshot.name !== name || board.snapshot.started_at !== snapshot.started_at) {
    board = new Board(snapshot);
  }
  board.show(view);
  return snapshot;
}

/** @type {(snapshot: Snapshot | null, trouble: string) => void} */
function showState(snapshot, trouble) {
  const state = element("state");
  state.textContent = snapshot?.state ?? "";
  state.className = `pill ${snapshot?.state === "running" ? "green" : "amber"}`;
  state.hidden = element("facts").hidden = !snapshot;
  element("trouble").textContent = trouble;
  element("trouble").hidden = !trouble;
  element("main").hidden = !board;
  element("main").classList.toggle("stale", !snapshot);
  offerActions(snapshot);
}

const onlyTrouble = byId("only-trouble", HTMLInputElement);
onlyTrouble.onchange = () => element("trees").classList.toggle("only-trouble", onlyTrouble.checked);

for (let round = 0; ; await new Promise((resolve) => setTimeout(resolve, ROUND_MS))) {
  if (document.hidden) continue;
  try {
    if (round++ % ROUNDS_BETWEEN_LISTINGS === 0) await listTopologies();
    showState(await refresh(), "");
  } catch (error) {
    showState(null, /** @type {Error} */ (error).message);
    round = 0;
  }
}
