description: Is MLS better than LS+VS? Five variants on a generated corpus.
data: demo
alpha: 0.1
grids: # Only the two that get a verdict have several seeds, to keep it short on a slow laptop.
  - {variants: [Transformer, VS, LS], seeds: 1}
  - {variants: [LS+VS, MLS], seeds: 3}
baseline: LS+VS
margin: 0.3 # As in multi30k-mls, which asks the same of real text.
report: {tables: [2, 3], metric: bleu}
