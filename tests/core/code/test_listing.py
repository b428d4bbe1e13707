import pytest

from gangrun.code import listing


@pytest.mark.parametrize("name", ["ignore", "named"])
def test_what_the_user_ignores_everywhere_is_no_code(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for folder in ("git", "code"):
        (tmp_path / folder).mkdir()
    (tmp_path / "git" / name).write_text(".env\n")
    if name == "named":
        (tmp_path / "git/config").write_text("[core]\nexcludesFile = ~/git/named\n")
    for file in (".env", "train.py"):
        (tmp_path / "code" / file).touch()
    assert listing.of(str(tmp_path / "code")) == (["train.py"], [".env"], [])
