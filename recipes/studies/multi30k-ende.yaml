description: Multi30k EN-DE to convergence, as set up by Wu et al. (2021), who report 41.02 tokenised BLEU.
data: multi30k-ende-joint
preset: tiny
variants: [LS+VS]
alpha: 0.1
settings:
  encoder_layers: 4
  decoder_layers: 4
  width: 128
  ffn_width: 256
  heads: 4
  norm: post
  weight_decay: 1e-4
  tie: all
  dropout: 0.3
  lr: 0.005
  warmup: 2000
  batch_tokens: 4096
  accumulate: 2
  max_updates: 8000
  epochs: 200 # More than those updates take.
  patience: 10
  average: 10
report: {metric: bleu_tok}
