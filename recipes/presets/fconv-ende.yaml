# The convolutional model of the Decoding and Diversity paper, for English-German either way. Its
# Appendix A gives the rate, clipping, dropout, batches on eight GPUs and the choice of checkpoint.
# The layers and NAG, which it does not name, are those of fairseq's fconv_wmt_en_de recipe.
arch: fconv
width: 768
output_width: 512
encoder_convolutions: 512:3x9,1024:3x4,2048:1x2
decoder_convolutions: 512:3x9,1024:3x4,2048:1x2
max_positions: 1022
tie: none
dropout: 0.2
optimizer: nag
momentum: 0.99
schedule: fixed
lr: 0.5
clip_norm: 0.1
weight_decay: 0
batch_tokens: 4000
accumulate: 8
epochs: 100
select: best
average: 1
