description: The five rows of Table 3 on Multi30k DE-EN with three seeds, for a laptop's CPU.
data: multi30k-deen
preset: tiny
variants: [Transformer, VS, LS, LS+VS, MLS]
alpha: 0.1
seeds: 3
settings: {norm: post, warmup: 400, batch_tokens: 2048} # Those of the published records.
diagnose: {temperatures: [0.5, 0.75, 1], beams: [1, 5], match: false}
report: {tables: [2, 3, 6], claims: true}
