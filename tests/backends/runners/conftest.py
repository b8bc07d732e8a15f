"""Far sides that need more tools: an old Python, an emulated board and an ssh server."""

import getpass
import os
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from far import command, runner_file
from harness import ROOT, eventually

SSHD = "/usr/sbin/sshd"


@pytest.fixture
def old_python(need):
    """The path of the Python that `make old-python` installs."""
    path = ROOT / ".old-python/bin/python"
    need(path)
    return path


@pytest.fixture
def through_old_python(old_python):
    """Gives a function from a backend to the command that serves it in the old Python."""
    return lambda target: command(old_python, "-I", runner_file("python"), target)


@pytest.fixture
def aarch64(need):
    """A cross-compiler, and the words of an emulator that runs what it builds."""
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    need(compiler, emulator)
    return SimpleNamespace(compiler=compiler, emulator=(emulator, "-L", "/usr/aarch64-linux-gnu"))


@pytest.fixture(scope="module")
def ssh(need, tmp_path_factory):
    """Starts a server on loopback, which takes only a new key. Gives the words of an ssh to it."""
    need("ssh", "ssh-keygen", SSHD)
    if os.getuid() == 0 and not Path("/run/sshd").is_dir():
        pytest.skip("as root, sshd needs the folder /run/sshd")
    folder = tmp_path_factory.mktemp("ssh")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "client").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known\n"
    )
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile {folder}/pid\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n"
    )
    with subprocess.Popen([SSHD, "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        try:
            eventually(lambda: (folder / "pid").exists() or server.poll() is not None)
            assert server.poll() is None, (folder / "log").read_text()
            yield "ssh", "-F", folder / "client", "board"
        finally:
            server.terminate()
