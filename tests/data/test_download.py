import shutil
import ssl
import subprocess
import sys

import pytest

from repro.data.download import download
from repro.errors import InputError


def saved(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("fault", "reason"), [("down", "503 Server Error"), ("wrong", "checksum"), ("cut", "IncompleteRead")]
)
def test_a_failed_mirror_leaves_nothing_and_the_next_is_used(tmp_path, server, fault, reason):
    first = (server.offer("/train", b"good"), server.offer(f"/{fault}/test", b"good too"))
    if fault == "down":
        del server.files["/down/test"]
    if fault == "wrong":
        server.files["/wrong/test"] = b"<html>Sign in</html>"

    with pytest.raises(InputError, match=f"/{fault}/test: .*{reason}") as refusal:
        download("set", [first], tmp_path)
    assert str(tmp_path / "set") in str(refusal.value)
    assert saved(tmp_path / "set") == {}

    download(
        "set", [first, (server.offer("/whole", b"all", "md5"),), (server.offer("/third", b""),)], tmp_path
    )
    assert saved(tmp_path / "set") == {"whole": b"all"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_an_untrusted_certificate_is_refused(tmp_path, server):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    remote = server.offer("/file", b"good")
    with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
        download("set", [(remote._replace(url=remote.url.replace("http", "https")),)], tmp_path)


def test_progress_is_plain_in_a_log(tmp_path, server, capsys):
    download("set", [(server.offer("/file", bytes(200_000)),)], tmp_path)
    assert capsys.readouterr() == ("", "Downloading file\nDownloading file: 200,000 of 200,000 bytes\n")


def test_progress_is_a_bar_on_a_terminal(tmp_path, server, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    download("set", [(server.offer("/file", bytes(200_000)),)], tmp_path)
    out, err = capsys.readouterr()
    assert not out and "━" in err and "100%" in err
