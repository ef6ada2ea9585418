"""Kubernetes: the manifests of a run, and the driver's side of it inside its pod."""

import base64
import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from cvdist.cluster import credentials
from cvdist.cluster.managed import ManagedCluster, launcher_arguments
from cvdist.cluster.spec import DEFAULT_MEMORY, DEFAULT_WORKERS, ClusterSpec
from cvdist.errors import InputError, RunError
from cvdist.signals import RESUMABLE

logger = logging.getLogger(__name__)

PORT = 8786
LEAST_MEMORY = 600_000_000
MAX_CONFIG_BYTES = 700_000  # a ConfigMap holds 1 MiB, and base64 adds a third
JOB_MOUNT, DATA_MOUNT, SECRET_MOUNT = "/job", "/data", "/credentials"
PLACEHOLDER = "<made on submit>"
USER = 10001


def manifests(spec: ClusterSpec, files: dict[str, bytes], job_file: str, out: str, secret: str) -> list[dict[str, Any]]:
    if sum(map(len, files.values())) > MAX_CONFIG_BYTES:
        raise InputError("The job file and the modules beside it exceed 700 kB. Install the modules in the image.")
    folder = PurePosixPath(DATA_MOUNT) / out
    if ".." in folder.parts or not folder.is_relative_to(DATA_MOUNT):
        raise InputError(f"On Kubernetes, --out is a folder on the volume, such as runs/a; {out!r} is outside it.")
    slug = re.sub(r"[^a-z0-9]+", "-", spec.name.lower())[:35].strip("-")
    name = f"{slug if slug[:1].isalpha() else 'cvdist' + slug}-{hashlib.sha256(out.encode()).hexdigest()[:8]}"
    python, memory = spec.python or "python", spec.memory or DEFAULT_MEMORY
    if memory < LEAST_MEMORY:
        raise InputError(
            'A pod needs at least 600 MB, for the libraries alone. Set memory = "1GB" or more in [cluster].'
        )
    key_file = f"{SECRET_MOUNT}/credentials.json"

    def resource(version: str, kind: str, suffix: str = "", **body: Any) -> dict[str, Any]:
        metadata = {"name": name + suffix, "labels": {"cvdist/run": name}}
        metadata |= {"namespace": spec.namespace} if spec.namespace else {}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def job(role: str, command: list[str], size: int, volumes: dict[str, Any], **policy: Any) -> dict[str, Any]:
        volumes = {
            SECRET_MOUNT: {"secret": {"secretName": name, "defaultMode": 0o440}},
            "/tmp": {"emptyDir": {}},
            **volumes,
        }
        container = {
            "name": role,
            "image": spec.image,
            "command": [word.replace("$", "$$") for word in command],  # Kubernetes expands $(NAME)
            "env": [
                {"name": "HOME", "value": "/tmp"},
                {"name": "CVDIST_CREDENTIALS", "value": key_file},
                {"name": "CVDIST_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            ],
            "resources": {"requests": {"cpu": "1", "memory": str(size)}, "limits": {"memory": str(size)}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": path[1:], "mountPath": path} for path in volumes],
        }
        pod = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "securityContext": {"runAsNonRoot": True, "runAsUser": USER, "fsGroup": USER},
            "containers": [container],
            "volumes": [{"name": path[1:], **source} for path, source in volumes.items()],
        }
        template = {"metadata": {"labels": {"cvdist/run": name, "cvdist/role": role}}, "spec": pod}
        return resource("batch/v1", "Job", f"-{role}", spec={**policy, "template": template})

    keys = {f"file-{number}": path for number, path in enumerate(files)}
    driver_volumes = {
        JOB_MOUNT: {"configMap": {"name": name, "items": [{"key": key, "path": path} for key, path in keys.items()]}},
        DATA_MOUNT: {"persistentVolumeClaim": {"claimName": spec.volume or "cvdist"}},
    }
    run = [python, "-m", "cvdist", "run", f"{JOB_MOUNT}/{job_file}", "--out", str(folder), "--data-dir", DATA_MOUNT]
    node = [
        python,
        "-m",
        "cvdist.cluster.worker_launcher",
        "--address",
        f"tls://{name}:{PORT}",
        "--credentials",
        key_file,
    ]
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [RESUMABLE]}},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1, 2]}},
    ]
    # A candidate that exhausts a pod's memory must not use up the retries: the driver decides when to give up on it.
    killed = {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [128 + 9, 128 + 15]}}
    workers = spec.workers or DEFAULT_WORKERS
    selector = {"cvdist/run": name, "cvdist/role": "driver"}
    return [
        resource("v1", "Secret", stringData={"credentials.json": secret}),
        resource(
            "v1", "ConfigMap", binaryData={key: base64.b64encode(files[path]).decode() for key, path in keys.items()}
        ),
        resource("v1", "Service", spec={"selector": selector, "ports": [{"port": PORT}]}),
        job(
            "driver",
            run,
            spec.driver_memory or memory,
            driver_volumes,
            backoffLimit=10,
            podFailurePolicy={"rules": rules},
        ),
        # With no `completions`, the Job is over once its pods are told that the run has ended.
        job(
            "worker",
            [*node, "--patient", *launcher_arguments("pod", 1, memory * 9 // 10)],
            memory,
            {},
            parallelism=workers,
            backoffLimit=2 * workers,
            podFailurePolicy={"rules": [rules[0], killed]},
        ),
    ]


def as_yaml(resources: list[dict[str, Any]]) -> str:
    return yaml.safe_dump_all(json.loads(json.dumps(resources)), sort_keys=False)  # no YAML anchors


def submit(resources: list[dict[str, Any]]) -> str:
    if not shutil.which("kubectl"):
        raise InputError("kubectl is not on the PATH. Install it, or use --dry-run to see the manifests.")
    metadata = resources[0]["metadata"]
    selection = [
        "-l",
        f"cvdist/run={metadata['name']}",
        *(["-n", metadata["namespace"]] if "namespace" in metadata else []),
    ]
    removal = " ".join(["kubectl delete job,service,configmap,secret", *selection])
    if _kubectl(["get", "job", "-o", "name", *selection]):  # new credentials would cut its workers off
        raise InputError(f"This run is on the cluster already. To resume or change it, first run: {removal}")
    # Server-side, because a client-side apply copies the Secret into an annotation.
    applied = _kubectl(["apply", "--server-side", "-f", "-"], as_yaml(resources))
    return f"{applied}\nWhen it has finished, remove it and its credentials with: {removal}"


def _kubectl(arguments: list[str], text: str = "") -> str:
    answer = subprocess.run(["kubectl", *arguments], input=text, capture_output=True, text=True)
    if answer.returncode:
        raise RunError(f"kubectl {arguments[0]} failed: {answer.stderr.strip()}")
    return answer.stdout.strip()


def check_in_pod() -> None:
    if "CVDIST_CREDENTIALS" not in os.environ:
        raise InputError(
            'A job with kind = "kubernetes" is started with `cvdist submit`. Use --workers N to run it here.'
        )


class KubernetesCluster(ManagedCluster):
    """The scheduler in the driver's pod. Kubernetes itself keeps the worker pods running."""

    def __init__(self, dashboard: bool) -> None:
        secret = credentials.load(os.environ["CVDIST_CREDENTIALS"])
        port = os.environ.get("CVDIST_PORT", PORT)
        super().__init__(os.environ["CVDIST_POD_IP"], dashboard, f"{port}-{port}", secret)

    def awaiting(self) -> str:
        return "worker pods to start (kubectl get pods shows why they do not)"

    def close(self, resumable: bool = False) -> None:
        if not resumable:
            try:
                self.client.wait_for_workers(1, timeout=15)  # one that succeeds ends the whole Job
                self.client.sync(self.client.run, _end_launcher, on_error="ignore", callback_timeout=10)
            except Exception as error:
                logger.info("No worker pod was told that the run is over, so they wait until they give up: %r", error)
        super().close()


def _end_launcher(dask_worker: Any) -> None:
    from cvdist.cluster.worker_launcher import RUN_IS_OVER

    scratch = next(each for each in Path(dask_worker.local_directory).parents if each.name.startswith("cvdist-"))
    (scratch / RUN_IS_OVER).touch()
