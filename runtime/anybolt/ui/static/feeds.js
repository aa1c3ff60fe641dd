// A list of entries, newest first, that holds still while one is being read.

import { button, counted, html, say } from "./dom.js";

const KEPT = 40; // of each class, so that calm entries never push out trouble

export class Feed {
  #list = html("div", "feed");
  #empty = html("p", "empty");
  #more = button("small", "", () => this.#close());
  /** @type {Map<string, HTMLDetailsElement>} */
  #waiting = new Map();
  #whyEmpty = "";
  #noun;

  /**
   * @param {HTMLElement} card whose heading gets the count of what waits
   * @param {string} noun
   */
  constructor(card, noun) {
    this.#noun = noun;
    card.querySelector(".heading")?.after(this.#list, this.#empty);
    card.querySelector("h2")?.after(this.#more);
    this.#list.addEventListener("toggle", () => this.#settle(), true);
    this.#list.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !this.#isBeingRead()) return;
      event.stopPropagation();
      this.#close();
    });
    this.#settle();
  }

  /**
   * It takes the place of an entry with the same key.
   * @param {string} key
   * @param {HTMLDetailsElement} entry
   */
  post(key, entry) {
    entry.dataset.key = key;
    const earlier = this.#entries().find((it) => it.dataset.key === key);
    if (earlier) {
      const hadFocus = earlier.contains(document.activeElement);
      entry.open = earlier.open;
      earlier.replaceWith(entry);
      if (hadFocus) entry.querySelector("summary")?.focus({ preventScroll: true });
    } else {
      this.#waiting.set(key, entry);
      const alike = [...this.#waiting].filter(([, it]) => it.className === entry.className);
      if (alike.length > KEPT) this.#waiting.delete(alike[0][0]);
    }
    this.#settle();
  }

  /** @param {string} why it has no entry to show, should that be so */
  explain(why) {
    this.#whyEmpty = why;
    this.#settle();
  }

  /** @param {boolean} hide */
  hideCalm(hide) {
    this.#list.classList.toggle("only-trouble", hide);
    this.#settle();
  }

  clear() {
    this.#waiting.clear();
    this.#list.replaceChildren();
    this.#settle();
  }

  #entries = () => [...this.#list.querySelectorAll("details")];

  #isShown = (/** @type {HTMLElement} */ entry) =>
    !(entry.classList.contains("calm") && this.#list.classList.contains("only-trouble"));

  #isBeingRead = () => this.#entries().some((it) => it.open && this.#isShown(it));

  #close() {
    for (const entry of this.#entries()) entry.open = false;
    this.#settle();
  }

  #settle() {
    if (!this.#isBeingRead()) {
      for (const entry of this.#waiting.values()) {
        this.#list.prepend(entry);
        const alike = this.#entries().filter((it) => it.className === entry.className);
        for (const old of alike.slice(KEPT)) old.remove();
      }
      this.#waiting.clear();
    }
    const count = [...this.#waiting.values()].filter(this.#isShown).length;
    say(this.#more, count ? `Show ${counted(count, `new ${this.#noun}`)}` : "");
    say(this.#empty, this.#entries().some(this.#isShown) ? "" : this.#whyEmpty);
  }
}
