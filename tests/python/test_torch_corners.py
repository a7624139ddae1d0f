"""Input that is valid, but unusual: nothing selected, degenerate boxes, a singular matrix."""

import pytest
import torch
from torch.testing import assert_close

import pb
from agreement import only_in_full


@pytest.fixture
def vision():
    return pytest.importorskip("torchvision").ops


def test_the_median_of_an_empty_selection_is_nan():
    def medians(x):
        return x[x > 0].median(), x[x > 0].nanmedian()

    fast = pb.jit(medians)
    for x in torch.tensor([[-1.0, -2, -3, -4], [4, -1, 2, 3]]):
        assert_close(fast(x), medians(x), equal_nan=True)


def test_a_failed_factorisation_is_pytorchs_kind_of_error():
    with pytest.raises(torch.linalg.LinAlgError, match="not positive-definite"):
        pb.jit(lambda a: torch.linalg.cholesky(a))(torch.tensor([[1.0, 2], [2, 1]]))


@only_in_full
def test_windows():
    def windows(x):
        kinds = torch.hamming_window, torch.bartlett_window, torch.kaiser_window
        made = [
            kind(n, is_periodic) for kind in kinds for n, is_periodic in [(8, True), (5, False)]
        ]
        made += [torch.hamming_window(7, True, 0.6, 0.3), torch.kaiser_window(6, True, 3.0)]
        return x * torch.cat([*made, torch.bartlett_window(1, False), torch.hamming_window(4)])

    assert_close(pb.jit(windows)(torch.ones(1)), windows(torch.ones(1)))


@only_in_full
def test_an_op_that_pb_lacks_for_integers_falls_back():
    def pooled(x):
        return torch.nn.functional.avg_pool2d(x, 2) + 1

    x = torch.arange(16).view(1, 1, 4, 4)
    with pytest.warns(RuntimeWarning, match="avg_pool2d"):
        assert_close(pb.jit(pooled, fallback=True)(x), pooled(x))


def test_suppressing_one_box_an_inverted_one_and_at_the_threshold(vision):
    def kept(boxes):
        return vision.nms(boxes, torch.tensor([3.0, 2, 1]), 0.3)

    fast, whole = pb.jit(kept), [0.0, 0, 10, 1]
    for boxes in [whole] * 3, [[10, 1, 0, 0], whole, whole], [whole, [0, 0, 3, 1], [0, 0, 2, 1]]:
        assert_close(fast(torch.tensor(boxes)), kept(torch.tensor(boxes)))


def test_aligning_regions_that_are_empty_or_huge(vision):
    def aligned(x):
        return vision.roi_align(x, regions, 2, aligned=True)

    regions = torch.tensor([[0, 0, 0, 3, 3.0], [0] * 5, [0, 3, 3, 1, 1], [0, 0, 0, 40, 40]])
    x = torch.rand(1, 2, 4, 5, requires_grad=True)
    ours, theirs = pb.jit(aligned)(x), aligned(x)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))
