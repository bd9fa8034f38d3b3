import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
import pytest

from sksurvssl.plotting import BrainMapDisplay

AFFINE = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [10, -10, -10])


def image(values):
    return nib.Nifti1Image(np.asarray(values, dtype=np.float32), AFFINE)


@pytest.fixture
def spot():
    values = np.zeros((10, 10, 10))
    values[1:4, 5:8, 3:6] = 1e-8
    values[2, 6, 4] = 3e-8
    return values


def drawn(display):
    layer = display.slicer_.axes["z"].ax.images[-1]
    return layer, np.ma.compressed(layer.get_array())


def test_slices_cross_at_the_peak_and_show_its_values_however_small(spot, tmp_path):
    spot[0] = np.nan
    nib.save(image(spot[..., None]), tmp_path / "map.nii.gz")
    display = BrainMapDisplay.from_image(tmp_path / "map.nii.gz")
    assert [display.slicer_.axes[axis].coord for axis in "xyz"] == [6, 2, -2]
    layer, values = drawn(display)
    np.testing.assert_allclose(np.sort(values), [1e-8] * 8 + [3e-8], rtol=1e-6)
    np.testing.assert_allclose(layer.get_clim(), [0, 3e-8], rtol=1e-6)


def test_a_signed_map_is_centred_and_thresholded_over_a_scan_on_another_grid(spot):
    scan = nib.Nifti1Image(np.arange(125, dtype=np.int16).reshape(5, 5, 5), np.diag([4, 4, 4, 1]))
    display = BrainMapDisplay.from_image(image(-spot), scan, threshold=2e-8, label="Attribution")
    layer, values = drawn(display)
    np.testing.assert_allclose(values, [-3e-8], rtol=1e-6)
    (bar,) = (ax for ax in display.figure_.axes if ax.get_ylabel() == "Attribution")
    np.testing.assert_allclose([layer.get_clim(), bar.get_ylim()], [[-3e-8, 3e-8]] * 2, rtol=1e-6)


def test_the_default_over_a_scan_is_the_strongest_tenth():
    ramp = image(np.arange(1, 1001).reshape(10, 10, 10))
    _, values = drawn(BrainMapDisplay.from_image(ramp, ramp, cut_coords=(0, 0, -10)))
    assert sorted(values) == list(range(901, 1000, 10))


def test_slices_stay_in_their_axes_when_a_layout_moves_it(spot):
    figure, (_, ax) = plt.subplots(2, layout="constrained")
    display = BrainMapDisplay.from_image(image(spot), ax=ax)
    figure.suptitle("A\ntall\ntitle")
    figure.draw_without_rendering()
    for cut in display.slicer_.axes.values():
        assert ax.bbox.padded(1).count_contains(cut.ax.bbox.corners()) == 4


def test_bad_input(spot):
    with pytest.raises(TypeError, match="list of maps"):
        BrainMapDisplay.from_image([image(spot)])
    with pytest.raises(ValueError, match="background must be a 3D volume"):
        BrainMapDisplay.from_image(image(spot), image(np.ones((4, 4, 4, 2))))
    with pytest.raises(ValueError, match="image is blank"):
        BrainMapDisplay.from_image(image(spot * 0))
    with pytest.raises(ValueError, match="threshold must lie between"):
        BrainMapDisplay.from_image(image(spot), threshold=1)


def test_slices_stay_in_their_axes_at_another_resolution(spot):
    _, (ax, _) = plt.subplots(2)
    display = BrainMapDisplay.from_image(image(spot), ax=ax)
    ax.figure.set_dpi(40)
    ax.figure.draw_without_rendering()
    for cut in display.slicer_.axes.values():
        assert ax.bbox.padded(1).count_contains(cut.ax.bbox.corners()) == 4


def test_weak_values_let_the_background_through(spot):
    spot[2, 6, 4] = 1e-6
    layer, _ = drawn(BrainMapDisplay.from_image(image(spot), image(spot + 1), threshold=0))
    opacity = layer.get_alpha()[~np.ma.getmaskarray(layer.get_array())]
    np.testing.assert_allclose(np.sort(opacity), [1 / 30] * 8 + [1], rtol=1e-4)
