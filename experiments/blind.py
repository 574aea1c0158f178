"""The default pipeline with no kernel and no size: on captures, on generated cases, and on sharp photographs."""

import time

import numpy as np

import hqdeblur
from experiments.support import display
from experiments.support.datasets import Case
from experiments.support.harness import Row, Run, column, launch, measure
from hqdeblur.metrics import aligned_psnr, psnr
from hqdeblur.result import LEFT_ALONE

SETS = {
    "levin": None,
    "camera": 8,
    "shake-noise": 20,
    "shake-mixed": 20,
    "shake-lights": 20,
    "rolled": 10,
    "kohler": None,
    "lai": None,
}
SHARP_SETS = {"shake-noise": 10, "saturation": 4}


def _blind(set_name: str, case: Case, method: str) -> Row:
    def score(image: np.ndarray) -> float:
        return aligned_psnr(image, case.sharp, max(case.reach, 12))

    started = time.perf_counter()
    restored = hqdeblur.deblur(case.blurred)
    row = {"seconds": time.perf_counter() - started, "status": int(restored.status)}
    row |= {"input": score(case.blurred), "psnr": score(restored.image)}
    if case.kernel is not None:
        row["true kernel"] = score(hqdeblur.deblur(case.blurred, case.kernel).image)
    if set_name == "rolled":
        row["one kernel"] = score(hqdeblur.deblur(case.blurred, region=(0, 0, *case.blurred.shape[1::-1])).image)
    if set_name == "levin":
        found, true = (
            score(hqdeblur.deblur(case.blurred, k, method="em").image) for k in (restored.kernel, case.kernel)
        )
        row["error ratio"] = 10 ** ((true - found) / 10)
    return row


def _sharp(set_name: str, case: Case, method: str) -> Row:
    restored = hqdeblur.deblur(case.sharp)
    return {"psnr": float(psnr(restored.image, case.sharp)), "status": int(restored.status)}


def _summary(rows: list[Row], name: str) -> list:
    before, after, true, status = (
        column(rows, field, set=name) for field in ("input", "psnr", "true kernel", "status")
    )
    left = np.count_nonzero(status.astype(int) & LEFT_ALONE.value)
    return [
        name,
        len(after),
        before.mean(),
        after.mean(),
        true.mean() if true.size else "",
        left,
        np.sum(after < before - 0.1),
    ]


def experiment(run: Run) -> None:
    rows = measure(run, "blind", SETS, ["learned"], _blind)
    sharp = column(measure(run, "blind_sharp", SHARP_SETS, ["learned"], _sharp), "psnr")
    header, ratios = (
        ["set", "cases", "input", "blind", "true kernel", "left alone", "made worse"],
        column(rows, "error ratio"),
    )
    display.write_page(
        run,
        "blind",
        "# Blind deblurring: aligned PSNR",
        display.markdown(header, [_summary(rows, name) for name in SETS]),
        f"Levin's error ratio through `em`: mean {ratios.mean():.2f}, worst {ratios.max():.2f}, under 2 on "
        f"{np.sum(ratios < 2)} of {len(ratios)}.",
        f"With one kernel for the whole frame, `rolled` gives {column(rows, 'one kernel').mean():.2f} dB.",
        f"Of {len(sharp)} sharp photographs, {np.sum(sharp > 100)} came back unchanged; "
        f"the worst scores {sharp.min():.1f} dB.",
    )
    figure, ((axes,),) = display.panels(1, 1, 6)
    for name in SETS:
        axes.plot(column(rows, "input", set=name), column(rows, "psnr", set=name), "o", label=name)
    axes.axline((20, 20), slope=1, color="grey")
    axes.set(xlabel="input (dB)", ylabel="blind result (dB)")
    axes.legend()
    figure.savefig(run.path("blind.png"))


if __name__ == "__main__":
    launch(experiment)
