"""Real Docker and Podman on a test host, and a registry there with an image of local files."""

import contextlib
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from gangrun.testing.harness import eventually
from support import CACHE
from support.testbed import Testbed

IMAGE = "127.0.0.1:5000/rl:1"
REGISTRY = """
import functools, http.server, os, sys, time
class Handler(http.server.SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return "application/vnd.docker.distribution.manifest.v2+json"
    def do_GET(self):
        while "blobs" in self.path and os.path.exists(sys.argv[1] + "/slow"):
            time.sleep(0.05)
        super().do_GET()
handler = functools.partial(Handler, directory=sys.argv[1])
http.server.ThreadingHTTPServer(("127.0.0.1", 5000), handler).serve_forever()
"""
PODMAN = {
    "containers.conf": '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
    'runtime = "runc"\n',
    "storage.conf": '[storage]\ndriver = "overlay"\ngraphroot = "{root}"\nrunroot = "/run/pod"\n',
    "policy.json": '{{"default": [{{"type": "insecureAcceptAnything"}}]}}',
    "registries.conf": '[[registry]]\nlocation = "127.0.0.1:5000"\ninsecure = true\n',
}


def _layer():
    """A shell, a few tools and Python, with their libraries."""
    python = Path(sys.executable).resolve()
    library = Path(re.__file__).parents[1]
    programs = [python, *(f"/usr/bin/{name}" for name in ("dash", "sleep", "cat", "id", "touch"))]
    linked = subprocess.check_output(["ldd", *programs, *library.glob("lib-dynload/*")], text=True)
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", dereference=True) as tar:
        for path in {*map(str, programs), *re.findall(r"(/\S+) \(0x", linked)}:
            tar.add(path)
        tar.add(
            library, filter=lambda i: None if re.search("/(test|config-|site-p)", i.name) else i
        )
        tar.add("/usr/bin/dash", "bin/sh")
        for name in {"/usr/local/bin/python3", str(python.with_name("python3"))} - {str(python)}:
            (link := tarfile.TarInfo(name[1:])).type = tarfile.SYMTYPE
            link.linkname = str(python)
            tar.addfile(link)
    return data.getvalue()


def _publish(folder):
    def blob(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        (blobs / digest).write_bytes(data)
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}

    for path in (blobs := folder / "v2/rl/blobs", manifests := folder / "v2/rl/manifests"):
        path.mkdir(parents=True)
    layer, architecture = _layer(), {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    env = ["PATH=/usr/local/bin:/usr/bin:/bin", "OF_IMAGE=its own", "PYTHONPATH=/of/image"]
    config = {"architecture": architecture, "os": "linux", "config": {"Env": env}}
    config["config"]["Entrypoint"] = ["/no/such/program"]
    config["rootfs"] = {"type": "layers", "diff_ids": [blob("", layer)["digest"]]}
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
    }
    text = json.dumps(manifest).encode()
    for name in ("1", blob("", text)["digest"]):
        (manifests / name).write_bytes(text)


@contextlib.contextmanager
def _cgroups_removed():
    """Those that the runtimes make. One that is in use stays."""
    yield
    for name in ("docker", "libpod_parent/conmon", "libpod_parent"):
        for folder in Path("/sys/fs/cgroup").glob(f"*/{name}"):
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def host_with(runtime):
    """A test cluster whose node1 has that runtime."""
    if not (CACHE / "containers/usr").exists():
        pytest.skip("`make test-engines` gets Docker and Podman")
    with _cgroups_removed(), Testbed(1) as bed:
        root, etc = bed.folder / "storage", bed.folder / "etc"
        _publish(bed.folder / "registry")
        (etc / "containers").mkdir(parents=True)
        for name, text in PODMAN.items():
            (etc / "containers" / name).write_text(text.format(root=root))
        root.mkdir()
        # What the runtimes write stays in this host's own mounts.
        bed.sh(
            "node1",
            f"""mount -t overlay overlay -o lowerdir={CACHE}/containers/usr:/usr /usr
            mount -t tmpfs tmpfs {root}; mount -t tmpfs tmpfs /var/lib; mount -t tmpfs tmpfs /opt
            mkdir {root}/etc {root}/work; cp /etc/hosts /etc/passwd /etc/nsswitch.conf {etc}
            mount -t overlay x -o lowerdir={etc}:/etc,upperdir={root}/etc,workdir={root}/work /etc
            """,
        )
        daemons = [[sys.executable, "-c", REGISTRY, bed.folder / "registry"]]
        if runtime == "docker":
            options = "--bridge=none --iptables=false --ip-forward=false --group=4242"
            daemons.append(["dockerd", *options.split(), f"--data-root={root}/docker"])
        with (bed.folder / "log/containers").open("w") as log:
            env = {"PATH": "/usr/bin:/usr/sbin"}
            for daemon in daemons:  # They end with the host.
                command = [*bed.prefix("node1", with_pids=True), "setsid", "--fork", *daemon]
                subprocess.run(command, stdout=log, stderr=log, env=env, check=True)
        eventually(lambda: "Version" in inside(bed, f"{runtime} info", check=False), 60)
        yield bed


def inside(bed, command, check=True):
    """A command's output on node1, among its processes."""
    words = [*bed.prefix("node1", with_pids=True), "sh", "-c", command]
    done = subprocess.run(words, capture_output=True, text=True, cwd="/")
    assert not (check and done.returncode), done.stderr
    return "" if done.returncode else done.stdout
