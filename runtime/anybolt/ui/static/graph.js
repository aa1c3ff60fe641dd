// The topology, drawn from left to right, with rates on its edges.

import { brief, percent, svg } from "./dom.js";

/** @import { Component, Edge, Snapshot } from "./api.js" */
/** @typedef {{x: number, y: number, height: number, before: Place[]}} Place */

const WIDTH = 172;
const HEIGHT = 66;
const ACROSS = 116;
const DOWN = 22;
const MARGIN = 14;
const NAME_CHARACTERS = 18;

/**
 * Each component goes one column past its furthest sender. An edge gets a place of its own in
 * each column that it crosses, so it never runs under a box.
 * @param {Snapshot} snapshot
 */
function layOut({ components, edges }) {
  /** @type {Place[][]} */
  const columns = [];
  /** @type {Map<string, {column: number, place: Place}>} */
  const boxes = new Map();
  /** @type {Place[][]} */
  const routes = [];
  const boxOf = (/** @type {string} */ name) => /** @type {any} */ (boxes.get(name));
  /** @type {(column: number, height: number) => Place} */
  const add = (column, height) => {
    const place = { x: MARGIN + column * (WIDTH + ACROSS), y: 0, height, before: [] };
    (columns[column] ??= []).push(place);
    return place;
  };
  for (const { name } of components) {
    const inputs = edges.filter((edge) => edge.target === name);
    const column = Math.max(0, ...inputs.map((edge) => boxOf(edge.source).column + 1));
    const place = add(column, HEIGHT);
    boxes.set(name, { column, place });
    for (const edge of inputs) {
      const route = [boxOf(edge.source).place];
      for (let at = boxOf(edge.source).column + 1; at < column; at++) route.push(add(at, 10));
      route.push(place);
      route.slice(1).forEach((next, index) => next.before.push(route[index]));
      routes[edges.indexOf(edge)] = route;
    }
  }
  const pull = (/** @type {Place} */ { before }) =>
    before.reduce((sum, sender) => sum + sender.y, 0) / (before.length || 1);
  for (const column of columns) {
    column.sort((one, other) => pull(one) - pull(other));
    let floor = -Infinity;
    for (const place of column) {
      place.y = Math.max(pull(place), floor + place.height / 2);
      floor = place.y + place.height / 2 + DOWN;
    }
    const drift = column.reduce((sum, place) => sum + place.y - pull(place), 0) / column.length;
    for (const place of column) place.y -= drift;
  }
  const places = columns.flat();
  const top = Math.min(...places.map((it) => it.y - it.height / 2)) - MARGIN;
  const height = Math.max(...places.map((it) => it.y + it.height / 2)) + MARGIN - top;
  const width = 2 * MARGIN + columns.length * (WIDTH + ACROSS) - ACROSS;
  return { boxes: [...boxes.values()].map((box) => box.place), routes, top, width, height };
}

/**
 * @param {Edge} edge
 * @param {Place[]} route
 * @param {number} shift keeps apart the edges that join the same two components
 */
function drawEdge(edge, route, shift) {
  const last = route.length - 1;
  const ys = route.map((place) => place.y + shift);
  let path = `M${route[0].x + WIDTH},${ys[0]}`;
  for (let at = 1; at <= last; at++) {
    const { x } = route[at];
    path += `C${x - ACROSS / 2},${ys[at - 1]} ${x - ACROSS / 2},${ys[at]} ${x},${ys[at]}`;
    if (at < last) path += `h${WIDTH}`;
  }
  const stream = edge.stream === "default" ? "" : `${edge.stream}, `;
  const [x, y] = [route[last].x - ACROSS / 2, (ys[last - 1] + ys[last]) / 2];
  const label = svg("text", { x, y: y + 4, class: "rate" });
  const group = svg(
    "g",
    { class: "edge" },
    svg("title", {}, `${edge.source} → ${edge.target} (${stream}${edge.grouping})`),
    svg("path", { d: path, class: "track" }),
    svg("path", { d: path, class: "flow" }),
    svg("path", { d: `M${route[last].x},${ys[last]}l-7,-4.5v9z`, class: "arrow" }),
    svg("rect", { x: x - 29, y: y - 10, width: 58, height: 20, rx: 10 }),
    label,
  );
  const update = (/** @type {Edge} */ { rate }) => {
    label.textContent = `${brief(rate)}/s`;
    group.classList.toggle("moving", rate > 0);
  };
  return { group, update };
}

