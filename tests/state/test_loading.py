"""A process's start costs the store no more than its tasks."""

from anybolt.state import database
from anybolt.state.storage import LocalStorage
from state.parts import change


def test_the_manifest_is_read_once_for_all_tasks(tmp_path, monkeypatch):
    changes = [(("count", n), change(["a"], [n])) for n in range(50)]
    storage = LocalStorage(tmp_path, False, tmp_path / "dead")
    storage.commit(changes)
    decode, readings = database._decode_manifest, []
    monkeypatch.setattr(database, "_decode_manifest", lambda it: readings.append(it) or decode(it))
    assert storage.load([task for task, _ in changes]) == [[it] for _, it in changes]
    assert len(readings) == 1
    storage.close()
