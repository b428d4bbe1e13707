"""What jobs and devices use over time: `metrics.jsonl`, the status, the timeline and the report."""

import itertools
import json
import re
from pathlib import Path

from gangrun.record import metrics
from gangrun.record.writer import RunWriter
from gangrun.testing.harness import eventually
from support.history import page_data

BUSY = "data = bytearray(b'x') * (64 << 20); mark(ME); until(lambda: marked('done'))"


def samples(launch):
    return list(metrics.samples(str(launch.directory)))


def test_use_is_recorded_and_shown(harness, driver):
    driver.set(count=3)
    driver.set(2, utilization=60)  # It is soon given back.
    driver.set(0, utilization=90, memory=40 << 30, power=412_000, temperature=61)
    driver.set(1, utilization=30, memory=1 << 30)
    roles = {name: {"gpus": 1, "command": harness.python(BUSY)} for name in ("a", "b")}
    launch = harness.run(roles | {"done": {"gpus": 1, "command": "true"}}, metrics_interval=0.2)
    eventually(lambda: '"exited"' in "".join(map(Path.read_text, launch.directory.glob("events*"))))
    harness.await_mark("a.0")
    seen = len(samples(launch))
    sample = eventually(lambda: samples(launch)[seen + 2 :])[0]
    assert (sample["node"], list(sample["devices"])) == ("localhost", ["0", "1"])
    assert sample["jobs"]["a/0"]["memory"] > 64 << 20
    figures = {"utilization": 0.9, "memory": 40 << 30, "power": 412, "temperature": 61}
    assert sample["devices"]["0"] == figures | {"roles": ["a"]}
    status = harness.command("status", launch.directory)
    assert re.search(r"BUSY +DEVICE MEMORY\na .* 90% +40.0G\nb .* 30% +1.0G\n", status), status
    harness.command("stop", launch.directory)  # A job that completed first would leave the mean.
    assert "its devices sat idle 40% of the time" in launch.ends_with(143).stderr
    harness.command("timeline", launch.directory, "-o", "page.html")
    charts = {
        name: points[-1][1] for name, _, points in page_data(harness.folder / "page.html")["charts"]
    }
    assert (charts["a: devices busy"], charts["b: devices busy"]) == (90, 30)


def test_jobs_are_still_sampled_while_the_driver_hangs(harness, driver):
    roles = {"a": {"gpus": 1, "command": harness.python(BUSY)}}
    launch = harness.run(roles, metrics_interval=0.2)
    harness.await_mark("a.0")
    driver.set(hang=1)
    eventually(lambda: [one for one in samples(launch) if one["jobs"] and not one["devices"]])
    harness.mark("done")
    launch.ends_with(0)
    eventually(lambda: not harness.survivors())


def test_with_no_driver_there_are_cores_and_memory(harness):
    launch = harness.run({"a": {"command": harness.python(BUSY)}}, metrics_interval=0.2)
    sample = eventually(lambda: samples(launch))[0]
    assert (sample["jobs"]["a/0"].keys(), sample["devices"]) == ({"cpu", "memory"}, {})
    harness.mark("done")
    assert "idle" not in launch.ends_with(0).stderr


def test_thinning_bounds_the_file_and_keeps_the_whole_history(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "LIMIT", 200_000)
    writer, path = RunWriter(str(tmp_path), {"id": "id"}), tmp_path / "metrics.jsonl"
    for second in range(0, 200_000, 10):
        for node in ("n1", 'n"2'):
            line = {"time": 1e9 + second, "node": node, "jobs": {}, "devices": {}}
            writer.sample(json.dumps(line) + "\n")
        assert path.stat().st_size <= 200_000
    writer.files.close()
    for node in ("n1", 'n"2'):
        times = [s["time"] - 1e9 for s in metrics.samples(str(tmp_path)) if s["node"] == node]
        gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
        assert (times[0], times[-1], set(gaps[-100:])) == (0, 199_990, {10})
        assert max(gaps) < 2_000