/**
 * @param {Component} component
 * @param {Place} place
 * @param {(name: string) => void} onChoose
 */
function drawBox({ name, role }, place, onChoose) {
  const letters = [...name];
  const short = letters.length > NAME_CHARACTERS ? letters.slice(0, NAME_CHARACTERS - 1) : null;
  const kind = svg("text", { x: 14, y: 42, class: "detail" });
  const load = svg("text", { x: WIDTH - 14, y: 42, class: "detail end" });
  const meter = svg("rect", { x: 14, y: 50, height: 5, rx: 2.5, class: "meter" });
  const flag = svg("text", { x: WIDTH / 2, y: 3.5 });
  const group = svg(
    "g",
    { transform: `translate(${place.x},${place.y - HEIGHT / 2})`, tabindex: 0, role: "button" },
    svg("title", {}, name),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: 10, class: "box" }),
    svg("text", { x: 14, y: 25, class: "name" }, short ? `${short.join("")}…` : name),
    kind,
    load,
    svg("rect", { x: 14, y: 50, width: WIDTH - 28, height: 5, rx: 2.5, class: "meter-track" }),
    meter,
    svg("g", { class: "flag" }, svg("rect", { x: 42, y: -9, width: 88, height: 18, rx: 9 }), flag),
  );
  group.addEventListener("click", () => onChoose(name));
  group.addEventListener("keydown", (event) => event.key === "Enter" && onChoose(name));
  /** @type {(component: Component, chosen: boolean) => void} */
  const update = ({ executors, busy, bottleneck, outage, rates }, chosen) => {
    const down = executors.find((executor) => executor.phase !== "running")?.phase;
    const failing = role === "bolt" && rates.failed > 0 && "failing";
    const alarm = down || (outage && "outage") || (bottleneck && "bottleneck") || failing || "";
    flag.textContent = alarm;
    kind.textContent = executors.length > 1 ? `${role} ×${executors.length}` : role;
    load.textContent = `${percent(busy)} busy`;
    meter.setAttribute("width", `${busy * (WIDTH - 28)}`);
    const mood = alarm === "bottleneck" ? "hot" : alarm && "ill";
    group.setAttribute("class", `node ${role} ${mood} ${chosen ? "chosen" : ""}`);
  };
  return { group, update };
}

/**
 * Draw once, and return the call that keeps the drawing up to date.
 * @param {SVGSVGElement} canvas
 * @param {Snapshot} snapshot
 * @param {(name: string) => void} onChoose
 * @returns {(snapshot: Snapshot, chosen: string) => void}
 */
export function drawGraph(canvas, snapshot, onChoose) {
  const { boxes, routes, top, width, height } = layOut(snapshot);
  const edges = snapshot.edges.map((edge, index, all) => {
    const twins = all.filter((it) => it.source === edge.source && it.target === edge.target);
    const gap = Math.min(24, (HEIGHT - 10) / twins.length);
    return drawEdge(edge, routes[index], (twins.indexOf(edge) - (twins.length - 1) / 2) * gap);
  });
  const nodes = snapshot.components.map((it, index) => drawBox(it, boxes[index], onChoose));
  canvas.setAttribute("viewBox", `0 ${top} ${width} ${height}`);
  canvas.style.maxWidth = `${width}px`;
  canvas.style.minWidth = `${width * 0.7}px`;
  canvas.replaceChildren(...[...edges, ...nodes].map((it) => it.group));
  return (next, chosen) => {
    next.edges.forEach((edge, index) => edges[index].update(edge));
    next.components.forEach((it, index) => nodes[index].update(it, it.name === chosen));
  };
}
