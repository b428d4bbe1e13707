"""If `ssh HOST` works with a key, so does gangrun; and where it would refuse, so does gangrun."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from gangrun.testing.harness import Harness, eventually
from gangrun_ssh.hosts import Target


class Login:
    def __init__(self, testbed, harness):
        self.bed, self.harness, self.env = testbed, harness, {}
        self.known_hosts = harness.folder / "known_hosts"
        self.known_hosts.write_text((testbed.folder / "known_hosts").read_text())
        self.host_key = (testbed.folder / "host_key.pub").read_text().strip()

    def keygen(self, name, *words, passphrase=""):
        path = self.harness.folder / name
        subprocess.run(["ssh-keygen", "-q", "-N", passphrase, "-f", path, *words], check=True)
        return path

    def authorize(self, key):
        with (self.bed.folder / "authorized_keys").open("a") as file:
            file.write(Path(f"{key}.pub").read_text())

    def certify(self, key):
        sign = ["-s", self.bed.folder / "authority", "-I", "test", "-n", "root", f"{key}.pub"]
        subprocess.run(["ssh-keygen", "-q", *sign], check=True)

    def run(self, config="", hosts="node1", *, key=None, origin="login"):
        """Runs on the hosts, after checking that OpenSSH agrees on whether that can be done."""
        path = self.harness.folder / "config"
        path.write_text(
            f"{config}\nHost *\nBatchMode yes\nUpdateHostKeys no\n"
            f"UserKnownHostsFile {self.known_hosts}\n"
            f"IdentityFile {key or self.bed.folder / 'id'}\nUser root"
        )
        self.harness.site = self.bed.site(
            "--backend", "ssh", "--set", f"ssh.config={path}", host=origin
        )
        words = ["--hosts", hosts, "--no-python", "sh", "-c", "echo $(whoami)@$(hostname)"]
        launch = self.harness.launch(*words, env=self.env)
        works = launch.process.wait() == 0
        first = Target.parse(hosts.split(",")[0])
        port = ["-p", str(first.port)] if first.port else []
        ssh = [*self.bed.prefix(origin), "ssh", "-F", path, *port, first.host, "true"]
        openssh = subprocess.run(ssh, env=os.environ | self.env, capture_output=True)
        assert works == (openssh.returncode == 0), (launch.stderr, openssh.stderr)
        assert launch.process.returncode in (0, 2)
        return " ".join(sorted(launch.stdout.split()[1::2])) if works else launch.stderr


@pytest.fixture
def login(testbed, tmp_path):
    with contextlib.closing(Harness(None, tmp_path)) as harness:
        yield Login(testbed, harness)


@pytest.fixture
def ssh_add(login, testbed):
    socket = testbed.folder / f"agent.{os.urandom(3).hex()}"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        eventually(socket.exists)
        login.env["SSH_AUTH_SOCK"] = str(socket)
        yield lambda *words: subprocess.run(
            ["ssh-add", "-q", *words], env=os.environ | login.env, check=True
        )
        agent.terminate()


def test_aliases_users_and_ports_from_an_included_file(login):
    (login.harness.folder / "more").write_text("Host box\nHostName node2\nUser guest\nPort 2222")
    assert login.run(f"Include {login.harness.folder}/more", "box,root@node3:2222") == (
        "guest@node2 root@node3"
    )


def test_ipv6(login):
    assert login.run("HostKeyAlias login", "[::1]:2222") == "root@login"


@pytest.mark.parametrize("kind", [("-t", "rsa"), ("-t", "rsa", "-m", "PEM"), ("-t", "ecdsa")])
def test_identity_files_after_one_that_is_refused(login, kind):
    login.authorize(login.keygen("root.key", *kind))
    stranger = login.keygen("stranger", "-t", "ed25519")
    assert (
        login.run(f"IdentityFile {stranger}", key=login.harness.folder / "%r.key") == "root@node1"
    )


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
@pytest.mark.parametrize("place", ["beside its key", "CertificateFile", "agent"])
def test_user_certificates(login, ssh_add, kind, place):
    login.certify(key := login.keygen("certified", "-t", kind))
    config = ""
    if place == "CertificateFile":
        config = f"CertificateFile {Path(f'{key}-cert.pub').rename(key.with_name('elsewhere'))}"
    elif place == "agent":
        ssh_add(key)
        key = "none"
    assert login.run(config, key=key) == "root@node1"


def test_the_agent_and_identities_only(login, ssh_add):
    login.authorize(key := login.keygen("held", "-t", "ed25519"))
    ssh_add(key)
    key.unlink()
    assert login.run(key="none", hosts="node1,node2") == "root@node1 root@node2"
    assert "no key" in login.run("IdentitiesOnly yes", key="none")
    assert login.run("IdentitiesOnly yes", key=key) == "root@node1"
    assert login.run(f"IdentityAgent {login.env.pop('SSH_AUTH_SOCK')}", key="none") == "root@node1"


def test_keys_that_cannot_log_in_say_why(login):
    assert "accepted no key for root" in login.run(key=login.keygen("stranger", "-t", "ed25519"))
    login.authorize(locked := login.keygen("locked", "-t", "ed25519", passphrase="secret"))
    assert "load it with ssh-add" in login.run(key=locked)


@pytest.mark.parametrize(
    "config",
    [
        "Host node*\nProxyJump gateway",
        "Host node*\nProxyJump guest@gateway:2222,node3",
        "Host node3\nProxyJump gateway\nHost node*\nProxyJump node3",
        "Host node*\nProxyCommand ssh -F CONFIG -W %h:%p gateway",
    ],
)
def test_jump_hosts(login, config):
    config = config.replace("CONFIG", str(login.harness.folder / "config"))
    assert login.run(config, "node1,node2", origin="outside") == "root@node1 root@node2"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("", "cannot reach port 22 of node1"),
        ("Host node*\nProxyJump gateway:2200", "its jump host gateway:2200: connection refused"),
        ("ProxyCommand sh -c 'echo no tunnel today >&2'", "ProxyCommand failed: no tunnel today"),
        ("Nonsense yes", "ssh_config is wrong"),
    ],
)
def test_a_broken_route_is_named(login, config, said):
    assert said in login.run(config, origin="outside")


def test_hashed_known_hosts(login):
    subprocess.run(["ssh-keygen", "-qHf", login.known_hosts], check=True, capture_output=True)
    assert "node1" not in login.known_hosts.read_text()
    assert login.run() == "root@node1"


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("@cert-authority node* AUTHORITY", "root@node1"),
        ("# comment\n@cert-authority *.corp OTHER\nbroken line\nn?de*,!node2 HOST", "root@node1"),
        ("@cert-authority node* OTHER", "host key is unknown"),
        ("node*,!node1 HOST", "host key is unknown"),
        ("node1 OTHER", "run ssh-keygen -R 'node1'"),
        ("node1 HOST\n@revoked * HOST", "revoked"),
        ("@cert-authority * AUTHORITY\n@revoked * AUTHORITY", "revoked"),
    ],
)
def test_known_hosts(login, lines, said):
    keys = {"HOST": login.host_key, "AUTHORITY": (login.bed.folder / "authority.pub").read_text()}
    keys["OTHER"] = Path(f"{login.keygen('other', '-t', 'ed25519')}.pub").read_text()
    login.known_hosts.write_text(
        "".join(
            " ".join(keys.get(w, w).strip() for w in line.split()) + "\n"
            for line in lines.split("\n")
        )
    )
    assert said in login.run()


def test_a_certificate_for_another_name_is_not_trusted(login):
    login.known_hosts.write_text(
        f"@cert-authority * {(login.bed.folder / 'authority.pub').read_text()}"
    )
    assert "host key is unknown" in login.run(hosts="10.77.0.2")


def test_the_users_config_may_allow_unknown_keys(login):
    login.known_hosts.write_text("# no newline")
    assert login.run("StrictHostKeyChecking accept-new") == "root@node1"
    assert login.known_hosts.read_text().split("\n")[1:] == [
        f"node1 {login.host_key.rpartition(' ')[0]}",
        "",
    ]
    assert (
        login.run("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null", "node2") == "root@node2"
    )


def test_a_key_that_cannot_be_read_is_passed_over(login):
    unreadable = login.keygen("id_dsa", "-t", "dsa")
    assert (
        login.run(f"IdentityFile {login.bed.folder}/id\nIdentityFile {unreadable}") == "root@node1"
    )


def test_a_known_hosts_file_with_a_space_in_its_path(login):
    (folder := login.harness.folder / "my keys").mkdir()
    login.known_hosts.rename(folder / "known hosts")
    assert login.run(f'UserKnownHostsFile /none "{folder}/known hosts" ~/none') == "root@node1"


def test_a_proxy_command_may_fetch_the_hosts_key(login):
    """As SSSD's does, on every host that FreeIPA has enrolled."""
    fetched, proxy = login.harness.folder / "fetched", login.harness.folder / "proxy"
    login.known_hosts.write_text("")
    proxy.write_text(
        f"ssh -F {login.bed.folder}/ssh_config gateway true </dev/null\n"
        f"echo $1 {login.host_key} >{fetched}\n"
        f"exec ssh -F {login.bed.folder}/ssh_config -W $1:22 gateway"
    )
    assert login.run(f"GlobalKnownHostsFile {fetched}\nProxyCommand sh {proxy} %h") == "root@node1"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("/bin/echo %H HOST", "root@node1"),
        ("/bin/echo node2 HOST", "host key is unknown"),
        ("/bin/sh -c 'echo %H HOST; echo @revoked %H HOST'", "revoked in KnownHostsCommand:2"),
        ("/bin/sh -c 'echo no directory >&2; false'", "KnownHostsCommand failed: no directory"),
    ],
)
def test_known_hosts_from_a_command(login, command, said):
    login.known_hosts.write_text("")
    assert said in login.run(f"KnownHostsCommand {command.replace('HOST', login.host_key)}")


@pytest.mark.parametrize("form", ["text", "krl"])
def test_revoked_host_keys(login, form):
    path = login.harness.folder / "revoked"

    def run_with(key):
        path.write_text(Path(f"{key}.pub").read_text())
        if form == "krl":
            subprocess.run(["ssh-keygen", "-qkf", path, f"{key}.pub"], check=True)
        return login.run(f"RevokedHostKeys {path}")

    assert "cannot read RevokedHostKeys" in login.run(f"RevokedHostKeys {path}")
    assert run_with(login.bed.folder / "id") == "root@node1"
    assert f"revoked in {path}" in run_with(login.bed.folder / "host_key")
