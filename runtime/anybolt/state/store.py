"""Tasks' state, checkpoints, and dead letters on their way to their file."""

import fcntl
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from anybolt.core.records import (
    Change,
    Checkpoint,
    DeadLetters,
    InFlight,
    Part,
    Piece,
    TaskKey,
)
from anybolt.state import dead_letters
from anybolt.state.compaction import net_effect
from anybolt.state.database import Database
from anybolt.state.errors import DiskFullError
from anybolt.state.errors import StateError as StateError
from anybolt.state.layout import Layout, check_layout
from anybolt.state.manifest import Blob, Manifest, Seal, Share, Unfinished, new_id
from anybolt.topology.model import Topology
from anybolt_bridge.columns import PackedRows

_SMALLEST_COMPACTION_BYTES = 8 << 20

_encode = msgspec.msgpack.Encoder().encode
_decode_pieces = msgspec.msgpack.Decoder(list[Piece]).decode
_decode_block = msgspec.msgpack.Decoder(PackedRows).decode


class StateStore:
    """Use it from one thread. Several workers may share the file, each with its own tasks.

    With `read_only` it sees the file as it was when opened, whatever a live run commits.
    """

    def __init__(
        self, directory: Path, durable: bool = True, *, read_only: bool = False, fresh: bool = False
    ) -> None:
        self._db = Database(directory, durable, read_only, fresh)
        self._sizes: Counter[TaskKey] = Counter()
        self._compacted_sizes: Counter[TaskKey] = Counter()

    def close(self) -> None:
        self._db.close()

    def load(self, task: TaskKey) -> list[Change]:
        """All that is stored for a task, whether or not it counts yet."""
        with self._db.reading() as manifest:
            changes = self._db.log(task, manifest.latest_seal(task))
        self._sizes[task] = sum(change.size for change in changes)
        return changes

    def load_counted(self, task: TaskKey) -> list[Change]:
        with self._db.reading() as manifest:
            return self._db.log(task, manifest.latest_seal(task))[: manifest.seal(task).length]

    def tasks(self) -> list[TaskKey]:
        with self._db.reading() as manifest:
            return sorted(task for task, seal in manifest.logs.items() if seal.length)

    def layouts(self) -> dict[str, Layout]:
        with self._db.reading() as manifest:
            return manifest.layouts

    def last_checkpoint(self) -> Checkpoint:
        with self._db.reading() as manifest:
            return self._checkpoint(manifest)

    def letters_written(self) -> int:
        with self._db.reading() as manifest:
            return manifest.letters_written

    def begin_epoch(self, dead_letter_path: Path) -> Checkpoint:
        """Shut out every worker that has run so far, and go back to the last checkpoint."""
        with self._db.locked():
            with self._db.writing() as manifest:
                self._raise_epoch(manifest)
            self.settle_letters(dead_letter_path)
            return self.last_checkpoint()

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        """Store changes that count at once, for a topology that takes no checkpoints."""
        with self._db.writing() as manifest:
            manifest.logs |= self._extend_logs(manifest, changes)
        self._note_growth(changes)

    def save(self, part: Part, dead_letter_path: Path) -> None:
        """Saving a part again only finishes what the first call left undone."""
        with self._db.locked():
            with self._db.writing() as manifest:
                were_due = bool(manifest.letters_due)
                is_new = self._is_new(manifest, part)
                if is_new:
                    self._add(manifest, part)
            if is_new:
                self._note_growth(part.changes)
            if manifest.letters_due:
                self._write_letters(dead_letter_path, is_first_attempt=not were_due)

    def settle_letters(self, path: Path) -> None:
        """Bring the dead-letter file into line with the store, after a kill."""
        with self._db.reading() as manifest:
            taken, due = manifest.letters_taken, manifest.letters_due
        if taken:
            with self._db.writing() as manifest:
                dead_letters.remove(path, self._db.get(taken).split(b"\n"))
                self._db.free([taken])
                manifest.letters_taken = None
        if due:
            self._write_letters(path, is_first_attempt=False)

    def compact_grown(self) -> None:
        for task, size in list(self._sizes.items()):
            if size > max(3 * self._compacted_sizes[task], _SMALLEST_COMPACTION_BYTES):
                try:
                    self._compact(task)
                except DiskFullError:  # It can wait until the log is half as long again.
                    self._compacted_sizes[task] = size // 2

    def overwrite(self, layouts: dict[str, Layout], changes: list[tuple[TaskKey, Change]]) -> None:
        """Replace the layouts and all the state of the components in `layouts`."""
        with self._db.writing() as manifest:
            self._raise_epoch(manifest)
            for task in [task for task in manifest.logs if task[0] in layouts]:
                self._db.cut_log(task, 0)
                del manifest.logs[task]
            manifest.layouts |= layouts
            manifest.logs |= self._extend_logs(manifest, changes)

    def adopt(self, topology: Topology) -> None:
        """Record the topology's layout, unless stored state would end up with the wrong tasks."""
        with self._db.writing() as manifest:
            self._db.check_structure()
            stored = {name for (name, _), seal in manifest.logs.items() if seal.length}
            for name, component in topology.components.items():
                if name in stored and name in manifest.layouts:
                    check_layout(component, manifest.layouts[name])
                manifest.layouts[name] = Layout.of(component)
                manifest.component_ids.setdefault(name, new_id())

    def _is_new(self, manifest: Manifest, part: Part) -> bool:
        def refusal(why: str) -> StateError:
            whose = f"worker {part.worker}'s part of checkpoint {part.number}"
            return StateError(f"the state in {self._db.directory} refuses {whose}: {why}")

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

    def _add(self, manifest: Manifest, part: Part) -> None:
        writer = part.epoch, part.worker, part.incarnation
        unfinished = manifest.unfinished = manifest.unfinished or Unfinished()
        unfinished.logs |= self._extend_logs(manifest, part.changes)
        if part.letters:
            unfinished.letters.append(self._put_letters(manifest, part.letters))
        earlier = next((it.blocks for it in manifest.shares if it.writer == writer), {})
        share = Share(writer, part.workers, None, {}, part.tasks)
        self._put_pieces(manifest, share, part.pieces, part.blocks, earlier)
        unfinished.shares.append(share)
        if len(unfinished.shares) == part.workers:
            self._free(manifest.shares, but=unfinished.shares)
            manifest.shares = sorted(unfinished.shares, key=lambda it: it.writer)
            manifest.logs |= unfinished.logs
            manifest.letters_due += unfinished.letters
            manifest.number, manifest.unfinished = part.number, None

    def _put_pieces(
        self,
        manifest: Manifest,
        share: Share,
        pieces: list[Piece],
        blocks: dict[int, PackedRows],
        earlier: dict[int, Blob],
    ) -> None:
        for block in dict.fromkeys(piece.block for piece in pieces):
            if block in blocks:
                share.blocks[block] = self._db.put(manifest, _encode(blocks[block]))
            elif block in earlier:
                share.blocks[block] = earlier[block]
            else:
                raise StateError(f"a checkpoint names block {block}, which is not stored")
        if pieces:
            share.pieces = self._db.put(manifest, _encode(pieces))

    def _free(self, shares: list[Share], but: list[Share]) -> None:
        kept = {blob for share in but for blob in share.blobs()}
        self._db.free(blob for share in shares for blob in share.blobs() if blob not in kept)

    def _raise_epoch(self, manifest: Manifest) -> None:
        manifest.epoch += 1
        if unfinished := manifest.unfinished:
            for task in unfinished.logs:
                self._db.cut_log(task, manifest.seal(task).length)
            self._free(unfinished.shares, but=manifest.shares)
            self._db.free(unfinished.letters)
            manifest.unfinished = None

    def _checkpoint(self, manifest: Manifest) -> Checkpoint:
        return Checkpoint(
            manifest.epoch,
            manifest.number,
            manifest.directory_id,
            manifest.fresh,
            manifest.component_ids,
            [each for share in manifest.shares for each in self._in_flight(share)],
            manifest.task_records(),
        )

    def _in_flight(self, share: Share) -> Iterator[InFlight]:
        blocks = {key: _decode_block(self._db.get(blob)) for key, blob in share.blocks.items()}
        rows = {key: block.unpacked() for key, block in blocks.items() if block.length}
        for piece in _decode_pieces(self._db.get(share.pieces)) if share.pieces else ():
            if piece.rows is None:
                yield InFlight(piece.envelope, blocks[piece.block])
            elif piece.rows:
                chosen = np.frombuffer(piece.rows, "<u4").astype(np.intp)
                yield InFlight(piece.envelope, PackedRows.of(rows[piece.block].take(chosen)))

    def _put_letters(self, manifest: Manifest, letters: list[DeadLetters]) -> Blob:
        first = manifest.last_letter + 1
        manifest.last_letter += sum(each.rows.length for each in letters)
        ids = (f"{manifest.directory_id}-{n}" for n in range(first, manifest.last_letter + 1))
        return self._db.put(manifest, dead_letters.as_lines(letters, ids))

    def _write_letters(self, path: Path, is_first_attempt: bool) -> None:
        with self._db.writing() as manifest:
            lines = b"".join(map(self._db.get, manifest.letters_due))
            (dead_letters.append if is_first_attempt else dead_letters.complete)(path, lines)
            self._db.free(manifest.letters_due)
            manifest.letters_due = []
            manifest.letters_written += lines.count(b"\n")

    def _extend_logs(
        self, manifest: Manifest, changes: Iterable[tuple[TaskKey, Change]]
    ) -> dict[TaskKey, Seal]:
        by_task = defaultdict(list)
        for task, change in changes:
            by_task[task].append(change)
        return {
            task: self._db.extend_log(task, manifest.latest_seal(task), its)
            for task, its in by_task.items()
        }

    def _note_growth(self, changes: Iterable[tuple[TaskKey, Change]]) -> None:
        for task, change in changes:
            self._sizes[task] += change.size

    def _compact(self, task: TaskKey) -> None:
        """The slow part takes no lock, so other workers go on saving."""
        with self._db.reading() as manifest:
            latest, counted = manifest.latest_seal(task), manifest.seal(task).length
            log = self._db.log(task, latest)
        merged, rest = net_effect(log[:counted], time.time()), log[counted:]
        with self._db.writing() as manifest:
            if manifest.latest_seal(task) != latest:  # A new epoch has begun.
                return
            self._db.cut_log(task, 0)
            manifest.logs[task] = self._db.extend_log(task, Seal(), merged)
            seal = self._db.extend_log(task, manifest.logs[task], rest)
            if manifest.unfinished and task in manifest.unfinished.logs:
                manifest.unfinished.logs[task] = seal
            else:
                manifest.logs[task] = seal
        self._sizes[task] = sum(change.size for change in merged + rest)
        self._compacted_sizes[task] = sum(change.size for change in merged)


def opened(
    directory: Path, *, read_only: bool = False, fresh: bool = False
) -> "closing[StateStore]":
    return closing(StateStore(directory, read_only=read_only, fresh=fresh))


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keep other runs out. The kernel frees the lock however this process ends."""
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(directory / "lock", "wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(f"another run is using the state in {directory}") from None
        yield


@contextmanager
def claimed(topology: Topology, fresh: bool = False) -> Iterator[Path | None]:
    """Lock and check a topology's state directory, if it has one, for the length of a run."""
    if topology.state is None:
        yield None
        return
    directory = Path(topology.directory, topology.state)
    with locked(directory):
        with opened(directory, fresh=fresh) as store:
            store.adopt(topology)
        yield directory
