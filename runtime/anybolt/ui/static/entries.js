// A tuple tree or an error, as an entry that can be opened.

import { bar, breakable, clock, duration, exact, html, taskName } from "./dom.js";

/** @import { Emitted, Hop, LogLine, NumberedTree } from "./api.js" */
/** @typedef {{depth: number, label: (Node | string)[], spans: [string, number, number][]}} Step */

/** @type {Record<string, string>} */
const COLOURS = {
  acked: "green",
  failed: "red",
  "timed out": "red",
  error: "red",
  open: "amber",
  held: "amber",
  "taken back": "amber",
  warning: "amber",
};

/** @type {(emitted: Emitted, depth: number, start: number) => Step[]} */
function stepsOfTuple(emitted, depth, start) {
  const notes = [
    emitted.stream !== "default" && `on ${emitted.stream}`,
    emitted.anchors > 1 && `anchored to ${exact(emitted.anchors)} tuples`,
    emitted.refused && `refused: ${emitted.refused}`,
  ];
  const label = [html("code", "", emitted.values), ` ${notes.filter(Boolean).join(", ")}`];
  let end = start;
  const hops = emitted.hops.flatMap((hop) => {
    const from = hop.retries ? end : start;
    end = from + (hop.queued_secs ?? 0) + (hop.held_secs ?? 0);
    return stepsOfHop(hop, depth + 1, from);
  });
  return [{ depth, label, spans: [] }, ...hops];
}

/** @type {(hop: Hop, depth: number, start: number) => Step[]} */
function stepsOfHop(hop, depth, start) {
  const [queued, held, colour] = [hop.queued_secs ?? 0, hop.held_secs ?? 0, COLOURS[hop.state]];
  const notes = [
    hop.held_secs !== null && duration(held),
    hop.retries && `retry ${hop.retries}`,
    hop.queued_secs !== null && `queued ${duration(queued)}`,
  ];
  const label = [
    html("b", "", taskName(hop.component, hop.task)),
    html("span", colour ?? "muted", ` ${hop.state === "held" ? "still holds it" : hop.state}`),
    html("span", "muted", ` ${notes.filter(Boolean).join(", ")}`),
    hop.dead_letter ? html("span", "red", ", a dead letter") : "",
    hop.reason ? `: ${hop.reason}` : "",
  ];
  /** @type {Step} */
  const step = {
    depth,
    label,
    spans: [
      ["grey", start, queued],
      [colour ?? "grey", start + queued, held],
    ],
  };
  const below = hop.emitted.flatMap((it) =>
    stepsOfTuple(it, depth + 1, start + queued + it.after_secs),
  );
  if (hop.omitted || hop.partial) {
    const more = `and ${hop.partial ? "perhaps" : exact(hop.omitted)} more, not followed`;
    below.push({ depth: depth + 1, label: [html("span", "muted", more)], spans: [] });
  }
  return [step, ...below];
}

/** @type {(time: number, badge: string, who: string, gist: string) => HTMLElement} */
function summary(time, badge, who, gist) {
  return html(
    "summary",
    "",
    html("time", "muted", clock(time)),
    html("span", `pill ${COLOURS[badge]}`, badge),
    html("b", "", ...breakable(who)),
    html("code", "gist", gist),
  );
}

/** @param {NumberedTree} numbered */
export function drawTree({ time, tree }) {
  const { root, origin } = tree;
  const retried = tree.retry_of !== null || tree.retries > 0;
  const values = root.values || "(its values were not kept)";
  const top = summary(time, tree.outcome, taskName(root.component, root.task), values);
  if (retried) top.append(html("span", "pill", "retry"));
  if (tree.dead_letters) top.append(html("span", "pill red", "dead letter"));
  top.append(html("span", "took", duration(tree.seconds)));
  const notes = [
    tree.reason,
    tree.retry_of !== null && `A retry, after: ${tree.retry_of}`,
    origin && `It comes from ${taskName(origin.component, origin.task)}'s ${origin.values}`,
    !tree.followed && "It was not in the sample, so the rest of its way is unknown.",
    !root.values && "It was emitted before this page began to look, or too many came after it.",
  ];
  const steps = stepsOfTuple(root, 0, 0);
  const ends = steps.flatMap((step) => step.spans.map(([, start, length]) => start + length));
  const total = Math.max(1e-9, ...ends);
  const rows = steps.map(({ depth, label, spans }) => {
    const text = html("div", "", ...label);
    text.style.paddingLeft = `${depth * 12}px`;
    const bars = spans.map(([colour, start, length]) => bar(colour, length / total, start / total));
    return html("div", "step", text, html("span", bars.length ? "track" : "", ...bars));
  });
  const paragraphs = notes.flatMap((note) => (note ? [html("p", "", note)] : []));
  const calm = tree.outcome === "acked" && !retried && !tree.dead_letters ? "calm" : "";
  return html("details", calm, top, html("div", "body", ...paragraphs, ...rows));
}

/** @param {LogLine} line */
export function drawError({ time, level, text, tags }) {
  const who = tags.component ? taskName(tags.component, tags.task ?? 0) : "anybolt";
  const lines = text.trim().split("\n");
  const gist = lines[lines[0].startsWith("Traceback") ? lines.length - 1 : 0];
  return html("details", "", summary(time, level, who, gist), html("pre", "body", text));
}
