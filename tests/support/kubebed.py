"""A cluster for the tests, and a namespace in it whose account has only the manual's rights."""

import contextlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest
import yaml

from gangrun.testing import Site
from gangrun.testing.harness import eventually
from support import CACHE, ROOT, need_root

TOOLS = CACHE / "kubernetes"
MANUAL = (ROOT / "docs/kubernetes.md").read_text()
ROLE = yaml.safe_load(re.search(r"```yaml\n([^`]*kind: Role\n[^`]*)```", MANUAL)[1])


@attrs.define
class Cluster:
    """Reached as its administrator."""

    env: dict
    image: str
    template: dict
    """Its pods see pytest's temporary folder, and a Python with gangrun and torch."""
    prefix: list = ()
    folder: Path | None = None
    """Only the test cluster has one."""

    def kubectl(self, *words, input=None):
        done = subprocess.run(
            [*self.prefix, "kubectl", *words],
            input=json.dumps(input),
            env=os.environ | self.env,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def without_api_server(self):
        if not self.folder:
            pytest.skip("only the test cluster's API server may be stopped")
        subprocess.run(_script("pause-api", self.folder), check=True)
        try:
            yield
        finally:
            subprocess.run(_script("resume-api", self.folder), check=True)


def named_cluster():
    """The one that CONTRIBUTING.md's variables describe."""
    template = yaml.safe_load(Path(os.environ["GANGRUN_TEST_POD_TEMPLATE"]).read_text())
    env = {"KUBECONFIG": os.environ["GANGRUN_TEST_KUBECONFIG"]}
    return Cluster(env, os.environ["GANGRUN_TEST_IMAGE"], template)


@contextlib.contextmanager
def own_cluster(shared):
    need_root()
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("the test cluster needs Debian 12")
    if not os.access("/sys/fs/cgroup/memory", os.W_OK):
        pytest.skip("the test cluster needs cgroup v1, and the right to make cgroups")
    if not (shutil.which("micromamba") or (TOOLS / "image.tar").exists()):
        pytest.skip("the test cluster needs micromamba, to fetch its programs")
    fetch = [ROOT / "scripts/get-kubernetes"]
    subprocess.run(fetch, env=os.environ | {"GANGRUN_CACHE": str(CACHE)}, check=True)
    folder, pipe = Path(f"/var/tmp/gangrun-kubebed-{os.urandom(4).hex()}"), subprocess.PIPE
    up = _script("up", folder, "2")
    with subprocess.Popen(up, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as bed:
        word, _, network = bed.stdout.readline().strip().partition(" ")
        assert word == "ready"
        env = {"KUBECONFIG": f"{folder}/kubeconfig", "KUBECACHEDIR": f"{folder}/cache"}
        env["PATH"] = f"{TOOLS}/bin:{os.environ['PATH']}"
        prefix = ["nsenter", f"--net={network}"]
        yield Cluster(env, "gangrun/test:1", _with_our_python(shared), prefix, folder)


class Namespace:
    """One test's own. `launch` has a kubeconfig with nothing but the account's token."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.name = cluster, folder, f"test-{os.urandom(4).hex()}"
        self.kubeconfig = folder / "kubeconfig"
        meta = {"metadata": {"name": "user", "namespace": self.name}}
        binding = {"apiVersion": ROLE["apiVersion"], "kind": "RoleBinding"}
        binding["roleRef"] = {"kind": "Role", "name": "user"}
        binding["subjects"] = [{"kind": "ServiceAccount", **meta["metadata"]}]
        own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount"}
        self.create(own, account | meta, ROLE | meta, binding | meta)
        eventually(lambda: "/default" in self.kubectl("get", "serviceaccounts", "-oname"))
        config = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "-ojson"))
        token = self.kubectl("create", "token", "user").strip()
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = self.name
        self.kubeconfig.write_text(json.dumps(config))

    def kubectl(self, *words, **more):
        return self.cluster.kubectl(f"--namespace={self.name}", *words, **more)

    def create(self, *items):
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        self.kubectl("create", "--filename=-", "--validate=false", input=listed)

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-ojson"))["items"]

    def left(self):
        return self.kubectl("get", "jobs,pods", "-oname").split()

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        self.kubectl("create", "--raw", path, "--filename=-", input=eviction)

    def site(self, spec=(), **keys):
        """`spec` has keys to set in the pods' template."""
        template = self.cluster.template | {"spec": self.cluster.template["spec"] | dict(spec)}
        (file := self.folder / "pod.json").write_text(json.dumps(template))
        usual = {"image": self.cluster.image, "pod_template": file, "sync": "false"}
        options = [f"--set=kubernetes.{key}={value}" for key, value in (usual | keys).items()]
        env = self.cluster.env | {"KUBECONFIG": str(self.kubeconfig)}
        how = {"prefix": self.cluster.prefix, "env": env, "holds_nodes": self.left}
        return Site(["--backend", "kubernetes", *options], **how)

    def close(self):
        try:
            eventually(lambda: not self.left())
        finally:
            self.kubectl("delete", "namespace", self.name, "--wait=false")


def _with_our_python(shared):
    """The test image is bare, so this machine's files stand in for a real one's."""
    ours = dict.fromkeys(map(str, ["/usr", sys.base_prefix, sys.prefix, ROOT]), True)
    paths = [(f"v{n}", *item) for n, item in enumerate((ours | {str(shared): False}).items())]
    container = {
        "env": [{"name": "PATH", "value": f"{sys.prefix}/bin:/usr/bin"}],
        "resources": {"requests": {"cpu": "10m", "memory": "10Mi"}},
        "volumeMounts": [{"name": n, "mountPath": p, "readOnly": fixed} for n, p, fixed in paths],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path, _ in paths]
    return {"spec": {"containers": [container], "volumes": volumes}}


def _script(*words):
    return ["env", f"TOOLS={TOOLS}", Path(__file__).with_suffix(".sh"), *words]
