// Type-checked by `npm run lint`, and never run.

import { Batch, Bolt, ExactSink, NeverRetry, Spout, Tuple, registerCodec } from "anybolt-client";
import type { BoltFunction } from "anybolt-client";

class Point {
  constructor(readonly x: number) {}
}

registerCodec("point", {
  type: Point,
  encode: (point) => Uint8Array.of(point.x),
  decode: (data) => new Point(data[0]),
});

class Lookup extends Bolt {
  concurrency = 8;

  constructor(readonly prefix: string) {
    super();
  }

  async process(tuple: Tuple) {
    const tasks: number[] = await tuple.emit([this.prefix], { needTaskIds: true });
    if (tasks.length === 0) throw new NeverRetry("nobody listens");
    this.state.set(["seen", tuple.get("id")], true, { ttl: 60 });
    // @ts-expect-error There is no such kind.
    tuple.fail("why", { kind: "later" });
  }

  processColumns(batch: Batch) {
    batch.emitColumns([batch.column("word")], { parents: [...batch].map((_, i) => i) });
  }
}

class Numbers extends Spout {
  nextTuple() {
    this.emit([1], { id: 1 });
  }

  ack(id: number) {
    this.logger.info("acked", id);
  }
}

class Positioned extends Spout {
  keepsPosition = true;

  nextTuple() {
    this.whenSaved(() => this.log(this.stateDirectory()?.id));
  }
}

class Rows extends ExactSink<Map<string, number>> {
  async transaction(work: (table: Map<string, number>) => void | Promise<void>) {
    await work(new Map());
  }

  async storedNumber(name: string, table: Map<string, number>) {
    return table.get(name);
  }

  store(batch: Batch, name: string, number: number, table: Map<string, number>) {
    table.set(name, number + batch.unwritten(0).length);
  }
}

export const count: BoltFunction<{ word: string }, number, { secs: number }> = (
  { word },
  state,
  { secs, signal },
) => {
  signal.throwIfAborted();
  state.value = (state.value ?? 0) + 1;
  state.expire(secs);
  // @ts-expect-error The value is a number.
  state.value = word;
  return [word, state.value];
};

Positioned.run();
Rows.run();
Lookup.run("a");
// @ts-expect-error The constructor needs a prefix.
Lookup.run();
Numbers.run();
