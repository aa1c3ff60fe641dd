// How far the topology has got: each source's lag, each window's watermark, the last checkpoint.

import { age, bar, breakable, duration, html } from "./dom.js";

/** @import { View } from "./api.js" */

/** @type {(name: string, kind: string, ...content: (Node | string)[]) => HTMLElement[]} */
const line = (name, kind, ...content) => [
  html("dt", "", html("b", "", ...breakable(name)), " ", html("small", "muted", kind)),
  html("dd", "", ...content),
];

/** @param {string} text */
const unknown = (text) => html("span", "muted", text);

/** @param {View} view */
export function drawProgress({ snapshot, has_state: hasState }) {
  const lines = snapshot.components.flatMap(({ name, role, lag, watermark }) => {
    if (watermark) return line(name, "watermark", watermark.text);
    if (role !== "spout") return [];
    if (!lag) return line(name, "lag", unknown("not measured yet"));
    const done = lag.done === null ? "" : html("span", "track", bar("teal", lag.done));
    return line(name, "lag", done, lag.text);
  });
  const seconds = snapshot.checkpoint_age_secs;
  const none = hasState ? "none yet in this run" : "none, as the topology keeps no state";
  const when =
    seconds === null
      ? unknown(none)
      : seconds
        ? `${(seconds < 10 ? duration : age)(seconds)} ago`
        : "up to date";
  return [...lines, ...line("Last checkpoint", "", when)];
}
