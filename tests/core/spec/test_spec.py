import re

import pytest

import gangrun
from gangrun import ReadySpec, RoleSpec, RunSpec, SpecError
from gangrun.plan.validation import validate
from gangrun.registry import installed


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "my run.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return gangrun.load(tmp_path / "my run.yaml", *overrides)

    return load


@pytest.fixture
def problems(load):
    def problems(text, *overrides):
        with pytest.raises(SpecError) as caught:
            load(text, *overrides)
        return caught.value.problems

    return problems


@pytest.mark.parametrize(
    "typed", ["1e-6", "007", "3.10", "12:00:00", "off", "0x10", "~", "${HOME}"]
)
def test_values_stay_as_typed(load, typed):
    text = f"roles:\n  a:\n    command:\n    - echo\n    - {typed}\n    env:\n      A: {typed}"
    role = load(text, f"roles.a.env.B={typed}").roles["a"]
    assert role.command == ("echo", typed)
    assert role.env == {"A": typed, "B": typed}


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        *(("grace", "90", 90), ("grace", "90s", 90), ("grace", "2h", 7200), ("grace", "0.5", 0.5)),
        *(("grace", "1h30m", 5400), ("grace", "250ms", 0.25), ("grace", "12:00:00", 43200)),
        *(("mem", "32G", 32 << 30), ("mem", "1.5 GiB", 3 << 29), ("mem", "512mb", 512 << 20)),
        *(("size", "007", 7), ("service", "yes", True), ("service", "Off", False)),
        *(("after", "[]", ()), ("after", "null", None), ("ports", "a,b", {"a": 1, "b": 1})),
        ("ports", "{a: 4}", {"a": 4}),
        ("ready", "{tcp: true, timeout: 2m}", ReadySpec(tcp=True, timeout=120)),
        ("command", "[x, 'a b']", ("x", "a b")),
        ("command", "x 'a b' '$HOME;' y", ("x", "a b", "$HOME;", "y")),
    ],
)
def test_each_key_converts_by_its_own_type(load, key, typed, value):
    spec = load("roles: {a: {command: x}}", f"roles.a.{key}={typed}")
    assert getattr(spec.roles["a"], key) == value


