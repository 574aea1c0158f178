"""Nguyen et al. 2019: variational Bayes then Richardson-Lucy, against variational Bayes then EM.

The paper's third comparison, with Xu and Jia's method, is not reproduced.
"""

import numpy as np

import hqdeblur
from experiments.support import display
from experiments.support.datasets import Case
from experiments.support.harness import Row, Run, launch, measure
from hqdeblur.metrics import aligned_psnr

SETS = {"levin": None, "impulse3": 8, "saturation": 4}  # plain, salt and pepper, night
METHODS = ("input", "richardson-lucy", "em")
SIZE = 31  # the method needs one, and this holds every kernel of these sets


def experiment(run: Run) -> None:
    found: dict[bytes, np.ndarray] = {}

    def restore(case: Case, method: str) -> np.ndarray:
        key, size = case.blurred.tobytes(), min(SIZE, min(case.blurred.shape[:2]) // 5)
        if method == "input":
            return case.blurred
        if key not in found:
            found[key] = hqdeblur.estimate_kernel(case.blurred, size, method="fergus")
        return hqdeblur.deblur(case.blurred, found[key], method=method).image

    def score(set_name: str, case: Case, method: str) -> Row:
        return {"psnr": aligned_psnr(restore(case, method), case.sharp)}

    rows = measure(run, "nguyen", SETS, METHODS, score)
    display.write_page(run, "nguyen", "# After the variational-Bayes kernel: aligned PSNR", display.scores(rows))
    firsts = [run.cases(name)[0]() for name in SETS]
    display.gallery(run, "nguyen", [{m: restore(case, m) for m in METHODS} | {"truth": case.sharp} for case in firsts])


if __name__ == "__main__":
    launch(experiment)
