"""Run this app on a real SuperLink and five SuperNodes, all on loopback.

python examples/flower_app/run.py
"""

import os
import socket
import subprocess
import sysconfig
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

HOST, NODES, PATIENCE = "127.0.0.1", 5, 400
PROGRAMS = Path(sysconfig.get_path("scripts"))
# Without these, Flower reports its use, looks for updates and installs packages.
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def wait_for(port: int) -> None:
    for _ in range(PATIENCE):
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.2)
    raise TimeoutError("The SuperLink did not start.")


def stop(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs(family, timeout=10)


def main() -> None:
    link, *ports = free_ports(1 + NODES)
    with tempfile.TemporaryDirectory() as home, ExitStack() as running:
        path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | OFFLINE | {"FLWR_HOME": home, "PATH": path}
        connection = f'[superlink.loopback]\naddress = "{HOST}:{link}"\ninsecure = true\n'
        Path(home, "config.toml").write_text(f'[superlink]\ndefault = "loopback"\n{connection}')

        def start(program: str, port: int, *options: str) -> None:
            command = [
                PROGRAMS / program,
                "--insecure",
                "--host",
                HOST,
                "--port",
                str(port),
                *options,
            ]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            running.callback(stop, psutil.Popen(command, env=environment, **quiet))

        start("flower-superlink", link)
        wait_for(link)
        for number, port in enumerate(ports):
            start(
                "flower-supernode",
                port,
                "--superlink",
                f"{HOST}:{link}",
                "--node-config",
                f"client={number}",
            )
        command = [PROGRAMS / "flwr", "run", Path(__file__).parent, "loopback", "--stream"]
        subprocess.run(command, env=environment, check=True, timeout=PATIENCE)


if __name__ == "__main__":
    main()
