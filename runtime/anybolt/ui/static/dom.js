// Building the page. Strings only ever become text nodes.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @template {Element} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/** @param {string} id */
export const element = (id) => byId(id, HTMLElement);

/**
 * An element with nothing to say is hidden. One that says the same keeps the user's selection.
 * @type {(target: HTMLElement, text: string) => void}
 */
export function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

/** @type {(className: string, label: string, onClick: () => void) => HTMLButtonElement} */
export const button = (className, label, onClick) =>
  Object.assign(html("button", className, label), { onclick: onClick });

/**
 * A long name is never cut, since its end may be all that tells it apart. It breaks between words.
 * @param {string} name
 */
export const breakable = (name) =>
  name.split(/(?<=[_.])/).flatMap((word, at) => (at ? [html("wbr", ""), word] : [word]));

/**
 * A bar that covers part of its track. Both numbers are shares of the track.
 * @param {string} className
 * @param {number} length
 */
export function bar(className, length, start = 0) {
  const element = html("i", className);
  element.style.left = `${100 * start}%`;
  element.style.width = `${100 * length}%`;
  return element;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const brief = (number) => compact.format(Math.round(number * 10) / 10);

/** @param {number} number */
export const exact = (number) => number.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
export const sentence = (text) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.?…]$|\n/.test(text) ? "" : ".");

/** @param {number} seconds */
export function age(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.floor(seconds / 3600)} h`
    : `${Math.floor(seconds / 86400)} days`;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {number} seconds */
export const duration = (seconds) =>
  seconds < 0.9995 ? `${+(seconds * 1000).toPrecision(2)} ms` : `${+seconds.toFixed(1)} s`;

/** @param {number} time in seconds since the epoch */
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

/** @type {(component: string, ...tasks: number[]) => string} */
export const taskName = (component, ...tasks) => `${component}[${tasks.join(",")}]`;
