import contextlib
import http.server
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gangrun
from gangrun import NameResolveError, discovery
from gangrun.in_job.store_client import BuiltInClient
from gangrun.registry import installed
from gangrun.stores.builtin import BuiltInStore
from gangrun.testing import ResolverConformance
from gangrun.testing.harness import TIMEOUT, eventually
from support import free_port, need_program
from support.etcd import Etcd


def opened(url):
    return contextlib.closing(installed().resolver(url))


class TestFileStore(ResolverConformance):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: installed().resolver(f"file://{tmp_path}/names")


class TestEtcdStore(ResolverConformance):
    @pytest.fixture
    def connect(self, etcd):
        return lambda: installed().resolver(f"{etcd.url}/some/prefix")


class TestBuiltInStore(ResolverConformance):
    @pytest.fixture
    def connect(self, harness):
        script = "mark('socket', os.environ['GANGRUN_SOCKET']); forever()"
        harness.run({"w": {"command": harness.python(script)}})
        name = harness.await_mark("socket")
        return lambda: BuiltInClient(name)


def test_the_supervisors_own_view_of_the_built_in_store():
    store = BuiltInStore()
    with ThreadPoolExecutor() as pool:
        watch = pool.submit(store.watch, "a", {}, TIMEOUT)
        store.put("a/b", "1")
        assert watch.result() == {"a/b": "1"}
    assert store.watch("a", {"a/b": "1"}, 0.01) == {"a/b": "1"}


@pytest.fixture(params=["etcd", "file"])
def url(request, tmp_path):
    if request.param == "file":
        return f"file://{tmp_path}/names?ttl=2"
    return request.getfixturevalue("etcd").url + "?ttl=2"


def test_entries_outlast_their_ttl_but_not_their_owner(url):
    script = f"import gangrun.registry as r; r.installed().resolver({url!r}).put('a/dead', '1')"
    with opened(url) as store:
        store.put("a/alive", "1")
        subprocess.run([sys.executable, "-c", script], check=True)
        both = {"a/alive": "1", "a/dead": "1"}
        assert store.watch("a", both, TIMEOUT) == {"a/alive": "1"}


def test_runs_of_one_name_see_and_clear_only_their_own_servers(harness, url):
    server = {
        "service": True,
        "ready": {"tcp": True},
        "command": harness.python("serve(); forever()"),
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).chdir(harness.folder)
        keys = {"name": "same", "name_resolve": url, "roles": {"s": server}}
        runs = [stack.enter_context(gangrun.launch(keys, console=False)) for _ in range(2)]
        views = [discovery.Discovery(url, run.id) for run in runs]
        for run, view in zip(runs, views, strict=True):
            (found,) = view.wait_for("s", timeout=TIMEOUT)
            assert found.address == run.status().jobs[0].address
        runs[0].stop()
        assert [len(view.servers("s")) for view in views] == [0, 1]
        with pytest.raises(LookupError, match="did you mean 's'"):
            views[1].wait_for("ss")
        with pytest.raises(TimeoutError, match="1 of 2 servers"):
            views[1].wait_for("s", 2, timeout=0.1)


def test_a_server_is_withdrawn_before_it_is_told_to_stop(harness, url):
    script = """
        from gangrun import discovery
        on_sigterm(lambda: (mark("listed", len(discovery.servers("s"))), quit()))
        mark("published", len(discovery.wait_for("s")))
        forever()
    """
    roles = {"s": {"service": True, "command": harness.python(script)}}
    roles["t"] = {"command": harness.python("await_mark('published')")}
    harness.run(roles, name_resolve=url).ends_with(0)
    assert harness.await_mark("listed") == 0


def test_the_documented_layout_in_etcd_past_any_proxy(harness, etcd):
    server = {"service": True, "ready": {"http": "/"}, "ports": ["rpc"]}
    roles = {"s": {**server, "command": harness.python("serve(); forever()")}}
    roles["t"] = {"command": harness.python("mark('up', dict(os.environ)); await_mark('seen')")}
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles}))
    dead_proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    launch = harness.launch("--name-resolve", etcd.url, "run.json", env=dead_proxy)
    env = harness.await_mark("up")
    entry = json.loads(etcd.entries()[f"gangrun/v1/{env['GANGRUN_RUN_ID']}/servers/s/0"])
    assert entry["address"] == f"{entry['host']}:{entry['port']}" == env["GANGRUN_S_ADDRS"]
    assert (entry["role"], entry["index"], entry["attempt"], *entry["ports"]) == ("s", 0, 0, "rpc")
    harness.mark("seen")
    launch.ends_with(0)
    assert etcd.entries() == {}


@pytest.mark.parametrize("data", ["kept", "wiped"])
def test_a_run_sits_out_a_restart_of_etcd(harness, etcd, data):
    watcher = """
        from gangrun import discovery
        for servers in discovery.watch("s"):
            mark(f"saw {len(servers)}")
            if len(servers) == 2:
                break
    """
    server = "INDEX and await_mark('etcd is down'); serve(); forever()"
    roles = {
        "s": {
            "service": True,
            "replicas": 2,
            "ready": {"tcp": True},
            "command": harness.python(server),
        },
        "watcher": {"after": [], "command": harness.python(watcher)},
    }
    launch = harness.run(roles, name_resolve=f"{etcd.url}?ttl=3")
    harness.await_mark("saw 1")
    etcd.kill()
    harness.mark("etcd is down")
    eventually(lambda: "the run goes on" in launch.stderr)
    if data == "wiped":
        etcd.folder.rename(etcd.folder.with_name("lost"))
    etcd.start()
    launch.ends_with(0)
    assert harness.marked("saw 2")


