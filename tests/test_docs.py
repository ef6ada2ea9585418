"""The manual's examples run as written."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import cvdist
from cvdist.job.prepare import prepare
from cvdist.job.spec import JobSpec, ModelSpec, read_job
from cvdist.settings import Options
from tests.cluster.system import free_port
from tests.commands import command, summary
from tests.job.loans import loans

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "deploy" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "deploy" / "examples").glob("*.toml"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_python_examples(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_readmes_commands(tmp_path):
    loans(100).drop(columns="remark").to_csv(tmp_path / "loans.csv", index=False)
    loans(9, seed=1).to_csv(tmp_path / "new.csv", index=False)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", blocks(PAGES[0], "sh")[1]], cwd=tmp_path, env={**os.environ, "PATH": path}, check=True
    )
    assert (
        len((tmp_path / "predictions.csv").read_text().splitlines()) == 10
        and read_job(tmp_path / "job.toml").spec.models
    )


@pytest.mark.slow
def test_the_job_file_example(tmp_path):
    (tmp_path / "job.toml").write_text(blocks(ROOT / "docs" / "job-file.md", "toml")[0])
    assert cvdist.run(tmp_path / "job.toml", out=tmp_path / "out").test_score > 0.95


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_deployment_examples(path, tmp_path):
    job = read_job(path)
    assert prepare(job).experiment.folds
    if job.spec.cluster.kind == "local":
        assert cvdist.run(path, out=tmp_path).summary["pairs"]["failed"] == 0
    elif job.spec.cluster.kind != "ssh":
        assert "cvdist" in command("submit", path, "--out", "runs/a", "--dry-run", cwd=tmp_path).stdout


@pytest.mark.slow
def test_the_volume_is_valid_and_the_compose_files_commands_run(tmp_path):
    kubernetes_validate.validate(yaml.safe_load((ROOT / "deploy" / "volume.yaml").read_text()), "1.33", strict=True)
    services, port = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"], str(free_port())

    def start(name):
        program, action, *rest = services[name]["command"]
        here = {"8786": port, "scheduler": "127.0.0.1", "tcp://scheduler:8786": f"tcp://127.0.0.1:{port}"}
        here |= {"/job/diabetes.toml": EXAMPLES[0].with_name("diabetes.toml"), "/data/diabetes": tmp_path}
        loopback = ["--host", "127.0.0.1", "--no-nanny"] * (name == "worker")
        return subprocess.Popen([sys.executable, "-m", program, action, *(here.get(w, w) for w in rest), *loopback])

    servers = [start("scheduler"), start("worker")]
    try:
        assert start("job").wait(120) == 0 and summary(tmp_path)["pairs"]["computed"] == 140
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(
        ["bash", "-ec", "".join(blocks(ROOT / "docs" / "tutorial.md", "sh"))], cwd=tmp_path, env=environment, check=True
    )
    assert (tmp_path / "predictions.csv").read_text().count("malignant,") > 3 and summary(tmp_path / "runs/first")[
        "refit_rows"
    ] == 549


def test_the_reference_lists_exactly_the_public_names_and_their_arguments():
    sections = dict(
        re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs" / "reference.md").read_text(), re.M | re.S)
    )
    listed = {
        title.strip("`"): {
            name for cell in re.findall(r"^\| (`.*?) \|", text, re.M) for name in re.findall(r"`(\w+)`", cell)
        }
        for title, text in sections.items()
    }
    grouped = listed.pop("Replacements for scikit-learn") | listed.pop("Errors")
    assert grouped | listed.keys() == set(cvdist.__all__)
    attributes = {*vars(cvdist.Result), *cvdist.Result.__annotations__} - {"of", "get_model"}
    assert listed.pop("Result") == {name for name in attributes if not name.startswith("_")}
    for name, arguments in listed.items():
        signature = inspect.signature(Options if name == "options" else getattr(cvdist, name))
        assert arguments == set(signature.parameters)
        assert all(
            re.search(rf"^\s*[\w, ]*\b{each}\b[\w, ]* : ", getattr(cvdist, name).__doc__, re.M) for each in arguments
        )


def test_every_key_of_a_job_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES)
    sections = [ModelSpec, *(field.annotation for field in JobSpec.model_fields.values())]
    keys = {field.alias or name for section in sections for name, field in getattr(section, "model_fields", {}).items()}
    assert [key for key in keys if not re.search(rf"`(\w+\.)?{key}\b", manual)] == []
