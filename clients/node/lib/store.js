"use strict";
// A task's state: what is committed, what calls in flight have drafted, and what is unsent.

const { badValueAt } = require("./errors.js");
const { hasSnapshot } = require("./snapshots.js");
const { idOf, keyOf, nameOf } = require("./state-keys.js");
const { copyOf, isMutable, isSame } = require("./values.js");

/** @import { Transaction } from "./calls.js" */
/** @import { KeyId } from "./state-keys.js" */
/** @import { Format, Sealed, StateChanges } from "./wire" */

const ENTRY_BYTES = 32;
const FIRST_SWEEP = 1024;

const now = () => Date.now() / 1000;

/** One key. `undefined` stands for no value. */
class Entry {
  /** @type {Sealed} */
  saved = undefined;
  /** @type {number | null} */
  expires = null;
  /** At least the encoded size of the key and the saved value. */
  bytes = 0;
  /** @type {Sealed} Set when a draft is first sealed. */
  key = undefined;
  keyBytes = 0;
  unsent = false;
  /** @type {Transaction | null} The transaction that the draft belongs to. */
  owner = null;
  /** @type {unknown} The very value that user code holds. */
  draft = undefined;
  /** @type {number | null} */
  draftExpires = null;
  /** Whether a later change to the draft would be meant as a change to state. */
  isLive = true;

  /** @param {KeyId} id */
  constructor(id) {
    this.id = id;
  }

  get present() {
    const drafted = this.owner !== null;
    if ((drafted ? this.draft : this.saved) === undefined) return false;
    const expires = drafted ? this.draftExpires : this.expires;
    return expires === null || expires > now();
  }

  /** @param {Sealed} sealed The draft. */
  isSavedAs(sealed, expires = this.draftExpires) {
    return isSame(sealed, this.saved) && this.expires === expires;
  }
}

class Store {
  /** Whether user code has asked for the state. */
  used = false;
  /** @type {Map<KeyId, Entry>} */
  #entries = new Map();
  /** @type {Entry[]} */
  #unsent = [];
  #sweepAt = FIRST_SWEEP;
  #format;
  #outbox;
  #guard;
  #transaction;

  /**
   * @param {number} task
   * @param {Format} format
   * @param {import("./outbox.js").Outbox} outbox
   * @param {import("./change-guard.js").ChangeGuard} guard
   * @param {() => Transaction} transaction Gives that of the current call.
   */
  constructor(task, format, outbox, guard, transaction) {
    this.task = task;
    this.#format = format;
    this.#outbox = outbox;
    this.#guard = guard;
    this.#transaction = transaction;
  }

  /**
   * @param {unknown[]} keys
   * @param {unknown[]} values
   * @param {(number | null)[]} expires
   * @param {unknown[]} deleted
   */
  restore(keys, values, expires, deleted) {
    keys.forEach((key, i) => {
      const entry = new Entry(idOf(key));
      entry.saved = this.#format.seal(values[i]);
      entry.expires = expires[i] ?? null;
      this.#entries.set(entry.id, entry);
    });
    for (const key of deleted) this.#entries.delete(idOf(key));
  }

  /**
   * The key's entry, if it has a value.
   * @param {KeyId} id
   */
  find(id) {
    const entry = this.#entries.get(id);
    if (entry === undefined) return undefined;
    if (entry.owner !== null) this.#claim(entry);
    return entry.present ? entry : undefined;
  }

  /** @param {Entry} entry One that `find` returned. */
  read(entry) {
    if (entry.owner !== null) return entry.draft;
    const value = this.#format.open(entry.saved);
    if (isMutable(value)) {
      this.#claim(entry);
      entry.draft = value;
      entry.draftExpires = entry.expires;
    }
    return value;
  }

  /**
   * For a function whose result replaces the value. What it keeps is its own, so is not watched.
   * @param {Entry} entry One that `find` returned.
   */
  readToReplace(entry) {
    const isFirst = entry.owner === null;
    const value = this.read(entry);
    if (isFirst && entry.owner !== null) entry.isLive = false;
    return value;
  }

