"""How checkpoints lie in the database. Each function runs within its caller's transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from anybolt.core.records import (
    Change,
    DeadLetters,
    Envelope,
    InFlight,
    Part,
    Piece,
    TaskKey,
    TaskRecord,
)
from anybolt.state import dead_letters
from anybolt.state.database import Database
from anybolt.state.errors import StateError
from anybolt.state.manifest import Blob, Manifest, Seal, Share, Unfinished
from anybolt_bridge import interleaved
from anybolt_bridge.columns import PackedRows, Rows

_NO_WORKER = -1

_encode = msgspec.msgpack.Encoder().encode
_decode_pieces = msgspec.msgpack.Decoder(list[Piece]).decode
_decode_block = msgspec.msgpack.Decoder(PackedRows).decode


def is_new(db: Database, manifest: Manifest, part: Part) -> bool:
    """False if this part is stored already. Raises StateError if it does not belong."""

    def refusal(why: str) -> StateError:
        whose = f"worker {part.worker}'s part of checkpoint {part.number}"
        return StateError(f"the state in {db.directory} refuses {whose}: {why}")

    if part.epoch != manifest.epoch:
        raise refusal(f"it is of epoch {part.epoch}, and this is epoch {manifest.epoch}")
    writer = part.epoch, part.worker, part.incarnation
    if part.number == manifest.number and any(it.writer == writer for it in manifest.shares):
        return False
    if part.number != manifest.number + 1:
        raise refusal(f"the last that counts is {manifest.number}")
    for share in manifest.unfinished.shares if manifest.unfinished else ():
        if share.writer == writer:
            return False
        if share.writer[1] == part.worker or share.workers != part.workers:
            raise refusal("it does not go with the parts that are stored")
    return True


def add(db: Database, manifest: Manifest, part: Part) -> None:
    writer = part.epoch, part.worker, part.incarnation
    unfinished = manifest.unfinished = manifest.unfinished or Unfinished()
    unfinished.logs |= extend_logs(db, manifest, part.changes)
    if part.letters:
        unfinished.letters.append(put_letters(db, manifest, part.letters))
    if part.redriven:
        unfinished.redriven.append(db.put(manifest, part.redriven))
    earlier = next((it.blocks for it in manifest.shares if it.writer == writer), {})
    blocks = {}
    for block in dict.fromkeys(piece.block for piece in part.pieces):
        if block in part.blocks:
            blocks[block] = db.put(manifest, _encode(part.blocks[block]))
        elif block in earlier:
            blocks[block] = earlier[block]
        else:
            raise StateError(f"a checkpoint names block {block}, which is not stored")
    pieces = db.put(manifest, _encode(part.pieces)) if part.pieces else None
    unfinished.shares.append(Share(writer, part.workers, pieces, blocks, part.tasks))
    if len(unfinished.shares) == part.workers:
        _free(db, manifest.shares, but=unfinished.shares)
        manifest.shares = sorted(unfinished.shares, key=lambda it: it.writer)
        manifest.logs |= unfinished.logs
        manifest.letters_due += unfinished.letters
        manifest.redriven += unfinished.redriven
        manifest.number, manifest.unfinished = part.number, None


def amend(
    db: Database,
    manifest: Manifest,
    tuples: list[InFlight],
    tasks: list[tuple[TaskKey, TaskRecord]],
) -> None:
    """Give the last checkpoint these tuples in flight and records, in place of its own."""
    blocks = {block: each.rows for block, each in enumerate(tuples)}
    pieces = [Piece(each.envelope, block, None) for block, each in enumerate(tuples)]
    part = Part(manifest.epoch, manifest.number, _NO_WORKER, 0, 1, [], [], blocks, pieces, tasks)
    add(db, manifest, part)


def raise_epoch(db: Database, manifest: Manifest) -> None:
    """This discards an unfinished checkpoint."""
    manifest.epoch += 1
    if unfinished := manifest.unfinished:
        for task in unfinished.logs:
            db.cut_log(task, manifest.seal(task).length)
        _free(db, unfinished.shares, but=manifest.shares)
        db.free([*unfinished.letters, *unfinished.redriven])
        manifest.unfinished = None


def in_flight(db: Database, manifest: Manifest) -> Iterator[InFlight]:
    for share in manifest.shares:
        blocks = {key: _decode_block(db.get(blob)) for key, blob in share.blocks.items()}
        rows = {key: block.unpacked() for key, block in blocks.items() if block.length}
        for piece in _decode_pieces(db.get(share.pieces)) if share.pieces else ():
            if piece.rows is None:
                yield InFlight(piece.envelope, blocks[piece.block])
            elif piece.rows:
                chosen = np.frombuffer(piece.rows, "<u4").astype(np.intp)
                yield from _by_stream(piece.envelope, rows[piece.block].take(chosen))


def _by_stream(envelope: Envelope, rows: Rows) -> Iterator[InFlight]:
    """Nothing that reads a checkpoint need know of interleaved rows."""
    fields = dict(envelope.streams) or {envelope.stream: envelope.fields}
    for stream, start, run in interleaved.runs(envelope.stream, rows):
        number = envelope.number and envelope.number + start
        own = replace(envelope, stream=stream, fields=fields[stream], number=number, streams=())
        yield InFlight(own, PackedRows.of(run))


def extend_logs(
    db: Database, manifest: Manifest, changes: Iterable[tuple[TaskKey, Change]]
) -> dict[TaskKey, Seal]:
    by_task = defaultdict(list)
    for task, change in changes:
        by_task[task].append(change)
    return {it: db.extend_log(it, manifest.latest_seal(it), by_task[it]) for it in by_task}


def put_letters(db: Database, manifest: Manifest, letters: list[DeadLetters]) -> Blob:
    """Each gets an id, which makes its line unlike any other."""
    first = manifest.last_letter + 1
    manifest.last_letter += sum(each.rows.length for each in letters)
    ids = (f"{manifest.directory_id}-{n}" for n in range(first, manifest.last_letter + 1))
    return db.put(manifest, dead_letters.as_lines(letters, ids))


def _free(db: Database, shares: list[Share], but: list[Share]) -> None:
    kept = {blob for share in but for blob in share.blobs()}
    db.free(blob for share in shares for blob in share.blobs() if blob not in kept)
