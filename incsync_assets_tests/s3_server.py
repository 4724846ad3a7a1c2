"""SeaweedFS, on loopback."""

import json
import secrets
import socket
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from pyarrow.fs import S3FileSystem

from incsync_assets.sandbox.binaries import conda_forge_programs
from incsync_assets.sandbox.ports import HOST, free_port
from incsync_assets_tests.guarantees.waiting import wait_until


@contextmanager
def s3_server(folder, catalog_port=0):
    """It has the bucket `lake`, the access key `incsync`, and with a port an Iceberg catalog."""
    port, secret = free_port(), secrets.token_hex(16)
    keys = {"name": "incsync", "credentials": [{"accessKey": "incsync", "secretKey": secret}]}
    (folder / "keys.json").write_text(json.dumps({"identities": [keys | {"actions": ["Admin"]}]}))
    ports = [
        f"-{part}.port{grpc}={port if (part, grpc) == ('s3', '') else free_port()}"
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    ]
    command = [
        conda_forge_programs("seaweedfs", "4") / "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        f"-s3.config={folder / 'keys.json'}",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=16",
        "-master.peers=none",
        f"-s3.port.iceberg={catalog_port}",
        *ports,
    ]
    endpoint = f"http://{HOST}:{port}"

    def has_bucket():
        with suppress(OSError), socket.create_connection((HOST, port)):
            S3FileSystem(
                endpoint_override=endpoint,
                access_key="incsync",
                secret_key=secret,
                region="us-east-1",
                allow_bucket_creation=True,
            ).create_dir("lake")
            return True

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(has_bucket)
            yield SimpleNamespace(endpoint=endpoint, secret=secret)
        finally:
            server.kill()
