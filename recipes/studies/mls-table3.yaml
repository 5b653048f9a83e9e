description: Masked Label Smoothing, Table 3. Seven bilingual tasks and two multilingual ones.
alpha: 0.1
grids:
  - data: [wmt16-roen, wmt16-enro, iwslt14-deen, wmt14-deen, wmt14-ende, iwslt15-vien, casia-zhen]
    variants: [Transformer, VS, LS, LS+VS, MLS]
  - data: [dero-en, dero-en-balanced]
    variants: [LS+VS, MLS]
report: {tables: 3}
