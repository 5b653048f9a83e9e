# For the generated corpus: a run takes about 15 seconds on one core.
encoder_layers: 2
decoder_layers: 2
width: 64
ffn_width: 128
heads: 4
tie: decoder
dropout: 0
lr: 0.005
warmup: 80
weight_decay: 1e-4
batch_tokens: 768
accumulate: 1
epochs: 6
