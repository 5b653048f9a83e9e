# For a laptop and a corpus the size of Multi30k, on whose validation set it was tuned with LS+VS.
encoder_layers: 4
decoder_layers: 4
width: 128
ffn_width: 256
heads: 4
norm: pre
tie: decoder
dropout: 0.1
lr: 0.004
warmup: 800
weight_decay: 1e-4
batch_tokens: 1024
accumulate: 1
epochs: 8