def test_a_watch_catches_up_past_a_compaction(etcd):
    with opened(etcd.url) as store:
        store.put("a/b", "0")
        read = store._read

        def read_and_fall_behind(root):
            store._read = read
            answer = read(root)
            for value in "123":
                etcd.ctl("put", "a/b", value)
            etcd.compact()
            return answer

        store._read = read_and_fall_behind
        assert store.watch("a", {"a/b": "0"}, TIMEOUT) == {"a/b": "3"}


def test_entries_return_after_their_lease_is_lost(etcd):
    with opened(f"{etcd.url}?ttl=2") as store:
        store.put("a/b", "1")
        etcd.ctl("lease", "revoke", etcd.ctl("lease", "list").stdout.split()[-1])
        eventually(lambda: etcd.entries() == {"a/b": "1"})


def test_a_cluster_may_lose_the_member_in_use(tmp_path):
    members = [Etcd(tmp_path / name) for name in "abc"]
    with contextlib.ExitStack() as stack:
        for member in members:
            member.members = members
            member.start()
            stack.callback(member.kill)
        members[0].await_health()
        store = stack.enter_context(opened(f"etcd://{','.join(m.address for m in members)}"))
        store.put("a/b", "1")
        watch = stack.enter_context(ThreadPoolExecutor()).submit(store.watch, "a", {"a/b": "1"}, 60)
        members[0].kill()
        eventually(lambda: members[1].ctl("put", "a/c", "2", check=False).returncode == 0)
        assert watch.result() == {"a/b": "1", "a/c": "2"}


def test_a_learner_is_passed_over(etcd):
    class Learner(http.server.BaseHTTPRequestHandler):
        """As in a newer etcd. One of 3.4 says that it is unavailable."""

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.end_headers()
            self.wfile.write(b'{"code": 9, "message": "etcdserver: rpc not supported for learner"}')

    with http.server.HTTPServer(("127.0.0.1", 0), Learner) as learner, ThreadPoolExecutor() as pool:
        learner.timeout = TIMEOUT
        pool.submit(learner.handle_request)
        with opened(f"etcd://127.0.0.1:{learner.server_port},{etcd.address}") as store:
            store.put("a/b", "1")
            assert etcd.entries() == {"a/b": "1"}


def test_passwords_and_tokens_that_run_out(etcd, monkeypatch):
    etcd.ctl("user", "add", "root:p@ss/word")
    etcd.ctl("auth", "enable")
    etcd.client_flags += ["--user", "root:p@ss/word"]
    for url in (etcd.url, f"etcd://root:wrong@{etcd.address}"):
        with opened(url) as store, pytest.raises(NameResolveError, match="GANGRUN_ETCD_PASSWORD"):
            store.put("a/b", "1")
    with opened(f"etcd://root:p%40ss%2Fword@{etcd.address}") as store:
        store.put("a/b", "1")
        etcd.kill()  # Its tokens go with it.
        etcd.start()
        etcd.await_health()
        store.put("a/b", "2")
        monkeypatch.setenv("GANGRUN_ETCD_PASSWORD", "p@ss/word")
        with opened(f"etcd://root@{etcd.address}") as reader, ThreadPoolExecutor() as pool:
            watch = pool.submit(reader.watch, "a", reader.subtree("a"), TIMEOUT)
            store.put("a/b", "3")
            assert watch.result() == {"a/b": "3"}


def test_tls_with_client_certificates(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /O=test -out {cert} -keyout {key}"
    openssl = [need_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(openssl, check=True, capture_output=True)
    flags = [
        "--cert-file",
        cert,
        "--key-file",
        key,
        "--trusted-ca-file",
        cert,
        "--client-cert-auth",
    ]
    client = ["--cacert", cert, "--cert", cert, "--key", key]
    with Etcd(tmp_path / "etcd", *flags, scheme="https", client_flags=client) as etcd:
        with opened(f"etcds://{etcd.address}?cacert={cert}&cert={cert}&key={key}") as store:
            store.put("a/b", "1")
            assert etcd.entries() == {"a/b": "1"}
        for url, said in (
            (f"etcds://{etcd.address}", "certificate verify"),
            (etcd.url, "etcds://"),
        ):
            with opened(url) as store, pytest.raises(NameResolveError, match=said):
                store.subtree("a")


def test_an_etcd_out_of_reach_is_a_refusal(harness):
    url = f"etcd://root:hunter2hunter2@127.0.0.1:{free_port()}"
    launch = harness.run({"w": {"command": harness.python("mark('ran')")}}, name_resolve=url)
    assert "connection refused" in launch.ends_with(2).stderr
    assert "hunter2" not in launch.stderr
    assert not harness.marked("ran")


def test_a_folder_that_cannot_be_listed_is_an_outage_and_not_an_empty_store(tmp_path):
    (tmp_path / "a").symlink_to("a")
    store = gangrun.name_resolver(f"file://{tmp_path}")
    assert store.watch("a", {"a/b": "c"}, 0) == {"a/b": "c"}
    with pytest.raises(gangrun.NameResolveError, match="check that it is mounted"):
        store.subtree("a")
