description: Masked Label Smoothing, Table 1. Do label smoothing and vocabulary sharing conflict?
data: [iwslt14-deen, iwslt15-vien]
variants: [Transformer, LS, VS, LS+VS]
alpha: 0.1
report: {tables: 1}
