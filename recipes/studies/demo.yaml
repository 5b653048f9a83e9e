description: The five rows of Table 3 on the generated corpus. `mlsctl demo` runs this.
data: demo
variants: [Transformer, VS, LS, LS+VS, MLS]
alpha: 0.1
report: {tables: [2, 3]}
