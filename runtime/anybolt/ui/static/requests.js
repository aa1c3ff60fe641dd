// Asking a topology to do something, at once or through a dialog, and telling what came of it.

import { act } from "./api.js";
import { byId, say, sentence } from "./dom.js";
import { notify, withdraw } from "./notices.js";

/** @import { Outcome } from "./api.js" */

/** Tells of each request that is over, since the figures on the page are then out of date. */
export const requests = new EventTarget();

/**
 * A topology's advice names the command line's options. These are the forms' fields for them.
 * @param {string} advice
 */
const inOwnTerms = (advice) =>
  advice
    .replace(/\b(a)dd `?--drop-state`?/gi, (_, a) => `${a === "A" ? "T" : "t"}ick --drop-state`)
    .replace(/`?--drop-state`?/g, "“Accept losses”")
    .replace(/`?--wait`?/g, "“Time to drain”");

/** @type {(name: string, action: string, details: object) => Promise<Outcome & {refused?: true}>} */
async function send(name, action, details) {
  notify(name, "action", { text: `waiting to ${action}…`, ok: true });
  try {
    return await act(name, action, details);
  } catch (error) {
    return { text: inOwnTerms(/** @type {Error} */ (error).message), ok: false, refused: true };
  } finally {
    withdraw(name, "action");
    requests.dispatchEvent(new Event("over"));
  }
}

/** @type {(name: string, action: string, details?: object) => Promise<void>} */
export async function carryOut(name, action, details = {}) {
  const outcome = await send(name, action, details);
  notify(name, action === "kill" && !outcome.refused ? "end" : "action", outcome);
}

/** @type {(id: string, title: string) => HTMLDialogElement} */
function open(id, title) {
  const dialog = byId(id, HTMLDialogElement);
  dialog.querySelector("h2")?.replaceChildren(title);
  dialog.returnValue = "";
  dialog.showModal();
  return dialog;
}

/** @type {(title: string, text: string, verb: string) => Promise<boolean>} */
export function confirmed(title, text, verb) {
  say(byId("confirm-text", HTMLElement), text);
  say(byId("confirm-go", HTMLElement), verb);
  const dialog = open("confirm-dialog", title);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "go"), { once: true });
  });
}

/**
 * The dialog stays open through a refusal, so that the advice can be followed.
 * @param {string} name
 * @param {"rebalance" | "reload"} action
 * @param {() => object} read what the dialog's own fields hold
 */
export function askFirst(name, action, read) {
  const verb = action === "reload" ? "Reload" : "Rebalance";
  const [go, refusal] = [byId("restart-go", HTMLElement), byId("refusal", HTMLElement)];
  const [wait, dropState] = [byId("wait", HTMLInputElement), byId("drop-state", HTMLInputElement)];
  const form = byId("restart-form", HTMLFormElement);
  form.className = action;
  [wait.value, dropState.checked, go.ariaDisabled] = ["", false, "false"];
  say(go, verb);
  say(refusal, "");
  const dialog = open("restart-dialog", `${verb} ${name}`);
  /** @param {SubmitEvent} event */
  const submit = async (event) => {
    if (event.submitter !== go) return;
    event.preventDefault();
    if (go.ariaDisabled === "true") return;
    go.ariaDisabled = "true";
    say(refusal, "");
    const options = { drop_state: dropState.checked, wait: wait.value ? wait.valueAsNumber : null };
    const outcome = await send(name, action, { ...read(), ...options });
    const isStillOpen = dialog.open && form.onsubmit === submit;
    if (isStillOpen && outcome.refused) {
      go.ariaDisabled = "false";
      say(refusal, sentence(outcome.text));
      refusal.scrollTop = refusal.scrollHeight; // the advice, or a traceback's cause, comes last
      return;
    }
    if (isStillOpen) dialog.close();
    notify(name, "action", outcome);
  };
  form.onsubmit = submit;
}
