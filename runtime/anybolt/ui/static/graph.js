// The topology, as boxes that can be chosen, with rates on the edges between them.

import { bar, breakable, brief, button, html, percent, say, svg } from "./dom.js";
import { layOut, WIDTH } from "./layout.js";

/** @import { Component, Edge, Snapshot } from "./api.js" */
/** @import { Place } from "./layout.js" */

const BEND = 50; // of an edge that turns into the next band

/** @type {(target: HTMLElement, x: number, y: number) => void} */
function centre(target, x, y) {
  Object.assign(target.style, { left: `${Math.round(x)}px`, top: `${Math.round(y)}px` });
}

/**
 * @param {Edge} edge
 * @param {Place[]} route
 * @param {(place: Place) => number} heading 1 for to the right, and -1 for to the left
 * @param {number} shift keeps apart the edges that join the same two components
 */
function drawEdge(edge, route, heading, shift) {
  const label = html("span", "rate");
  let [path, arrow] = ["", ""];
  route.slice(1).forEach((to, at) => {
    const from = route[at];
    const [x0, x1] = [from.x + (heading(from) * WIDTH) / 2, to.x - (heading(to) * WIDTH) / 2];
    const [y0, y1] = [from.y + shift, to.y + shift];
    const bend = heading(from) === heading(to) ? (x0 + x1) / 2 : x0 + heading(from) * BEND;
    path += `${at ? "L" : "M"}${x0},${y0}C${bend},${y0} ${bend},${y1} ${x1},${y1}`;
    arrow = `M${x1},${y1}l${-7 * heading(to)},-4.5v9z`;
    centre(label, (x0 + 6 * bend + x1) / 8, (y0 + y1) / 2);
  });
  const stream = edge.stream === "default" ? "" : `${edge.stream}, `;
  label.title = `${edge.source} → ${edge.target} (${stream}${edge.grouping})`;
  const group = svg(
    "g",
    { class: "edge" },
    svg("path", { d: path, class: "bed" }),
    svg("path", { d: path, class: "flow" }),
    svg("path", { d: arrow, class: "arrow" }),
  );
  const update = (/** @type {Edge} */ { rate }) => {
    label.textContent = `${brief(rate)}/s`;
    group.classList.toggle("moving", rate > 0);
  };
  return { group, label, update };
}

/**
 * @param {Component} component
 * @param {(name: string) => void} onChoose
 */
function drawBox({ name, role }, onChoose) {
  const [kind, load, flag] = [html("span", "", role), html("span", ""), html("span", "flag")];
  const track = html("span", "track");
  const box = button("node", "", () => onChoose(name));
  box.style.width = `${WIDTH}px`;
  box.append(
    html("b", "name", ...breakable(name)),
    html("span", "detail", kind, load),
    track,
    flag,
  );
  /** @type {(component: Component, chosen: boolean) => void} */
  const update = ({ executors, busy, bottleneck, outage, rates }, chosen) => {
    const down = executors.find((executor) => executor.phase !== "running")?.phase;
    const failing = role === "bolt" && rates.failed > 0 && "failing";
    const alarm = down || (outage && "outage") || (bottleneck && "bottleneck") || failing || "";
    say(flag, alarm);
    kind.textContent = executors.length > 1 ? `${role} ×${executors.length}` : role;
    load.textContent = `${percent(busy)} busy`;
    track.replaceChildren(bar("", busy));
    box.className = `node ${role} ${alarm === "bottleneck" ? "hot" : alarm && "ill"}`;
    box.ariaPressed = `${chosen}`;
  };
  return { box, update };
}

/**
 * A drawing lasts for as long as this stays the same.
 * @type {(frame: HTMLElement, snapshot: Snapshot) => string}
 */
export const shapeOf = (frame, { components, edges }) =>
  JSON.stringify([
    frame.clientWidth,
    components.map(({ name, role }) => [name, role]),
    edges.map((edge) => ({ ...edge, rate: 0 })),
  ]);

/**
 * Draw once, and return the call that keeps the drawing up to date.
 * @param {HTMLElement} frame
 * @param {Snapshot} snapshot
 * @param {(name: string) => void} onChoose
 * @returns {(snapshot: Snapshot, chosen: string) => void}
 */
export function drawGraph(frame, snapshot, onChoose) {
  const nodes = snapshot.components.map((it) => drawBox(it, onChoose));
  frame.replaceChildren(...nodes.map((it) => it.box));
  const heights = nodes.map((it) => it.box.offsetHeight);
  const { boxes, routes, heading, height } = layOut(snapshot, heights, frame.clientWidth);
  nodes.forEach(({ box }, index) => centre(box, boxes[index].x, boxes[index].y));
  const edges = snapshot.edges.map((edge, index, all) => {
    const twins = all.filter((it) => it.source === edge.source && it.target === edge.target);
    const gap = Math.min(24, (Math.min(...heights) - 10) / twins.length);
    const shift = (twins.indexOf(edge) - (twins.length - 1) / 2) * gap;
    return drawEdge(edge, routes[index], heading, shift);
  });
  frame.style.height = `${height}px`;
  frame.prepend(svg("svg", {}, ...edges.map((it) => it.group)), ...edges.map((it) => it.label));
  return (next, chosen) => {
    next.edges.forEach((edge, index) => edges[index].update(edge));
    next.components.forEach((it, index) => nodes[index].update(it, it.name === chosen));
  };
}
