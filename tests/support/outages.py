"""What the tests of `cluster.reconnect` and `launch resume` share."""

import json
import signal

from gangrun.testing.harness import Harness, eventually
from support.example import events_of

RECONNECT = {"reconnect": "10m", "node_timeout": 2}
COUNTER = """
    be_alive(f"{ME}.{os.environ['GANGRUN_ATTEMPT']}")
    mark(f"{ME}.up")
    number = 0
    while not marked("finish"):
        print(number := number + 1, "x" * (number % 300))
        time.sleep(0.002)
    mark(f"{ME}.count", number)
"""


def counter(**keys):
    return {"command": Harness.python(COUNTER), **keys}


def server(**keys):
    command = Harness.python("be_alive(); serve(); forever()")
    return {"service": True, "ready": {"tcp": True}, "command": command, **keys}


def assert_whole_log(harness, launch, job):
    count = harness.await_mark(f"{job.replace('/', '.')}.count")
    numbers = [int(line.split()[0]) for line in launch.log(job).splitlines()]
    assert numbers == list(range(1, count + 1))


def await_events(launch, kind, count=1):
    def enough():
        assert launch.process.poll() in (None, 0, -signal.SIGKILL), launch.stderr
        found = events_of(launch, kind) if (launch.directory / "events.jsonl").exists() else []
        return len(found) >= count and found

    return eventually(enough)


def status(harness, launch):
    return json.loads(harness.command("status", "--json", launch.directory))


def kill_supervisor(launch):
    launch.send(signal.SIGKILL)
    launch.process.wait()
