"""The package as users get it: installed elsewhere, with only its runtime dependencies."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.shared import ROOT

FOLDERS = {"ledger": "", "domain": "domain/", "projections": "projections/", "store": "store/"}


def run(*arguments):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves the working tree alone."""
    for name in FOLDERS:
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    return tmp_path / "source"


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
    (built,) = Path("dist").glob("*.whl")
    return built


def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=tests", "-c", "user.email=tests@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add the sources"]):
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_every_source_file_under_one_package(source):
    expected = {
        f"evalledger/{package}{path.relative_to(source / folder)}"
        for folder, package in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel(source)) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_works_beside_modules_named_like_our_folders(source, package):
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = (sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile")
    run(*pip, "--constraint", ROOT / "constraints.txt", package(source))
    shutil.rmtree(source)
    for name in FOLDERS:
        Path(f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    assert "Caught" in run("venv/bin/evalledger", "demo")
    assert "Verified" in run("venv/bin/python", "-m", "evalledger", "demo")
