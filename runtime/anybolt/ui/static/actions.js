// The life-cycle buttons.

import { act } from "./api.js";
import { byId, html } from "./dom.js";

/** @import { Snapshot } from "./api.js" */

const buttons = byId("actions", HTMLFieldSetElement);
const toggle = byId("toggle", HTMLButtonElement);
const outcome = byId("outcome", HTMLElement);

/** @type {Snapshot | null} */
let current = null;
let acting = false;

/** @param {Snapshot | null} snapshot */
export function offerActions(snapshot) {
  current = snapshot;
  buttons.disabled = acting || !snapshot;
  toggle.textContent = snapshot?.state === "inactive" ? "Activate" : "Deactivate";
}

/** @type {(name: string, action: string, details?: object) => Promise<void>} */
async function carryOut(name, action, details = {}) {
  /** @type {(text: string, bad?: boolean) => void} */
  const say = (text, bad = false) => {
    outcome.textContent = `${name}: ${text}`;
    outcome.classList.toggle("bad", bad);
    outcome.hidden = false;
  };
  acting = true;
  offerActions(current);
  say(`waiting to ${action}…`);
  await act(name, action, details).then(say, (error) => say(error.message, true));
  acting = false;
  offerActions(current);
}

/** @param {string} id */
function confirmed(id) {
  const dialog = byId(id, HTMLDialogElement);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "go"), { once: true });
  });
}

/** @param {Snapshot} snapshot */
async function rebalance({ name, workers, components }) {
  const workersInput = byId("workers", HTMLInputElement);
  const dropState = byId("drop-state", HTMLInputElement);
  workersInput.valueAsNumber = workers;
  dropState.checked = false;
  const inputs = components.map(({ executors }) =>
    Object.assign(html("input", ""), {
      type: "number",
      required: true,
      min: "1",
      max: `${executors.flatMap((executor) => executor.tasks).length}`,
      defaultValue: `${executors.length}`,
    }),
  );
  const labels = components.map((it, at) =>
    html("label", "", `${it.name}: executors, up to ${inputs[at].max}`, inputs[at]),
  );
  byId("executors", HTMLElement).replaceChildren(
    ...labels.filter((_, at) => inputs[at].max !== "1"),
  );
  if (!(await confirmed("rebalance-dialog"))) return;
  const changes = inputs.flatMap((input, at) =>
    input.value === input.defaultValue ? [] : [[components[at].name, input.valueAsNumber]],
  );
  await carryOut(name, "rebalance", {
    workers: workersInput.valueAsNumber,
    executors: Object.fromEntries(changes),
    drop_state: dropState.checked,
  });
}

/** @param {Snapshot} snapshot */
async function kill({ name }) {
  byId("kill-title", HTMLElement).textContent = `Kill ${name}?`;
  if (await confirmed("kill-dialog")) await carryOut(name, "kill");
}

toggle.onclick = () =>
  current && carryOut(current.name, current.state === "inactive" ? "activate" : "deactivate");
byId("rebalance", HTMLElement).onclick = () => current && rebalance(current);
byId("kill", HTMLElement).onclick = () => current && kill(current);
outcome.onclick = () => (outcome.hidden = !acting);
