description: The five rows of Table 3 and the unigram prior on Multi30k DE-EN, with four seeds each.
data: multi30k-deen
preset: tiny
variants: [Transformer, VS, LS, LS+VS, MLS, Unigram]
baseline: LS+VS
alpha: 0.1
tests: [test, flickr2017, mscoco, flickr2018]
margin: 0.3
seeds: 4
report: {tables: [2, 3, 6], claims: true}
