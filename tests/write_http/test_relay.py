"""write_http into the read_http of a second topology."""

from contextlib import ExitStack
from types import SimpleNamespace

from exact.killer import below
from read_http.serving import TOKEN, free_port, taking
from runtime.project import send_signal
from support import wait_until

ROUND = 1500


def test_it_is_exact_through_kills_of_both(project):
    (folder := project.folder / "far").mkdir()
    port = free_port()
    far = taking(folder, state=True, fields=["line"], port=port, token=TOKEN, max_request_bytes=500)
    far.topology["name"] = "far"
    project.keep_state()
    project.lines(0)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    address = SimpleNamespace(url=f"http://127.0.0.1:{port}/")
    project.post(address, token=TOKEN, batch=50, concurrency=4)  # a full batch gets 413
    sides = {"near": project, "far": far}
    victims = [
        ("near", "write_http.bolt"),
        ("far", None),
        ("near", None),
        ("far", "connectors.read_http"),
    ]
    with ExitStack() as stack:
        runs = {side: stack.enter_context(it.started()) for side, it in sides.items()}
        for turn, (side, part) in enumerate(victims):
            with (project.folder / "in.txt").open("a") as file:
                file.writelines(f"{n // 2}\n" for n in range(turn * ROUND, (turn + 1) * ROUND))
            wait_until(lambda turn=turn: len(far.output()) > turn * ROUND)
            run = runs[side]
            if part:
                [pid] = [pid for pid, line in below(run.pid).items() if part in line]
                send_signal(pid)
            else:
                run.kill()
                run.wait()
                runs[side] = stack.enter_context(sides[side].started())
        wait_until(lambda: len(far.output()) >= len(victims) * ROUND)
        for run in runs.values():
            run.terminate()
            assert run.wait(60) == 0, project.log + far.log
    assert sorted(map(int, far.output())) == [n // 2 for n in range(len(victims) * ROUND)]
