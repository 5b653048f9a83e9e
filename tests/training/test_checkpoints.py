import pytest

from mlsctl.training.checkpoints import chosen_epochs, is_training_over
from mlsctl.training.history import ValidRow
from mlsctl.training.settings import TrainingSettings

RESULTS = [(5.0, 10), (3.0, 30), (2.0, 20), (2.0, 25), (4.0, 35)]
ROWS = [ValidRow(n, 10 * n, loss, loss, bleu) for n, (loss, bleu) in enumerate(RESULTS, start=1)]


@pytest.mark.parametrize(
    ("settings", "epochs"),
    [
        ({}, [3, 4, 5]),
        ({"average": 9}, [1, 2, 3, 4, 5]),
        ({"select": "best", "average": 1}, [3]),
        ({"select": "best", "average": 2, "valid_metric": "bleu"}, [2, 5]),
    ],
)
def test_chosen_epochs(settings, epochs):
    assert chosen_epochs(ROWS, TrainingSettings(**settings)) == epochs


@pytest.mark.parametrize(
    ("settings", "last_epoch"),
    [
        ({"epochs": 2}, 2),
        ({"max_updates": 30}, 3),
        ({"patience": 2}, 5),
        ({"patience": 2, "valid_metric": "bleu"}, 4),
    ],
)
def test_when_training_ends(settings, last_epoch):
    over = [is_training_over(ROWS[:n], TrainingSettings(**settings)) for n in range(6)]
    assert over.index(True) == last_epoch
