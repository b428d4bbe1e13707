"""What a user has typed does what they meant, or is refused with the remedy."""

import pytest

import gangrun
from gangrun import Refusal, SpecError
from support import nodes, rendered


def argv(on_node=None, **role):
    return list(rendered({"roles": {"t": role}}, nodes(1, env=on_node or {}))["t/0"].argv)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("a && b", "`&&` needs a shell"),
        ("a --x|tee log", r"`\|` needs a shell"),
        ("a >log", "`>` needs a shell"),
        ("a 2>&1", "`>&` needs a shell"),
        ("cd x; a", "`;` needs a shell"),
        ("a &", "`&` needs a shell"),
        ("a # remark", "`#` needs a shell"),
        ("a --x\n\nb\n", "several lines"),
        ("a --out $HOME/x", "write {env.HOME}"),
        ('a --out "${OUT_DIR}/x"', "write {env.OUT_DIR}"),
        ("a --at $(date)", r"\[sh, -c"),
        ("a --out ~/x", "write {env.HOME}"),
        (["a", "--fast", "&&", "b"], "`&&` needs a shell"),
        (["a", "-L", "|", "grep", "x"], r"`\|` needs a shell"),
        (["a", "&&", "{env.HOME}/b c"], "`&&` needs a shell"),
        ("a -c $HOME.bak", "write {env.HOME}"),
        ("a $data_dir", "write {env.data_dir}"),
        (["a", ">", "log.txt"], 'or {text: ">"}'),
    ],
)
def test_a_command_that_needs_a_shell_is_refused(command, said):
    with pytest.raises(SpecError, match=f"roles.t.command: .*{said}"):
        argv(command=command)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("a '&&' b \\> \"|\" x#y", ["&&", "b", ">", "|", "x#y"]),
        ("a \\\n  b \\  \n  c \\ d\n", ["b", "c", "d"]),
        ("a\n  --x 1\n  --y\n", ["--x", "1", "--y"]),
        ('sh -c "x $RANK && y"', ["-c", "x $RANK && y"]),
        (
            "a '$HOME' x=${seed} y=${oc.env:A} ~z 'k \\ l'",
            ["$HOME", "x=${seed}", "y=${oc.env:A}", "~z", "k \\ l"],
        ),
        (["a", "--sep", "|", "file", "$HOME", ";"], ["--sep", "|", "file", "$HOME", ";"]),
    ],
)
def test_what_is_only_text_arrives_also_after_it_was_recorded(command, words):
    spec = gangrun.load({"roles": {"t": {"command": command}}})
    assert list(rendered(spec)["t/0"].argv[1:]) == words


def test_false_in_args_is_refused_unless_the_engine_knows_its_meaning():
    with pytest.raises(SpecError, match=r'args.shuffle: .*shuffle: "false".*no-shuffle: true'):
        argv(command="a", args={"shuffle": False})
    assert argv(command="a", args={"x": None, "y": "false", "z": []}) == [
        "a",
        "--y",
        "false",
        "--z",
    ]
    off = {"enable_prefix_caching": False, "disable_log_stats": False}
    vllm, sglang = (" ".join(argv(engine=e, model="m", args=off)) for e in ("vllm", "sglang"))
    assert vllm.endswith(" --no-enable-prefix-caching")
    assert "caching" not in sglang


@pytest.mark.parametrize(
    "role",
    [
        {"command": ["a", "{env.OUT}/x"]},
        {"command": "a", "args": {"out": "{env.OUT}"}},
        {"command": "a", "env": {"OUT": "{env.OUT}/x"}},
        {"command": "a", "env": {"A": "{env.B}", "B": "x:{env.OUT}"}},
        {"command": "a", "per_replica": [{"env": {"A": "{env.OUT}"}}]},
        {"engine": "sglang", "model": "{env.OUT}/model"},
    ],
)
def test_a_variable_that_is_not_set_is_refused(role):
    with pytest.raises(Refusal, match=r"\{env.OUT\} is not set on n0; .* -e OUT=VALUE"):
        argv(**role)
    assert argv({"OUT": ""}, **role)


@pytest.mark.parametrize("name", ["RANK", "CUDA_VISIBLE_DEVICES", "GANGRUN_NOPE_ADDRS"])
def test_a_jobs_own_variable_is_not_taken_from_the_node(name):
    with pytest.raises(Refusal, match="is not known ahead"):
        argv({name: "7"}, command=["a", f"{{env.{name}}}"])


def test_a_reference_sees_the_runs_own_variables():
    run_env = {"ROOT": "{env.HOME}/runs", "LIBS": "/run:{env.LIBS}"}
    env = {"OUT": "{env.ROOT}/{index}", "LIBS": "/role:{env.LIBS}"}
    keys = {
        "env": run_env,
        "roles": {"t": {"command": ["a", "{env.OUT}", "{env.LIBS}"], "env": env}},
    }
    job = rendered(keys, nodes(0, env={"HOME": "/home", "ROOT": "/other"}))["t/0"]
    assert job.argv[1:] == (job.env["OUT"], job.env["LIBS"]) == ("/home/runs/0", "/role:/run")


def test_a_real_replacement_character_and_empty_documents_are_fine(tmp_path):
    (tmp_path / "run.yaml").write_text("---\n# a\n---\nenv: {A: a\ufffdb}\n---\n")
    assert gangrun.load(tmp_path / "run.yaml").env == {"A": "a\ufffdb"}


def test_yaml_for_other_programs_has_their_types(tmp_path):
    text = "a: [1, '1', 0644, 1.5, yes, ~, 500m, 12:00:00, 2027-01-01, 1.2.3, !!str 2, 10Gi]\n---"
    (tmp_path / "pod.yaml").write_text(text)
    typed = [1, "1", 0o644, 1.5, True, None, "500m", "12:00:00", "2027-01-01", "1.2.3", "2", "10Gi"]
    assert gangrun.read_yaml(tmp_path / "pod.yaml") == {"a": typed}
    (tmp_path / "pod.yaml").write_text("a:\n  b: 1\n  b: 2\n")
    with pytest.raises(ValueError, match="line 3: the key 'b' is given twice"):
        gangrun.read_yaml(tmp_path / "pod.yaml")