  /**
   * @param {KeyId} id
   * @param {unknown} value `undefined` deletes the key.
   * @param {number} [ttl]
   */
  write(id, value, ttl) {
    // What is frozen, or is from an earlier call, may be changed again under this key.
    if (isMutable(value) && (!Object.isExtensible(value) || hasSnapshot(value))) {
      try {
        value = copyOf(value, this.#format);
      } catch (error) {
        throw badValueAt(nameOf(id), error);
      }
    }
    let entry = this.#entries.get(id);
    if (entry === undefined) this.#add((entry = new Entry(id)));
    this.#claim(entry);
    entry.draft = value;
    entry.draftExpires = ttl === undefined ? null : now() + ttl;
  }

  /**
   * For a cell, which holds its own draft. A new entry is listed only once `put` gives it a value.
   * @param {KeyId} id
   */
  entryFor(id) {
    return this.#entries.get(id) ?? new Entry(id);
  }

  /**
   * Keeps a cell's draft.
   * @param {Entry} entry One that `entryFor` returned. It may have been swept since.
   * @param {Sealed} sealed
   * @param {number | null} expires
   */
  put(entry, sealed, expires) {
    const mayBeUnlisted = entry.saved === undefined || entry.expires !== null;
    if (this.#save(entry, sealed, expires) && mayBeUnlisted) this.#add(entry);
  }

  /** The ids that have a value now. */
  ids() {
    return [...this.#entries.keys()].filter((id) => this.find(id) !== undefined);
  }

  /** @param {Transaction} transaction Whether keeping its drafts would change anything. */
  differsFrom({ entries }) {
    try {
      return entries.some((entry) => !entry.isSavedAs(this.sealDraft(entry, entry.draft)));
    } catch {
      return true;
    }
  }

  /**
   * Keeps or undoes a transaction's drafts.
   * @param {Transaction} transaction
   * @param {boolean} failed
   * @returns {boolean} False if it was undone, as it also is when a draft cannot be saved.
   */
  settle(transaction, failed) {
    const { entries, calls } = transaction;
    /** @type {Sealed[]} */
    const sealed = [];
    try {
      if (!failed) for (const entry of entries) sealed.push(this.sealDraft(entry, entry.draft));
    } catch (error) {
      failed = true;
      // Among several calls the culprit is unknown, so none may become a dead letter for it.
      const shared = new Error("a call that shared state could not save it", { cause: error });
      for (const call of calls) call.fail(calls.length === 1 ? error : shared);
    }
    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i];
      if (!failed && this.#save(entry, sealed[i], entry.draftExpires)) transaction.changed = true;
      if (entry.isLive) this.#guard.watch(entry.id, entry.draft);
      entry.isLive = true;
      entry.owner = null;
      entry.draft = undefined;
      if (entry.saved === undefined && !entry.unsent) this.#entries.delete(entry.id);
    }
    return !failed;
  }

  /** The changes since the last call, in parts that each fit in a frame. */
  takeChanges() {
    /** @type {StateChanges[]} */
    const parts = [];
    let bytes = Infinity;
    for (const entry of this.#unsent.splice(0)) {
      if ((bytes += entry.bytes) > this.#outbox.room) {
        parts.push({ keys: [], values: [], expires: [], deleted: [] });
        bytes = entry.bytes;
      }
      const part = parts[parts.length - 1];
      const { key } = entry;
      entry.unsent = false;
      if (entry.saved === undefined) {
        part.deleted.push(key);
        if (entry.owner === null) this.#entries.delete(entry.id);
      } else {
        part.keys.push(key);
        part.values.push(entry.saved);
        part.expires.push(entry.expires);
      }
    }
    return parts;
  }

  /** @param {Entry} entry */
  #claim(entry) {
    const transaction = this.#transaction();
    if (entry.owner !== null) {
      entry.owner.absorb(transaction);
    } else {
      entry.owner = transaction;
      transaction.entries.push(entry);
    }
  }

  /** @param {Entry} entry */
  #add(entry) {
    if (this.#entries.size >= this.#sweepAt) this.#sweep();
    this.#entries.set(entry.id, entry);
  }

  /**
   * Throws a BadValue if the draft cannot be saved.
   * @param {Entry} entry
   * @param {unknown} draft
   */
  sealDraft(entry, draft) {
    const format = this.#format;
    try {
      if (entry.key === undefined) {
        format.bytes = 0;
        entry.key = format.seal(keyOf(entry.id));
        entry.keyBytes = format.bytes;
      }
      const { key } = entry;
      format.bytes = ENTRY_BYTES + entry.keyBytes;
      const value = draft === undefined ? undefined : format.seal(draft);
      if (format.bytes > this.#outbox.room) {
        this.#outbox.checkSize(ENTRY_BYTES + format.sizeOf(format.list([key, value ?? null])));
      }
      // The draft may yet be undone, so the size must go on covering the saved value.
      entry.bytes = entry.unsent ? Math.max(entry.bytes, format.bytes) : format.bytes;
      return value;
    } catch (error) {
      throw badValueAt(nameOf(entry.id), error);
    }
  }

  /**
   * @param {Entry} entry
   * @param {Sealed} sealed
   * @param {number | null} expires
   * @returns {boolean} False if it is as it was.
   */
  #save(entry, sealed, expires) {
    if (entry.isSavedAs(sealed, expires)) return false;
    entry.saved = sealed;
    entry.expires = expires;
    if (!entry.unsent) {
      entry.unsent = true;
      if (this.#unsent.push(entry) === 1) this.#outbox.changed(this);
    }
    return true;
  }

  /** Frees expired keys each time that the state has doubled. The host forgets them by itself. */
  #sweep() {
    for (const [id, entry] of this.#entries) {
      if (entry.owner === null && !entry.unsent && !entry.present) this.#entries.delete(id);
    }
    this.#sweepAt = Math.max(FIRST_SWEEP, 2 * this.#entries.size);
  }
}

module.exports = { Entry, Store, now };
