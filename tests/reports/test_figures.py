import math

import numpy as np
import pytest
import torch

from mlsctl.papers.figures import smoothing, venn
from mlsctl.papers.figures.registry import FIGURES
from mlsctl.papers.variants import LS_VS as LS_VS_ROW
from mlsctl.papers.variants import MLS as MLS_ROW
from mlsctl.papers.variants import WLS as WLS_ROW
from mlsctl.reports.selection import select
from mlsctl.smoothing import masked_prior, uniform_prior, weighted_prior
from tests.reports.fabrication import LS_VS, MLS


def axes_of(name, lab):
    return FIGURES[name].draw(select(lab.workspace)).axes[0]


@pytest.mark.parametrize("counts", [(50, 8, 42), (1, 98, 1), (0, 3, 7), (5, 0, 5), (0, 9, 0)])
def test_the_venn_diagrams_areas_are_the_shares(counts):
    left, right, gap = venn.circles(dict(zip(("source", "common", "target"), counts, strict=True)))

    step = 0.004
    x, y = np.meshgrid(np.arange(-1.5, 1.5, step), np.arange(-0.6, 0.6, step))
    first, second = np.hypot(x, y) <= left, np.hypot(x - gap, y) <= right
    areas = [part.sum() * step**2 for part in (first & ~second, first & second, second & ~first)]

    assert areas == pytest.approx([count / sum(counts) for count in counts], abs=0.003)


def test_the_drawn_labels_are_those_that_training_uses():
    target, common, source = (
        torch.tensor([0] * 4 + [1] * 3 + [2] * 3) == kind for kind in range(3)
    )
    priors = {
        LS_VS_ROW: uniform_prior(10),
        MLS_ROW: masked_prior(~source),
        WLS_ROW: weighted_prior([target, common, source], WLS_ROW.betas),
    }
    for system, prior in priors.items():
        label = 0.7 * torch.eye(10)[0] + 0.3 * prior
        assert smoothing.soft_label(system.at(0.3)) == pytest.approx(label.tolist())


def test_perplexity_comes_from_the_nll_and_is_a_mean_over_seeds(lab):
    lab.run(MLS, nll=2), lab.run(MLS, nll=3, seed=2)

    training, validation = axes_of("perplexity", lab).lines

    assert training.get_ydata()[0] == pytest.approx((math.exp(2.2) + math.exp(3.2)) / 2)
    assert validation.get_ydata()[0] == pytest.approx((math.exp(2) + math.exp(3)) / 2)


def test_alpha_plots_each_score(lab):
    runs = [lab.run(LS_VS, errors, alpha=alpha) for alpha, errors in ((0.1, 0.3), (0.5, 0.2))]

    line = axes_of("alpha", lab).lines[0]

    assert list(line.get_xdata()) == [0.1, 0.5]
    assert list(line.get_ydata()) == [run.reported().values["bleu_compound"] for run in runs]


def test_an_overconfident_model_lies_below_the_diagonal(lab):
    lab.run(MLS, 0.6)
    _, line = axes_of("reliability", lab).lines
    assert (line.get_ydata() < line.get_xdata()).all()


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_the_ending_chooses_the_format_and_any_name_can_be_drawn(cli, lab, tmp_path, ending, start):
    lab.dataset("$x^^ 新闻$")
    path = tmp_path / "figures" / f"venn.{ending}"

    result = cli("report", "--figure", "venn", "--data", "$x^^ 新闻$", "--output", path, "--json")

    assert path.read_bytes().startswith(start)
    assert result.json["files"] == [str(path)]
