// Asks the server once a second while the page is in view, and shows the answer.

import { choose, chosen, onChoice } from "./address.js";
import { fetchEnding, fetchNames, fetchView, Refusal } from "./api.js";
import { Board } from "./board.js";
import { byId, clock, element, say, sentence } from "./dom.js";
import { picker, showHealth, showNames, showNoFigures } from "./header.js";
import { notify } from "./notices.js";
import { requests } from "./requests.js";

const VIEW_MS = 1000;
const LISTING_MS = 3000;
const NOT_RUNNING = 404;

const onlyTrouble = byId("only-trouble", HTMLInputElement);

/** @type {string[]} */
let running = [];
let name = "";
/** @type {Board | null} */
let board = null;
/** @type {Map<string, number>} by name, the start of the last run whose end was told */
const told = new Map();

/**
 * Repeat a job while the page is in view. The call that is returned starts it over at once, and
 * tells the job that is under way to drop what it gets.
 * @param {(signal: AbortSignal) => Promise<void>} job
 * @param {number} pauseMs
 */
function repeat(job, pauseMs) {
  let current = new AbortController();
  return async () => {
    current.abort();
    const { signal } = (current = new AbortController());
    while (!signal.aborted) {
      if (!document.hidden) await job(signal).catch(reportError);
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
  };
}

/** @type {(verdict: string, why: string, mayAct?: boolean) => void} */
function showTrouble(verdict, why, mayAct = false) {
  const old = board ? ` The figures below are from ${clock(board.shownAt)}.` : "";
  showNoFigures(mayAct ? name : "", verdict, sentence(why) + old);
  element("main").classList.add("stale");
  say(element("blank"), "");
}

/**
 * @param {string} ended the topology's name
 * @param {number} [startedAt] that of the run that was on show
 */
async function tellEnding(ended, startedAt) {
  const ending = await fetchEnding(ended).catch(() => null);
  if (!ending || (startedAt && startedAt !== ending.started_at)) return;
  if (told.get(ended) !== ending.started_at) notify(ended, "end", ending.outcome, ending.time);
  told.set(ended, ending.started_at);
}

const list = repeat(async (signal) => {
  try {
    running = await fetchNames();
  } catch (error) {
    if (!name) showTrouble("no answer", /** @type {Error} */ (error).message);
    return;
  }
  if (signal.aborted) return;
  if (!name && running.length) choose({ topology: running[0] });
  showNames(running, name);
  if (name) return;
  showNoFigures("");
  say(
    element("blank"),
    "No topology is running. Start one with `anybolt run` or `anybolt submit`.",
  );
}, LISTING_MS);

const refresh = repeat(async (signal) => {
  if (!name) return;
  const startedAt = board?.view.snapshot.started_at;
  let view;
  try {
    view = await fetchView(name, board?.lastTree ?? 0);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (signal.aborted) return;
    // A topology that is stuck or suspended can still be killed.
    if (error.status !== NOT_RUNNING)
      return showTrouble("no answer", error.message, !!error.status);
    showTrouble("not running", `the topology ${name} is not running`);
    return tellEnding(name, startedAt);
  }
  if (signal.aborted) return;
  if (!board || startedAt !== view.snapshot.started_at) {
    if (startedAt) tellEnding(name, startedAt);
    board?.close();
    board = new Board(view);
  }
  say(element("blank"), "");
  element("main").hidden = false;
  element("main").classList.remove("stale");
  showHealth(view);
  board.show(view);
}, VIEW_MS);

function followAddress() {
  onlyTrouble.checked = Boolean(chosen("trouble"));
  if (chosen("topology") === name) return board?.redraw();
  name = chosen("topology");
  board?.close();
  board = null;
  element("main").hidden = true;
  say(element("blank"), name && `Asking ${name}…`);
  showNames(running, name);
  showNoFigures(name);
  refresh();
}

picker.onchange = () => choose({ topology: picker.value, component: "" }, true);
onlyTrouble.onchange = () => choose({ trouble: onlyTrouble.checked ? "only" : "" });
element("letter-link").onclick = () => element("letters").scrollIntoView({ block: "center" });
onChoice(followAddress);
addEventListener("resize", () => board?.redraw());
document.addEventListener("visibilitychange", refresh);
requests.addEventListener("over", refresh);
followAddress();
list();
