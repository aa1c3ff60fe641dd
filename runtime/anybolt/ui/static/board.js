// What the page shows of one run of one topology. A reload may change its components.

import { choose, chosen } from "./address.js";
import { drawCharts, HISTORY_SECS } from "./charts.js";
import { breakable, element, html } from "./dom.js";
import { drawError, drawTree } from "./entries.js";
import { Feed } from "./feeds.js";
import { drawGraph, shapeOf } from "./graph.js";
import { LetterPanel } from "./letters.js";
import { drawProgress } from "./progress.js";
import { drawRows } from "./table.js";

/** @import { Snapshot, View } from "./api.js" */
/** @import { Moment } from "./charts.js" */

const trees = new Feed(element("trees"), "tree");
const errors = new Feed(element("errors"), "line");

/** @param {View} view */
function whyNoTrees({ snapshot, trace_problem: problem }) {
  if (problem) return `Tuples cannot be followed now: ${problem}.`;
  if (chosen("trouble")) return "No sampled tuple has had trouble. “Only trouble” hides the rest.";
  if (snapshot.state !== "running") return `It is ${snapshot.state}, so its spouts emit nothing.`;
  return snapshot.components.some((it) => it.role === "spout" && it.rates.emitted)
    ? "None has been sampled yet. Only tracked tuples, which a spout emits with an id, have trees."
    : "Its spouts are emitting nothing just now.";
}

export class Board {
  /** @type {Moment[]} */
  #history = [];
  #lastError = 0;
  #shape = "";
  /** @type {(snapshot: Snapshot, chosen: string) => void} */
  #updateGraph = () => {};
  #letters;
  lastTree = 0;
  shownAt = 0;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.#letters = new LetterPanel(view.snapshot.name);
    trees.clear();
    errors.clear();
    errors.explain("It has logged no error or warning.");
  }

  close() {
    this.#letters.close();
  }

  /** @param {View} view */
  show(view) {
    const { snapshot } = (this.view = view);
    const time = (this.shownAt = Date.now() / 1000);
    const components = new Map(snapshot.components.map((it) => [it.name, it]));
    this.#history = this.#history.filter((moment) => time - moment.time < HISTORY_SECS);
    this.#history.push({ time, components });
    this.redraw();
    element("progress").replaceChildren(...drawProgress(view));
    element("components").replaceChildren(...drawRows(snapshot));
    element("holders").replaceChildren(...view.holders.map((text) => html("li", "", text)));
    this.#letters.show(snapshot.dead_letters);
    for (const numbered of view.trees) {
      trees.post(numbered.tree.id, drawTree(numbered));
      this.lastTree = numbered.number;
    }
    for (const line of view.errors.filter((it) => it.number > this.#lastError)) {
      errors.post(`${line.number}`, drawError(line));
      this.#lastError = line.number;
    }
  }

  /** Draw what depends on the user's choices, or on the width of the window. */
  redraw() {
    const [{ snapshot }, frame] = [this.view, element("graph")];
    const { components } = snapshot;
    const component = components.find((it) => it.name === chosen("component")) ?? components[0];
    if (this.#shape !== shapeOf(frame, snapshot)) {
      this.#shape = shapeOf(frame, snapshot);
      this.#updateGraph = drawGraph(frame, snapshot, (name) => choose({ component: name }));
    }
    this.#updateGraph(snapshot, component.name);
    element("charted").replaceChildren(...breakable(component.name));
    element("charts").replaceChildren(...drawCharts(this.#history, component));
    trees.hideCalm(Boolean(chosen("trouble")));
    trees.explain(whyNoTrees(this.view));
  }
}
