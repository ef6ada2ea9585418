import os
import shutil
import socket

import pytest


def needs(*programs):
    """Skip where the programs are missing, except in CI, where they are installed and must be used."""
    missing = os.geteuid() != 0 or not all(map(shutil.which, programs))
    skip = missing and not os.environ.get("CVDIST_REQUIRE_SYSTEM_TESTS")
    return [pytest.mark.system, pytest.mark.skipif(skip, reason=f"needs root and {', '.join(programs)}")]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
