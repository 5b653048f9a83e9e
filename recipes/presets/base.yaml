# Transformer base as in Appendix B of the Masked Label Smoothing paper. The untied embeddings and
# the epochs, which the paper does not give, are those of its authors' scripts.
encoder_layers: 6
decoder_layers: 6
width: 512
ffn_width: 2048
heads: 8
tie: none
dropout: 0.3
lr: 7e-4
warmup: 1000
weight_decay: 1e-4
batch_tokens: 2048
accumulate: 8
epochs: 50
