import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import hqdeblur
from hqdeblur import load_params, save_params
from hqdeblur.solvers import learned
from hqdeblur.solvers.em import EMParams

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def path(tmp_path):
    save_params(tmp_path / "em.safetensors", EMParams(strength=7.0))
    return tmp_path / "em.safetensors"


def test_files_of_format_1_open_whole():
    """These files stand for what users have stored: they are never rewritten."""
    from hqdeblur.files.params import KINDS

    assert {path.stem for path in STORED.glob("*.safetensors")} == set(KINDS)
    for path in STORED.glob("*.safetensors"):
        params, tensors = load_params(path), safetensors.numpy.load_file(path)
        assert sorted(leaf.tobytes() for leaf in jax.tree.leaves(params)) == sorted(
            t.tobytes() for t in tensors.values()
        )
        if path.stem not in ("estimator", "judge", "focus"):
            assert type(hqdeblur.methods.lookup(None, params).params) is type(params)


def test_layers_for_each_stage_are_stored_whole(tmp_path):
    params = learned.untied(load_params(STORED / "learned.safetensors"))
    save_params(tmp_path / "untied.safetensors", params)
    opened = hqdeblur.methods.lookup(None, load_params(tmp_path / "untied.safetensors")).params
    assert opened.network["enter"].ndim == 3
    jax.tree.map(np.testing.assert_array_equal, opened, params)


def test_nothing_is_replaced_unasked(path):
    with pytest.raises(FileExistsError):
        save_params(path, EMParams())
    assert load_params(path).strength == 7
    save_params(path, EMParams(strength=2.0), overwrite=True)
    assert load_params(path).strength == 2


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_file_is_refused(path, seed):
    rng, data = np.random.default_rng(seed), bytearray(path.read_bytes())
    if seed % 2:
        del data[rng.integers(len(data)) :]
    else:
        data[rng.integers(len(data)) if seed % 4 else -1 - seed // 4] ^= 0x41
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"em\.safetensors"):
        load_params(path)


def test_newer_foreign_and_pickled_files_are_refused(path):
    path.write_bytes(path.read_bytes().replace(b'"hqdeblur_format":"1"', b'"hqdeblur_format":"2"'))
    with pytest.raises(ValueError, match="upgrade"):
        load_params(path)
    for data in (safetensors.numpy.save({"weight": np.ones(3)}), pickle.dumps(EMParams())):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not a parameter file"):
            load_params(path)


def test_mismatched_parameters_are_refused():
    image, kernel, cascade = np.zeros((9, 9)), np.ones((1, 1)), hqdeblur.default_params("cascade-impulse")
    with pytest.raises(ValueError, match="'cascade' parameters do not match the method 'learned'"):
        hqdeblur.deblur(image, kernel, method="learned", params=cascade)
    with pytest.raises(ValueError, match="do not fit"):
        hqdeblur.deblur(image, kernel, params=cascade._replace(residual_rbf=cascade.residual_rbf[:, :9]))


def test_shipped_parameters_cannot_be_changed_by_accident():
    params = hqdeblur.default_params()
    params.network.clear()
    assert hqdeblur.default_params().network
    with pytest.raises(ValueError, match="read-only"):
        params.stages[0] = 0
