// Messages that stay in view, wherever the page is scrolled, until they are closed.

import { button, clock, element, html, sentence } from "./dom.js";

/** @import { Outcome } from "./api.js" */
/** @typedef {"action" | "end"} Topic */

/** @type {(name: string, topic: Topic) => void} */
export function withdraw(name, topic) {
  for (const notice of element("notices").querySelectorAll("div")) {
    if (notice.dataset.key === `${topic} ${name}`) notice.remove();
  }
}

/**
 * It replaces the topology's last notice on that topic.
 * @type {(name: string, topic: Topic, outcome: Outcome, time?: number) => void}
 */
export function notify(name, topic, { text, ok }, time = Date.now() / 1000) {
  const close = button("small", "Close", () => notice.remove());
  const notice = html(
    "div",
    `notice ${ok ? "" : "bad"}`,
    html("b", "", name),
    html("time", "muted", clock(time)),
    close,
    html("p", "", sentence(text)),
  );
  notice.dataset.key = `${topic} ${name}`;
  withdraw(name, topic);
  element("notices").prepend(notice);
  element("notices").scrollTop = 0;
}

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) {
    element("notices").firstElementChild?.remove();
  }
});
