"""The backend `kubernetes`: one Job, with a pod for each node."""

import os
from collections.abc import Iterator, Mapping

import attrs

import gangrun
from gangrun import Backend, Launcher, Node, Preview, Refusal, Request, RunSpec, hookimpl
from gangrun_kubernetes.options import Options


@hookimpl
def gangrun_backends() -> Mapping[str, type[Backend]]:
    return {"kubernetes": Kubernetes}


@hookimpl
def gangrun_review(spec: RunSpec) -> None:
    section = spec.backend_options.get("kubernetes", {})
    if spec.snapshot and spec.backend == "kubernetes" and section.get("workdir"):
        raise Refusal("kubernetes.workdir: `snapshot` chooses the folder; remove one of them")


class Kubernetes(Options, Backend):
    """The backend. Its fields are those of `Options`."""

    default_reconnect = 600.0  # A restart of the API server closes every stream.

    def check(self) -> Iterator[tuple[str, str]]:
        if not self.image:
            yield "image", "name one that has Python 3.9 or newer, as in kubernetes.image=my/rl:1"
        if self.sync and self.workdir:
            yield "workdir", "`sync` chooses the folder; remove one of them"

    def resolved(self) -> "Kubernetes":
        from gangrun_kubernetes.kubectl import Kubectl

        usual = "~/.kube/config" * os.path.exists(_absolute("~/.kube/config"))
        files = filter(None, (self.kubeconfig or os.environ.get("KUBECONFIG") or usual).split(":"))
        template = self.pod_template and _absolute(self.pod_template)
        kubeconfig = ":".join(map(_absolute, files)) or None
        own = attrs.evolve(self, kubeconfig=kubeconfig, pod_template=template)
        context, namespace = Kubectl(own).current()
        return attrs.evolve(own, context=context, namespace=namespace)

    def launcher(self) -> Launcher:
        from gangrun_kubernetes.transport import KubernetesTransport

        return gangrun.AgentLauncher(KubernetesTransport(self))

    def preview(self, request: Request) -> Preview:
        from gangrun_kubernetes import manifest

        shape = manifest.shape_of(request)
        nodes = [
            Node(name=name, address=name, slots=shape.gpus_per_node, python=self.python)
            for name in map("<pod{}>".format, range(len(shape.nodes)))
        ]
        return Preview(nodes, manifest.as_yaml(manifest.job(self, request, shape)))


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
