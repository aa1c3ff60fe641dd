// Type-checked by `npm run lint`, and never run.

import { Batch, Bolt, NeverRetry, Spout, Tuple, registerCodec } from "anybolt-client";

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

Lookup.run("a");
// @ts-expect-error The constructor needs a prefix.
Lookup.run();
Numbers.run();
