// Where the graph's boxes and edges go. Nothing is ever scaled down or out of sight.

/** @import { Snapshot } from "./api.js" */
/** @typedef {{column: number, x: number, y: number, height: number, before: Place[]}} Place */

export const WIDTH = 176;
const WIDEST_GAP = 116;
const NARROWEST_GAP = 72;
const TURN = 68; // room at the side, for edges that go down to the next band
const MARGIN = 14;
const DOWN = 20;
const BETWEEN_BANDS = 30;

/**
 * Each component goes one column past its furthest sender. An edge gets a place of its own in
 * each column that it crosses, so it never runs under a box.
 * @param {Snapshot} snapshot
 * @param {number[]} heights of the components' boxes
 */
function intoColumns({ components, edges }, heights) {
  /** @type {Place[][]} */
  const columns = [];
  /** @type {Map<string, Place>} */
  const boxes = new Map();
  /** @type {Place[][]} */
  const routes = [];
  const boxOf = (/** @type {string} */ name) => /** @type {Place} */ (boxes.get(name));
  /** @type {(column: number, height: number) => Place} */
  const add = (column, height) => {
    const place = { column, x: 0, y: 0, height, before: [] };
    (columns[column] ??= []).push(place);
    return place;
  };
  components.forEach(({ name }, index) => {
    const inputs = edges.filter((edge) => edge.target === name);
    const column = Math.max(0, ...inputs.map((edge) => boxOf(edge.source).column + 1));
    boxes.set(name, add(column, heights[index]));
    for (const edge of inputs) {
      const route = [boxOf(edge.source)];
      for (let at = route[0].column + 1; at < column; at++) route.push(add(at, 10));
      route.push(boxOf(name));
      route.slice(1).forEach((next, step) => next.before.push(route[step]));
      routes[edges.indexOf(edge)] = route;
    }
  });
  return { columns, boxes: [...boxes.values()], routes };
}

/**
 * Put each place as nearly level with its senders as the others allow.
 * @param {Place[]} column
 */
function stack(column) {
  const pull = (/** @type {Place} */ { before }) =>
    before.reduce((sum, sender) => sum + sender.y, 0) / (before.length || 1);
  column.sort((one, other) => pull(one) - pull(other));
  let floor = -Infinity;
  for (const place of column) {
    place.y = Math.max(pull(place), floor + place.height / 2);
    floor = place.y + place.height / 2 + DOWN;
  }
  const drift = column.reduce((sum, place) => sum + place.y - pull(place), 0) / column.length;
  for (const place of column) place.y -= drift;
}

/**
 * Columns that do not fit go on in a band below, which runs the other way.
 * A place's `x` and `y` are its middle.
 * @param {Snapshot} snapshot
 * @param {number[]} heights of the components' boxes
 * @param {number} width that there is room for
 */
export function layOut(snapshot, heights, width) {
  const { columns, boxes, routes } = intoColumns(snapshot, heights);
  columns.forEach(stack);
  const fitting = (/** @type {number} */ side) =>
    Math.max(1, Math.floor((width - 2 * side + NARROWEST_GAP) / (WIDTH + NARROWEST_GAP)));
  const side = columns.length <= fitting(2) ? 2 : TURN;
  const across = Math.min(columns.length, fitting(side));
  const gap = Math.min(WIDEST_GAP, (width - 2 * side - across * WIDTH) / (across - 1 || 1));
  const left = (width - (across - 1) * (WIDTH + gap)) / 2;
  const runsBack = (/** @type {Place} */ place) => Math.floor(place.column / across) % 2 === 1;
  let floor = MARGIN;
  for (let first = 0; first < columns.length; first += across) {
    const band = columns.slice(first, first + across).flat();
    const shift = floor - Math.min(...band.map((it) => it.y - it.height / 2));
    for (const place of band) {
      const step = place.column - first;
      place.x = left + (runsBack(place) ? across - 1 - step : step) * (WIDTH + gap);
      place.y += shift;
    }
    floor = Math.max(...band.map((it) => it.y + it.height / 2)) + BETWEEN_BANDS;
  }
  const heading = (/** @type {Place} */ place) => (runsBack(place) ? -1 : 1);
  return { boxes, routes, heading, height: floor - BETWEEN_BANDS + MARGIN / 2 };
}
