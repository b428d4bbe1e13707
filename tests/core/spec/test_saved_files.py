"""Files as people save them."""

import json

import pytest

import gangrun
from gangrun_ssh import hosts

RUN = "# café\nname: x\nroles:\n  a:\n    command: echo hi  # greets\n    size: 2\n"
CLUSTER = (
    '// café\n{\n\t"cluster_name": "c", # ours\n  "fileroot": "/x#y//z",\n  "n_nodes": 4,\n}\n'
)
HOSTS = "# café\na slots=2\nb\n"
SAVED = {
    "with a mark": lambda text: text.encode("utf-8-sig"),
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "on an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "in UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "in UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "with trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "from a web page": lambda text: text.replace("\n  ", "\n\xa0\xa0").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_the_result_is_that_of_a_clean_file(tmp_path, save):
    for name, text in (("run.yaml", RUN), ("cluster.json", CLUSTER), ("hosts", HOSTS)):
        (tmp_path / name).write_bytes(save(text))
    spec = gangrun.load(tmp_path / "run.yaml", f"cluster.config_path={tmp_path}/cluster.json")
    assert spec.roles == {"a": gangrun.RoleSpec(command=("echo", "hi"), size=2)}
    assert (spec.name, spec.cluster.fileroot, spec.cluster.max_nodes) == ("x", "/x#y//z", 4)
    targets, mistakes = hosts.read((), str(tmp_path / "hosts"))
    assert ([(t.host, t.slots) for t in targets], mistakes) == ([("a", 2), ("b", None)], [])


def test_accents_in_values_are_kept(tmp_path):
    (tmp_path / "run.yaml").write_bytes(RUN.replace("hi", "é").encode("utf-16"))
    assert gangrun.load(tmp_path / "run.yaml").roles["a"].command == ("echo", "é")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b"\tgpus: 1", "line 7, column 1: .*no tabs"),
        (b"    size: 3", "line 7: the key 'size' is given twice"),
        (b"    mem: 32", "line 7: roles.a.mem: expected a number with a unit"),
        (b"    grace: 1,5", "line 7: roles.a.grace: expected seconds"),
        (b"    python: caf\xe9", "line 7 is not UTF-8"),
        ("    gpus:\xa01".encode(), "line [78].*non-breaking space"),
        ("    args:\n      lr:\xa01".encode(), "line 8: .*non-breaking space"),
        (b"    layout: [{nod: a}]", "line 7: roles.a.layout.0.nod: unknown key"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, line, said):
    (tmp_path / "run.yaml").write_bytes(RUN.encode() + line)
    with pytest.raises(gangrun.SpecError, match=said):
        gangrun.load(tmp_path / "run.yaml")


def test_an_override_is_blamed_on_no_line(tmp_path):
    (tmp_path / "run.yaml").write_text(RUN)
    with pytest.raises(gangrun.SpecError, match=r"^roles.a.size: expected"):
        gangrun.load(tmp_path / "run.yaml", "roles.a.size=many")


def test_json_escapes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"env": {"A": "é\U0001f600"}}))
    assert gangrun.load(tmp_path / "a.json").env == {"A": "é\U0001f600"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"env": {"A": run#7\n}}', "run#7"),
        ('{"env": {"A": 1#7\n}}', "1#7"),
        ('{"env": {"A": http://x/*y\n}}', "http://x/*y"),
        ('{"env": {"A": \'a\t// b\'}}', "a\t// b"),
        ('{"env": {"A": "Q:\xa0a // b"}} // c', "Q:\xa0a // b"),
        ('env: {A: "Q:\xa0a"}', "Q:\xa0a"),
        ("env: {A: \xa0a\xa0\n}", "\xa0a\xa0"),
        ("env:\n  A: |\n    a \t\n    \xa0b\xa0\n", "a \t\n\xa0b\xa0\n"),
    ],
)
def test_no_value_is_changed(tmp_path, text, value):
    (tmp_path / "run.yaml").write_text(text)
    assert gangrun.load(tmp_path / "run.yaml").env == {"A": value}
