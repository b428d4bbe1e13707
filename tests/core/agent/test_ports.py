import json
import socket

import pytest

from gangrun.agent.probes.ports import Ports, candidates
from gangrun.testing.harness import Harness, Site
from support import isolated


@pytest.mark.parametrize(
    ("ephemeral", "expected"),
    [
        (range(32768, 61000), [range(10000, 32768)]),
        (range(9000, 65001), [range(1024, 9000), range(65001, 65536)]),
        (range(1024, 65536), [range(1024, 65536)]),
    ],
)
def test_ports_are_outside_the_ephemeral_range_where_there_is_room(ephemeral, expected):
    assert candidates(ephemeral) == expected


def test_the_ephemeral_range_is_the_nodes_own(tmp_path):
    prefix = isolated("echo 9000 65000 >/proc/sys/net/ipv4/ip_local_port_range")
    harness = Harness(Site(prefix=prefix), tmp_path)
    launch = harness.run({"w": {"size": 16, "command": "echo {port}"}}).ends_with(0)
    ports = {int(line.split()[1]) for line in launch.stdout.splitlines()}
    assert len(ports) == 16
    assert not ports & set(range(9000, 65001))


def test_two_agents_that_look_in_the_same_place_get_different_blocks():
    one, other = Ports(), Ports()
    other._cursor = one._cursor
    one.reserve("job", {"a": 1, "b": 14})
    other.reserve("job", {"a": 1, "b": 14})
    assert len({*one.of("job"), *other.of("job")}) == 30


def test_two_runs_of_32_servers_with_three_ports_each_never_collide(harness):
    script = """
        import random, socket
        time.sleep(random.Random(INDEX).random() / 2)
        held = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
        print("bound", *sys.argv[1:])
        forever()
    """
    command = [*harness.python(script), "{port}", "{port.a}", "{port.b}"]
    server = {"service": True, "replicas": 32, "ports": ["a", "b"], "ready": {"log": "^bound"}}
    client = "mark(os.environ['WHO']); await_mark('one', 'two')"
    roles = {"s": {**server, "command": command}, "t": {"command": harness.python(client)}}
    launches = [harness.run(roles, "-e", f"WHO={who}") for who in ("one", "two")]
    lines = [line for launch in launches for line in launch.ends_with(0).stdout.splitlines()]
    assert len({port for line in lines for port in line.split()[2:]}) == 2 * 32 * 3
    assert not [launch for launch in launches if "retrying" in launch.stderr]


@pytest.mark.parametrize("reaction", ["forever()", "serve()"], ids=["hangs", "crashes"])
@pytest.mark.parametrize("ready", [{"tcp": True}, {"log": "serving"}], ids=["tcp", "log"])
def test_a_stranger_on_a_servers_port_is_never_mistaken_for_it(harness, reaction, ready):
    server = f"""
        if not marked("port"):
            mark("port", int(os.environ["GANGRUN_PORT"]))
            await_mark("taken")
            {reaction}
        serve()
        print("serving")
        forever()
    """
    trainer = "mark('answer', fetch(os.environ['GANGRUN_S_ADDRS']) + os.environ['GANGRUN_ATTEMPT'])"
    launch = harness.run(
        {
            "s": {"service": True, "ready": ready, "command": harness.python(server)},
            "t": {"command": harness.python(trainer)},
        }
    )
    with socket.create_server(("127.0.0.1", harness.await_mark("port"))):
        harness.mark("taken")
        launch.ends_with(0)
    assert harness.await_mark("answer") == "s.00"
    assert "retrying on fresh ports" in launch.stderr


def test_a_trainer_whose_port_was_taken_while_it_waited_gets_another(harness):
    holder = "mark('port', int(sys.argv[1])); await_mark('taken'); serve(); forever()"
    server = {"service": True, "ready": {"tcp": True}}
    roles = {
        "s": {**server, "command": [*harness.python(holder), "{t.port.master}"]},
        "t": {
            "engine": "torch",
            "command": harness.python("mark('got', os.environ['MASTER_PORT'])"),
        },
    }
    launch = harness.run(roles)
    with socket.create_server(("127.0.0.1", port := harness.await_mark("port"))):
        harness.mark("taken")
        launch.ends_with(0)
    assert harness.await_mark("got") != str(port)
    assert json.loads((harness.folder / "port.mark").read_text()) == int(harness.await_mark("got"))


def test_a_failure_is_not_blamed_on_a_port_that_the_job_never_wanted(harness):
    script = "mark('port', int(os.environ['GANGRUN_PORT'])); await_mark('taken'); quit(3)"
    launch = harness.run({"t": {"command": harness.python(script)}})
    with socket.create_server(("127.0.0.1", harness.await_mark("port"))):
        harness.mark("taken")
        assert "retrying" not in launch.ends_with(3).stderr
