// The dead letters that wait: their groups, the latest of them, and the ways to work them off.

import { fetchLetters } from "./api.js";
import { breakable, button, counted, element, exact, html, say, sentence } from "./dom.js";
import { carryOut, confirmed } from "./requests.js";

/** @import { Letter, LetterGroup, Letters, Selector } from "./api.js" */

const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const NONE = "None are waiting. A tuple lands here when the worker gives up retrying it.";

/** @type {(group: LetterGroup) => Selector} */
const selectorOf = ({ component, reason }) => ({ bolt: component, reason });

/** @type {(group: LetterGroup) => string} */
const keyOf = (group) => JSON.stringify(selectorOf(group));

/** @param {Letter} letter */
function drawLetter({ time, component, values, reason, stays }) {
  const when = new Date(time);
  return html(
    "li",
    "",
    html("time", "muted", isNaN(+when) ? time : DATES.format(when)),
    html("b", "", ...breakable(component)),
    html("code", "", values),
    html("p", "muted", reason.replace(`bolt '${component}': `, "")),
    stays && html("p", "amber", `It cannot be sent again: ${stays}`),
  );
}

/** The panel, for one run of one topology. */
export class LetterPanel {
  #name;
  #isReading = false;
  #isClosed = false;
  #waiting = 0;
  #chosen = "";
  /** @type {Map<string, {row: HTMLElement, update: (group: LetterGroup) => void}>} */
  #rows = new Map();
  #latest = "";

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
    element("letter-groups").replaceChildren();
    element("letter-list").replaceChildren();
    element("letters-body").hidden = element("letter-actions").hidden = true;
    element("redrive").onclick = () => carryOut(name, "redrive");
    element("discard").onclick = () => this.#discard(this.#waiting, {});
  }

  close() {
    this.#isClosed = true;
  }

  /** @param {number} waiting */
  async show(waiting) {
    this.#waiting = waiting;
    say(element("letter-count"), waiting ? exact(waiting) : "");
    say(element("letter-link"), waiting ? counted(waiting, "dead letter") : "");
    if (!waiting) return this.#draw([], [], NONE);
    if (!this.#rows.size) say(element("letters-empty"), "Reading them…");
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      const { groups, latest } = await this.#read();
      if (this.#waiting) this.#draw(groups, latest, groups.length ? "" : NONE);
    } catch (error) {
      const why = sentence(`they cannot be read now: ${/** @type {Error} */ (error).message}`);
      if (!this.#isClosed) say(element("letters-empty"), why);
    } finally {
      this.#isReading = false;
    }
  }

  /** @returns {Promise<Letters>} with the latest of the chosen group */
  async #read() {
    const all = await fetchLetters(this.#name, {});
    const group = all.groups.find((it) => keyOf(it) === this.#chosen);
    if (group)
      return { ...all, latest: (await fetchLetters(this.#name, selectorOf(group))).latest };
    this.#chosen = "";
    return all;
  }

  /** @type {(groups: LetterGroup[], latest: Letter[], whyEmpty: string) => void} */
  #draw(groups, latest, whyEmpty) {
    if (this.#isClosed) return;
    say(element("letters-empty"), whyEmpty);
    element("letters-body").hidden = element("letter-actions").hidden = !groups.length;
    // A row keeps its place, or a click could land on another group's button.
    const keys = new Set(groups.map(keyOf));
    for (const [key, { row }] of this.#rows) {
      if (keys.has(key)) continue;
      row.remove();
      this.#rows.delete(key);
    }
    for (const group of groups) (this.#rows.get(keyOf(group)) ?? this.#addRow(group)).update(group);
    const among = groups.find((it) => keyOf(it) === this.#chosen)?.count ?? this.#waiting;
    const which = latest.length < among ? `The latest ${latest.length}` : "Each letter";
    say(element("letter-title"), this.#chosen ? `${which} of the chosen group` : which);
    if (this.#latest === JSON.stringify(latest)) return;
    this.#latest = JSON.stringify(latest);
    element("letter-list").replaceChildren(...latest.map(drawLetter).reverse());
  }

  /** @param {LetterGroup} group */
  #addRow(group) {
    const [key, selector, count] = [keyOf(group), selectorOf(group), html("span", "pill red")];
    const pick = button("group", "", () => {
      this.#chosen = this.#chosen === key ? "" : key;
      this.show(this.#waiting);
    });
    pick.append(count, " ", html("b", "", ...breakable(group.component)), " ", group.reason);
    const row = html(
      "li",
      "",
      pick,
      button("small", "Send again", () => carryOut(this.#name, "redrive", selector)),
      button("small danger", "Discard…", () => this.#discard(group.count, selector)),
    );
    const update = (/** @type {LetterGroup} */ now) => {
      group = now;
      count.textContent = exact(now.count);
      pick.ariaPressed = `${this.#chosen === key}`;
    };
    element("letter-groups").append(row);
    this.#rows.set(key, { row, update });
    return { row, update };
  }

  /** @type {(count: number, selector: Selector) => Promise<void>} */
  async #discard(count, selector) {
    const title = `Discard ${counted(count, "dead letter")} of ${this.#name}?`;
    const which = selector.reason
      ? `Those of ${selector.bolt} with the reason “${selector.reason}”`
      : "All of them";
    const text = `${which} are deleted for good, with any that come before you confirm.`;
    if (await confirmed(title, text, "Discard")) await carryOut(this.#name, "discard", selector);
  }
}
