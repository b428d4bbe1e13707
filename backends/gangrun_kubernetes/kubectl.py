"""Running the user's `kubectl`, in the run's context and namespace."""

import contextlib
import json
import logging
import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

from gangrun import ProcessStream, Refusal, RemoteShell, Stream
from gangrun_kubernetes.options import Options

RIGHTS = {
    "jobs": ("create", "get", "list", "patch", "delete"),
    "pods": ("get", "list"),
    "pods/exec": ("create",),
    "events": ("list",),
}
_LOGGER = logging.getLogger("gangrun.kubernetes")
_TIMEOUT = 30.0
# containerd does not report a command's exit while input is waiting that nobody reads.
_DRAIN = '"$@" && exit; exec 3<&0; cat <&3 >/dev/null & sleep 1; kill $!'


class Kubectl:
    """The user's kubectl. A call that fails raises `Refusal`, with kubectl's own words."""

    def __init__(self, options: Options) -> None:
        self._options = options
        where = {"context": options.context, "namespace": options.namespace}
        self._argv = ["kubectl", *(f"--{flag}={value}" for flag, value in where.items() if value)]
        self._env = os.environ | ({"KUBECONFIG": options.kubeconfig} if options.kubeconfig else {})

    def run(self, *words: str, input: object = None) -> str:
        argv = [*self._argv, *words]
        try:
            done = subprocess.run(
                argv,
                input=json.dumps(input, default=str),
                env=self._env,
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT,
                start_new_session=True,  # Ctrl-C must not interrupt the clean-up.
            )
        except OSError as error:
            raise Refusal(f"cannot run kubectl: {error.strerror}; put it on PATH") from None
        except subprocess.TimeoutExpired:
            raise Refusal(f"kubectl {words[0]} gave no answer in {_TIMEOUT:g} s") from None
        _LOGGER.debug("%s gave %d: %r", shlex.join(argv), done.returncode, done.stderr)
        if done.returncode:
            lines = dict.fromkeys(done.stderr.splitlines())
            said = [line for line in lines if "Unhandled Error" not in line]
            is_answer = "Error from server" in done.stderr or " is invalid" in done.stderr
            remedy = "" if is_answer else "; check kubernetes.context, and that it works by hand"
            raise Refusal("\n  | ".join([f"kubectl {words[0]} has failed{remedy}", *said[-6:]]))
        return done.stdout

    def get(self, kinds: str, selector: str) -> list[Any]:
        return list(json.loads(self.run("get", kinds, selector, "--output=json"))["items"])

    def current(self) -> tuple[str | None, str | None]:
        """The context and the namespace that apply now. This reads only the kubeconfig."""
        context, namespace = self._options.context, self._options.namespace
        with contextlib.suppress(Refusal):  # A dry run needs no kubectl, and a pod has no context.
            [own] = json.loads(self.run("config", "view", "--minify", "--output=json"))["contexts"]
            return own["name"], namespace or own["context"].get("namespace") or "default"
        return context, namespace

    def check_rights(self) -> None:
        """A right that is first used late, such as `delete`, must not be found missing then."""
        if not self._options.namespace:  # Within a pod, only kubectl knows which one applies.
            return
        wanted = [(verb, name) for name, verbs in RIGHTS.items() for verb in verbs]
        reviews = {"apiVersion": "v1", "kind": "List", "items": [self._review(*w) for w in wanted]}
        create = ("create", "--filename=-", "--validate=false")
        answers = self.run(*create, "--output=jsonpath={.status.allowed} ", input=reviews).split()
        if missing := [" ".join(w) for w, a in zip(wanted, answers, strict=True) if a != "true"]:
            raise Refusal(
                f"in the namespace {self._options.namespace}, you may not {', '.join(missing)}; set"
                " kubernetes.namespace, or ask for the Role that docs/kubernetes.md lists"
            )

    def python(self, pod: str, shell: RemoteShell, args: Sequence[str]) -> Stream:
        """With `attach` in place of `exec`, the stream and its secrets would be the pod's log."""
        command = ["sh", "-c", _DRAIN, "sh", *shell.COMMAND]
        stream = ProcessStream([*self._argv, "exec", "--stdin", pod, "--", *command], self._env)
        with contextlib.suppress(OSError):  # Its reader will learn why.
            stream.write(shell.script(args))
        return stream

    def _review(self, verb: str, name: str) -> object:
        resource, _, part = name.partition("/")
        what = {"verb": verb, "resource": resource, "subresource": part}
        where = {"group": "batch" * (name == "jobs"), "namespace": self._options.namespace}
        kind = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
        return kind | {"spec": {"resourceAttributes": what | where}}
