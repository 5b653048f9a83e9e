description: Is MLS better than LS+VS? Five variants on a generated corpus.
data: demo
variants: [Transformer, VS, LS, LS+VS, MLS]
baseline: LS+VS
alpha: 0.1
seeds: 3
margin: 0.3 # As in multi30k-mls, which asks the same of real text.
report: {tables: [2, 3], metric: bleu}
