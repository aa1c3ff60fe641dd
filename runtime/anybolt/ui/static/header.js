// The bar that is always in view: which topology this is, and how it is.

import { offerActions } from "./actions.js";
import { age, byId, counted, element, say, sentence } from "./dom.js";

/** @import { View } from "./api.js" */

export const picker = byId("topologies", HTMLSelectElement);

/**
 * The chosen one stays on the list after it has ended.
 * @type {(running: string[], chosen: string) => void}
 */
export function showNames(running, chosen) {
  const names = [...new Set([...running, chosen])].filter(Boolean).sort();
  if (JSON.stringify(names) !== JSON.stringify([...picker.options].map((it) => it.value))) {
    picker.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  picker.value = chosen;
  picker.hidden = !names.length;
  document.title = chosen ? `${chosen} · anybolt` : "anybolt";
}

/** @type {(verdict: string, colour: string, trouble: string) => void} */
function showVerdict(verdict, colour, trouble) {
  say(element("health"), verdict);
  element("health").className = `pill ${colour}`;
  say(element("trouble"), trouble);
}

/** @param {View} view */
export function showHealth({ snapshot, healthy }) {
  const { name, state, health } = snapshot;
  const why = `${health.verdict}: ${health.reason}`;
  showVerdict(health.verdict, healthy ? "green" : "red", healthy ? "" : sentence(why));
  say(element("state"), state === "running" || state === health.verdict ? "" : state);
  const up = `up ${age(Math.max(0, Date.now() / 1000 - snapshot.started_at))}`;
  const facts = [healthy && health.reason, up, counted(snapshot.workers, "worker")];
  say(element("facts"), facts.filter(Boolean).join(" · "));
  offerActions(name, snapshot);
}

/**
 * There are no fresh figures.
 * @param {string} name the topology that the buttons may still act on
 */
export function showNoFigures(name, verdict = "", trouble = "") {
  showVerdict(verdict, "red", trouble);
  for (const id of ["state", "facts", "letter-link"]) say(element(id), "");
  offerActions(name, null);
}
