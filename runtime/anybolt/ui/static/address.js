// What the user has chosen. It is kept in the page's address, so Reload and Back bring it back.

/** @typedef {"topology" | "component" | "trouble"} Choice */

const read = () => new URLSearchParams(location.hash.slice(1));

/** @param {Choice} choice */
export const chosen = (choice) => read().get(choice) ?? "";

/**
 * @param {Partial<Record<Choice, string>>} choices an empty one is taken out
 * @param {boolean} isStep Back undoes it
 */
export function choose(choices, isStep = false) {
  const next = read();
  for (const [choice, value] of Object.entries(choices)) {
    if (value) next.set(choice, value);
    else next.delete(choice);
  }
  history[isStep ? "pushState" : "replaceState"](null, "", `#${next}`);
  dispatchEvent(new Event("hashchange"));
}

/** @param {() => void} listener */
export const onChoice = (listener) => addEventListener("hashchange", listener);
