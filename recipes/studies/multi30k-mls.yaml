description: Does MLS help? Against label smoothing on Multi30k DE-EN, with seeds added until there is a verdict.
data: multi30k-deen
preset: tiny
variants: [LS+VS, MLS]
baseline: LS+VS
alpha: 0.1
tests: [test, flickr2017, mscoco, flickr2018]
margin: 0.3
looks: [4, 8, 12]
