"""The sets beyond Dong et al.'s tables, with the true kernel: real captures, Set12, and a simulated camera."""

from experiments.support import display
from experiments.support.harness import Run, launch, measure, restore_and_score

SETS = {"levin": None, "cho": None, "camera": 8, "set12-1": 24, "set12-5": 24}
METHODS = ("input", "richardson-lucy", "tv-l2", "em", "fast", "learned")


def experiment(run: Run) -> None:
    rows = measure(run, "known_kernel", SETS, METHODS, restore_and_score)
    display.write_page(run, "known_kernel", "# With the true kernel: PSNR / SSIM", display.scores(rows))
    display.plot_scores(run, "known_kernel", rows)


if __name__ == "__main__":
    launch(experiment)
