# For a laptop and a corpus the size of IWSLT.
encoder_layers: 3
decoder_layers: 3
width: 256
ffn_width: 512
heads: 4
norm: pre
tie: decoder
dropout: 0.2
lr: 0.003
warmup: 400
weight_decay: 1e-4
batch_tokens: 2048
accumulate: 1
epochs: 10
