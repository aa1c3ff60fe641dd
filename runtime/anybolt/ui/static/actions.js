// The life-cycle buttons. They are always aimed at the topology that is chosen.

import { breakable, byId, element, html } from "./dom.js";
import { askFirst, carryOut, confirmed } from "./requests.js";

/** @import { Snapshot } from "./api.js" */

/** @type {(value: number) => HTMLInputElement} */
const counter = (value) =>
  Object.assign(html("input", ""), {
    type: "number",
    required: true,
    min: "1",
    defaultValue: `${value}`,
  });

/** @param {Snapshot} snapshot */
function rebalance({ name, workers, components }) {
  const workersInput = counter(workers);
  const inputs = components.map(({ executors }) => counter(executors.length));
  element("counts").replaceChildren(
    html("label", "", "Workers", workersInput),
    html("h3", "", "Executors"),
    ...components.map((it, at) =>
      html("label", "", html("span", "", ...breakable(it.name)), inputs[at]),
    ),
  );
  askFirst(name, "rebalance", () => {
    const changes = inputs.flatMap((input, at) =>
      input.value === input.defaultValue ? [] : [[components[at].name, input.valueAsNumber]],
    );
    return { workers: workersInput.valueAsNumber, executors: Object.fromEntries(changes) };
  });
}

/** @param {string} name */
function reload(name) {
  element("counts").replaceChildren(); // a hidden field that is not valid would block the form
  askFirst(name, "reload", () => ({}));
}

/** @param {string} name */
async function kill(name) {
  const text = "Its spouts stop, it drains and cleans up, and then it ends.";
  if (await confirmed(`Kill ${name}?`, text, "Kill")) await carryOut(name, "kill");
}

/**
 * @param {string} name empty if there is nothing to act on
 * @param {Snapshot | null} snapshot null until the first has come
 */
export function offerActions(name, snapshot) {
  const isInactive = snapshot?.state === "inactive";
  byId("actions", HTMLFieldSetElement).disabled = !name;
  byId("rebalance", HTMLButtonElement).disabled = !snapshot;
  element("toggle").textContent = isInactive ? "Activate" : "Deactivate";
  element("toggle").onclick = () => carryOut(name, isInactive ? "activate" : "deactivate");
  element("rebalance").onclick = () => snapshot && rebalance(snapshot);
  element("reload").onclick = () => reload(name);
  element("kill").onclick = () => kill(name);
}
