"""The slow tier's experiments, and the loader of their data."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from pictures import scene, shake
from PIL import Image
from scipy import signal

import experiments
from experiments.support import datasets, display, harness

ROOT = Path(__file__).parents[1]
SCRIPTS = [module.name for module in pkgutil.iter_modules(experiments.__path__) if not module.ispkg]


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_quick_run_writes_a_table_a_page_and_a_plot(name, tmp_path):
    importlib.import_module(f"experiments.{name}").experiment(harness.Run(tmp_path, None))
    assert all((tmp_path / f"quick-{name}.{suffix}").stat().st_size for suffix in ("csv", "md", "png"))
    assert "nan" not in (tmp_path / f"quick-{name}.md").read_text()


@pytest.mark.slow
def test_a_script_runs_from_the_command_line_and_says_where_to_get_missing_data(tmp_path):
    def run(name, flag):
        command = [sys.executable, "-m", f"experiments.{name}", f"--out={tmp_path}", flag]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert "| l1 |" in run("dong_figure1", "--quick").stdout
    missing = run("dong_table1", f"--data={tmp_path}")
    assert (missing.returncode, "github.com/BIDS/BSDS500" in missing.stderr, "Traceback" in missing.stderr) == (
        1,
        True,
        False,
    )


def test_a_killed_measurement_resumes(tmp_path):
    run, done = harness.Run(tmp_path, None), []

    def work(set_name, case, method):
        done.append((case.name, method))
        if len(done) == 3:
            raise KeyboardInterrupt
        return {"psnr": len(done)}

    with pytest.raises(KeyboardInterrupt):
        harness.measure(run, "m", {"impulse3": None}, ["=a", "b"], work)
    rows = harness.measure(run, "m", {"impulse3": None}, ["=a", "b"], work)
    assert harness.column(rows, "psnr").tolist() == [1, 2, 4, 5]
    assert ",'=a," in run.path("m.csv").read_text()


def test_text_stays_text_in_a_table():
    assert display.markdown(["name"], [["<b>a|b\nc"]]).splitlines()[-1] == r"| \<b\>a\|b c |"


def test_every_spec_names_its_source_credit_terms_and_split():
    import tomllib

    for path in datasets.SPECS.glob("*.toml"):
        assert {"source", "credit", "terms", "split"} <= set(tomllib.loads(path.read_text("utf-8"))), path


def test_cases_are_built_from_files_as_their_authors_publish_them(tmp_path):
    kernel, sharp = shake(9), scene(330)
    for folder in ("bsds500/test", "kernels/schmidt20", "levin"):
        (tmp_path / folder).mkdir(parents=True)
    for index in range(200):
        Image.fromarray(np.uint8(255 * sharp)).save(tmp_path / f"bsds500/test/{index}.jpg")
    np.savetxt(tmp_path / "kernels/schmidt20/image_01.dlm", kernel, delimiter="\t")
    for index in range(32):
        part = sharp[:60, :60]
        scipy.io.savemat(
            tmp_path / f"levin/im{index}.mat", {"x": part, "y": signal.correlate(part, kernel, "same"), "f": kernel}
        )

    for name, noise in [("gaussian2", 0.02), ("levin", 0)]:
        case = datasets.load(name, tmp_path, 2)[1]()
        residual = (case.blurred - signal.convolve(case.sharp, case.kernel, "same"))[10:-10, 10:-10]
        assert residual.std() == pytest.approx(noise, abs=0.001)
    rolled = datasets.load("rolled", tmp_path)[0]()
    assert abs(rolled.blurred.mean() - rolled.sharp.mean()) < 0.005 < 0.02 < abs(rolled.blurred - rolled.sharp).mean()
    assert datasets.load("poisson", tmp_path)[0]().blurred.shape == (280, 280)
    (tmp_path / "levin/im0.mat").unlink()
    with pytest.raises(FileNotFoundError, match="31 cases"):
        datasets.load("levin", tmp_path)
