import pytest
from torch import nn

from mlsctl.models.settings import ModelSettings
from mlsctl.models.weights import build_model
from mlsctl.runs.cost import CorpusSize, ModelSize

TRANSFORMER = {"encoder_layers": 2, "decoder_layers": 3, "width": 16, "ffn_width": 20}
FCONV = {"arch": "fconv", "width": 12, "encoder_convolutions": "8:3x2,14:1x1"}
FCONV |= {"decoder_convolutions": "10:3x1,6:5x2,18:3x1"}


@pytest.mark.parametrize(
    "chosen",
    [
        TRANSFORMER,
        TRANSFORMER | {"tie": "decoder", "norm": "pre"},
        TRANSFORMER | {"tie": "all"},
        FCONV | {"output_width": 22},
        FCONV | {"output_width": 12, "tie": "decoder"},
    ],
)
def test_the_counted_size_is_the_built_models(chosen):
    settings = ModelSettings(**chosen)
    source, target = 40, 40 if settings.tie == "all" else 56
    model = build_model(settings, range(source), range(target))
    tables = {each.weight for each in model.modules() if isinstance(each, nn.Embedding)}

    counted = ModelSize.of(settings, CorpusSize(source, target, target_tokens=0))

    assert counted.parameters == sum(each.numel() for each in model.parameters())
    assert counted.looked_up == sum(each.numel() for each in tables - {model.output_layer()[0]})
    assert counted.buffers == sum(each.numel() for each in model.buffers())