def test_all_mistakes_come_at_once_with_their_paths(problems):
    found = problems("""
        bakend: local
        cluster: {n_nodes: two}
        local: {hosts: a}
        name_resolve: etdc://head
        roles:
          judge: {comand: [python, judge.py], service: true, ready: {http: /, timout: 5}}
          actor:
            command: [python, "{judg.addrs}", "{port.metric}"]
            ports: [metrics]
            grace: soon
            after: [jugde]
          other: {engine: sglnag}
    """)
    expected = {
        "bakend": "did you mean 'backend'?",
        "cluster.n_nodes": "as in 2:8, not 'two'",
        "local.hosts": "unknown key",
        "name_resolve": "did you mean 'etcd'?",
        "roles.judge.comand": "did you mean 'command'?",
        "roles.judge.ready.timout": "did you mean 'timeout'?",
        "roles.actor.grace": "such as 90s",
        "roles.actor.after": "did you mean 'judge'?",
        "roles.other.engine": "did you mean 'sglang'?",
    }
    for path, words in expected.items():
        assert [
            line for line in found if re.match(rf"line \d+: {path}: ", line) and words in line
        ], path
    assert "did you mean '{judge.addrs}'?" in str(found)
    assert "did you mean 'metrics'?" in str(found)
    assert len(found) == len(expected) + 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "expected keys such as 'roles:'"),
        ("roles: [a]", "roles: expected keys with values, not a list"),
        ("roles: {a: }", "roles.a.command: say what to run"),
        ("roles:\n\ta: 1", "line 2, column 1: YAML takes no tabs"),
        ("name: a\nname: b", "line 2: the key 'name' is given twice"),
        ("a: &a [*a]", "no finished value has the anchor"),
        (b"name: \xe9", "line 1 is not UTF-8"),
        ("roles: {a: {command: [x, {port}]}}", 'write "{port}"'),
        ("roles: {a: {command: x 'y}}", "no closing quotation"),
        ('roles: {a: {command: ["x\\0"]}}', "NUL"),
        ("roles: {a: {command: [x, {each: b, args: [y]}]}}", "there is no role 'b'"),
        ("roles: {a: {command: x, mem: 32}}", "roles.a.mem: expected a number with a unit"),
        ("roles: {a: {command: x, grace: -1}}", "roles.a.grace: expected seconds"),
        ("roles: {a: {command: x, replicas: 0}}", "1 or more"),
        ("roles: {a: {command: x, size: 1000000}}", "at most 100,000 jobs"),
        ("roles: {a: {command: x, ports: [8080]}}", "gangrun picks the numbers"),
        ("roles: {a: {command: x, ready: {http: /, tcp: true}}}", "exactly one of"),
        ("roles: {a: {command: x, ready: {http: health}}}", "such as /health"),
        ("roles: {a: {command: x, ready: {log: '('}}}", "not a regular expression"),
        ("roles: {a: {command: x, after: [a]}}", "waiting for itself"),
        ("roles: {a: {command: x, beside: a}}", "beside itself"),
        ("roles: {a/b: {command: x}}", "a role's name has"),
        ("roles: {env: {command: x}}", "has a meaning in references"),
        ("roles: {a-b: {command: x}, a_b: {command: x}}", "the same name to a variable"),
        ("roles: {a: {command: x, env: {CUDA_VISIBLE_DEVICES: 0}}}", "set it for `launch` itself"),
        ("allocation: sglang:d2", "roles.rollout.model: say what the servers load"),
        ("allocation: sglang:x2\nmodel: m\nroles: {rollout: {}}", "allocation: expected one of"),
        ("allocation: d2\nroles: {trainer: {command: x, gpus: 2}}", "the allocation (fsdp:d2)"),
        ("allocation: d4\nroles: {trainer: {command: x, size: 3}}", "must divide the 4 devices"),
        ("env: [A=b]\nroles: {a: {command: x}}", "env: expected keys with values"),
        ("env:\nroles: {actor: {command: x}, actr: {grace: 1}}", "did you mean the role 'actor'?"),
        ("roles: {t: {command: x}, s: {command: x, service: true, after: t}}", "would end before"),
        (f"roles: {{a: {{command: x, grace: {'111s' * 40}x}}}}", "expected seconds"),
        ("backend: lokal\nroles: {a: {command: x}}", "did you mean 'local'?"),
    ],
)
def test_one_mistake_gives_one_message(problems, text, said):
    (problem,) = problems(text)
    assert said in problem


def test_sections_can_be_shared_by_alias(load):
    spec = load("roles: {a: &a {command: x, grace: 5}, b: {<<: *a, grace: 6}}", "roles.a.size=2")
    assert spec.roles["b"] == RoleSpec(command=("x",), grace=6)
    assert spec.name == "my run"


def test_a_spec_from_python_is_checked_like_a_file():
    spec = RunSpec(roles={"a": RoleSpec(command="x 'y z'", grace="2m", env={"N": 1})})
    role = validate(spec, installed()).spec.roles["a"]
    assert (role.command, role.grace, role.env) == (("x", "y z"), 120, {"N": "1"})
    with pytest.raises(SpecError, match=r"roles\.a\.size: expected a whole number"):
        gangrun.launch(RunSpec(roles={"a": RoleSpec(command=["x"], size=0)}))


def test_an_override_adds_to_a_section_that_was_given_under_its_long_name():
    spec = gangrun.load({"backend_options": {"ssh": {"hosts": "a"}}}, "ssh.sync=true")
    assert spec.backend_options["ssh"].keys() == {"hosts", "sync"}


def test_a_mistake_quotes_no_secret_to_a_program_either():
    keys = {"env": {"HF_TOKEN": "abcdef123456"}, "roles": {"t": {"size": "abcdef123456"}}}
    with pytest.raises(gangrun.SpecError, match=r"size: expected .*\*\*\*"):
        gangrun.load(keys)
