# The convolutional model for a laptop and a corpus the size of Multi30k.
arch: fconv
width: 128
output_width: 128
encoder_convolutions: 128:3x4
decoder_convolutions: 128:3x3
max_positions: 1022
tie: decoder
dropout: 0.1
optimizer: nag
momentum: 0.99
schedule: fixed
lr: 0.5
clip_norm: 0.1
weight_decay: 0
batch_tokens: 1024
accumulate: 1
epochs: 4
