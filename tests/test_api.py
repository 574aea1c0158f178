import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beartype import beartype
from jaxtyping import jaxtyped
from pictures import decibels, photograph, scene, shake

import hqdeblur
from hqdeblur import Status, deblur
from hqdeblur.core import operators as op
from hqdeblur.core.canvas import Canvas, Solution, canvas_shape, make_canvas

KERNEL = shake(7)
BLURRED, SHARP = photograph(scene(56), KERNEL, 0.01)


def wiener(weight, canvas):
    """A solver of a user's own."""
    eigenvalues = op.power(canvas.otf) + weight * op.gradient_power(canvas.mask.shape)
    return Solution(op.fft_solve(op.correlate(canvas.blurred, canvas.otf), eigenvalues), canvas.mask)


@pytest.mark.parametrize(
    ("image", "kernel", "options", "message"),
    [
        (BLURRED * 255, KERNEL, {}, "range 0..1"),
        (np.pad(np.full((5, 5), 200.0), 20), KERNEL, {}, "range 0..1"),
        (BLURRED * 2 - 2, KERNEL, {}, "range 0..1"),
        (np.zeros((3, 20, 20)), KERNEL, {}, r"layout .* \(3, 20, 20\)"),
        (np.zeros((0, 20)), KERNEL, {}, "layout"),
        (np.zeros((20, 20), int), KERNEL, {}, "uint8, uint16"),
        (np.broadcast_to(np.uint8(0), (20000, 10000)), KERNEL, {}, "160 megapixels"),
        (np.full((20, 20), np.nan), KERNEL, {}, "every pixel"),
        (np.zeros((16, 16)), np.ones((31, 31)), {}, r"\(31, 31\).*\(16, 16\)"),
        (BLURRED, np.zeros((3, 3)), {}, "all zero"),
        (BLURRED, [[1, np.nan]], {}, "NaN"),
        (BLURRED, [[-1, 2, -1]], {}, "negative"),
        (BLURRED, np.ones(3), {}, "2-D"),
        (BLURRED, np.ones((1, 512)), {}, "511"),
        (BLURRED, KERNEL, {"method": "magic"}, "choose from learned"),
        (BLURRED, KERNEL, {"params": {}}, "do not match"),
        (BLURRED, KERNEL, {"mask": np.ones((2, 2))}, "mask"),
        (BLURRED, KERNEL, {"noise": 5}, "noise"),
        (BLURRED, KERNEL, {"crop": (30, 30, 30, 30)}, "inside"),
        (BLURRED, KERNEL, {"kernel_size": 9}, "a kernel was given"),
        (BLURRED, None, {"kernel_size": 31}, "twice"),
        (BLURRED, None, {"kernel_size": 4.5}, "whole number"),
        (BLURRED, None, {"region": (0, 0, 99, 9)}, "inside"),
    ],
)
def test_bad_input_is_named(image, kernel, options, message):
    with pytest.raises(ValueError, match=message):
        deblur(image, kernel, **options)


@jax.default_matmul_precision("highest")
def test_jit_and_vmap_give_what_the_host_gives():
    other = shake(4, seed=1)
    images, batch = np.stack([BLURRED, BLURRED[::-1] / 16]), hqdeblur.stack_kernels([KERNEL, other])
    images[1, 5, 5] = np.nan
    traced = jax.jit(jax.vmap(lambda image, kernel: deblur(image, kernel, method="fast")))(images, batch)
    for index, kernel in enumerate([KERNEL, other]):
        concrete = deblur(images[index], kernel, method="fast")
        np.testing.assert_allclose(traced.image[index], concrete.image, atol=2e-3)
        assert (traced.noise[index], traced.status[index]) == (pytest.approx(concrete.noise, rel=1e-3), 0)


def test_a_solver_of_ones_own_sweeps_and_works_inside_a_closure():
    weights = jnp.array([1e-5, 0.02, 30])
    swept = jax.vmap(lambda weight: deblur(BLURRED, KERNEL, method=wiener, params=weight).image)(weights)
    assert np.argmax([decibels(image, SHARP) for image in swept]) == 1
    closed_over = jax.jit(lambda: deblur(BLURRED, KERNEL, method=wiener, params=0.02).image)()
    np.testing.assert_allclose(closed_over, deblur(BLURRED, KERNEL, method=wiener, params=0.02).image, atol=1e-4)


def test_bad_values_under_jit_set_a_status_and_blind_mode_is_refused():
    run = jax.jit(lambda image, kernel, noise: deblur(image, kernel, noise=noise, method=wiener, params=0.02))
    assert run(BLURRED, KERNEL, 0.01).status == 0
    for arguments in [
        (BLURRED, 0 * KERNEL, 0.01),
        (BLURRED, np.nan * KERNEL, 0.01),
        (255 * BLURRED, KERNEL, 0.01),
        (np.nan * BLURRED, KERNEL, 0.01),
        (BLURRED, KERNEL, -1.0),
    ]:
        restored = run(*arguments)
        assert restored.status == Status.BAD_INPUT
        assert np.isfinite(restored.image).all()
    for blind in (deblur, hqdeblur.estimate_kernel):
        with pytest.raises(ValueError, match="fit_kernel"):
            jax.jit(blind)(BLURRED)


def test_new_sizes_and_numbers_seldom_compile():
    compiled = []

    def listen(event, duration, **details):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for width in range(500, 520):
            deblur(np.full((30, width), 0.5), KERNEL * width, method=wiener, params=width / 1e4, noise=width / 1e5)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert 1 <= len(compiled) <= 2


def test_work_grows_only_with_the_padded_area():
    assert np.prod(canvas_shape((512, 512), (129, 129))) < 2 * np.prod(canvas_shape((512, 512), (9, 9)))


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_dtype_and_kernel_is_put_back_in_place(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 30, 2), *[(), (1,), (3,)][seed % 3])
    dtype = ["u1", "u2", ">u2", "f2", "f4", "f8"][seed // 2]
    white = np.iinfo(dtype).max if "u" in dtype else 1
    image = (rng.random(shape) * white).astype(dtype)
    kernel = hqdeblur.kernels.reframe(np.ones((1, 1)), rng.integers(1, np.add(shape[:2], 1)))
    before = image.copy()
    np.testing.assert_allclose(deblur(image, kernel, method=wiener, params=0.0).image, image / white, atol=1e-3)
    np.testing.assert_array_equal(image, before)


def test_a_canvas_has_the_shapes_that_it_declares():
    def checked(*parts):
        def function(blurred, mask, otf, noise):
            return blurred.shape

        function.__annotations__ = Canvas.__annotations__
        return jaxtyped(typechecker=beartype)(function)(*parts)

    canvas = make_canvas(scene(20, 50, colour=True), KERNEL, 0.01)
    assert checked(*canvas) == (3, 64, 96)
    with pytest.raises(TypeError):
        checked(*canvas._replace(mask=canvas.mask.T))


def test_importing_is_light_and_changes_no_setting():
    program = (
        "import sys, hqdeblur; assert 'jax' not in sys.modules; import jax; before = dict(jax.config.values);"
        "hqdeblur.deblur; assert all(jax.config.values[k] == v for k, v in before.items());"
        "assert not {'jaxopt', 'optax', 'matplotlib', 'h5py'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
