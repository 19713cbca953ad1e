"""A network namespace of the test's own, with a real resolver and a real TLS server in it."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import socket
import ssl
import struct
import subprocess
import threading

from harness import PATIENCE, wait_for

RESOLVER, STRANGER = "127.0.53.1", "127.0.53.2"
SITE, OTHER_SITE = "127.0.80.1", "127.0.80.2"
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)
# So many that the answer does not fit in a plain datagram.
CROWD = [f"127.0.90.{n}" for n in range(1, 41)]


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def own_network():
    """Puts this thread, and what it starts, in a new namespace that has only loopback."""
    with open("/proc/thread-self/ns/net") as home:
        check(LIBC.unshare(CLONE_NEWNET))
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # IFF_UP
            yield
        finally:
            check(LIBC.setns(home.fileno(), CLONE_NEWNET))


def without_net_admin():
    """For preexec_fn: as in a container, the program cannot configure its network."""
    check(LIBC.prctl(24, 12, 0, 0, 0))  # PR_CAPBSET_DROP, CAP_NET_ADMIN


def see_resolv_conf(path):
    """For preexec_fn: the program sees this file as /etc/resolv.conf."""
    check(LIBC.unshare(CLONE_NEWNS))
    check(LIBC.mount(None, b"/", None, 0x44000, None))  # MS_REC | MS_PRIVATE
    check(LIBC.mount(bytes(path), b"/etc/resolv.conf", None, 0x1000, None))  # MS_BIND


def labels(name):
    return b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"


def question(name, kind=1):
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels(name) + struct.pack("!HH", kind, 1)


def answer(name, address):
    record = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(address)
    return struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0) + question(name)[12:] + record


def framed(message):
    return struct.pack("!H", len(message)) + message


def vector(width, content):
    return len(content).to_bytes(width, "big") + content


def client_hello(name, padding=0):
    """A handshake message whose name comes after so many bytes of another extension."""
    extensions = b"\0\x15" + vector(2, bytes(padding))
    extensions += b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name.encode())))
    start = b"\3\3" + bytes(32) + vector(1, b"") + vector(2, b"\x13\x01") + vector(1, b"\0")
    return b"\1" + vector(3, start + vector(2, extensions))


def tls_record(fragment):
    return b"\x16\3\1" + vector(2, fragment)


@contextlib.contextmanager
def dnsmasq():
    """Serves the names under .test at RESOLVER and STRANGER, and forwards nothing."""
    command = [
        shutil.which("dnsmasq", path=f"{os.environ['PATH']}:/usr/sbin"),
        *["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"],
        *(f"--listen-address={address}" for address in (RESOLVER, STRANGER, "::1")),
        "--local=/test/",
        f"--host-record=edge.cdn.test,{SITE},::1",
        "--cname=shop.cdn.test,edge.cdn.test",
        "--cname=www.example.test,shop.cdn.test",
        f"--host-record=api.example.test,{SITE}",
        f"--host-record=other.test,{OTHER_SITE}",
        *(f"--host-record=crowd.test,{address}" for address in CROWD),
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:

        def listens():
            assert server.poll() is None
            with socket.socket() as probe:
                return not probe.connect_ex((STRANGER, 53)) and not probe.close()

        try:
            wait_for(listens, "dnsmasq")
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def serving(port, converse, host="0.0.0.0"):
    """Calls `converse` with each connection, in a thread of its own."""

    def attend(connection):
        with connection, contextlib.suppress(OSError):
            connection.settimeout(PATIENCE)
            converse(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=attend, args=listener.accept()[:1], daemon=True).start()

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 8)
        thread = threading.Thread(target=accept)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def swallow(connection):
    while connection.recv(1 << 16):
        pass


def https(directory):
    """Serves one page on port 443, with a certificate that signs itself."""
    pem = directory / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    command += ["-keyout", "-", "-out", "-"]
    pem.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    def converse(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.recv(1 << 16)
            secure.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")

    return serving(443, converse)
