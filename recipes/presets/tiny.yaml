# For a laptop and a corpus the size of Multi30k.
encoder_layers: 4
decoder_layers: 4
width: 128
ffn_width: 256
heads: 4
tie: decoder
dropout: 0.1
lr: 0.002
warmup: 400
weight_decay: 1e-4
batch_tokens: 2048
accumulate: 1
epochs: 8
