"use strict";

/** @import { Task } from "./task.js" */

/** Tracked emits that have no verdict yet, by serial. */
class Roots {
  nextSerial = 1;
  /** @type {Map<number, {task: Task, id: unknown}>} */
  #pending = new Map();

  /**
   * @param {Task} task
   * @param {unknown} id
   */
  add(task, id) {
    this.#pending.set(this.nextSerial++, { task, id });
  }

  /**
   * Forgets these serials, and returns each task's ids for them.
   * @param {number[]} ranges
   */
  take(ranges) {
    /** @type {Map<Task, unknown[]>} */
    const taken = new Map();
    for (let i = 0; i < ranges.length; i += 2) {
      const stop = Math.min(ranges[i + 1], this.nextSerial);
      for (let serial = ranges[i]; serial < stop; serial++) {
        const root = this.#pending.get(serial);
        if (root === undefined) continue;
        this.#pending.delete(serial);
        const ids = taken.get(root.task);
        if (ids) ids.push(root.id);
        else taken.set(root.task, [root.id]);
      }
    }
    return taken;
  }
}

module.exports = { Roots };
