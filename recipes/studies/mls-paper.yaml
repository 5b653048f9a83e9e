description: Every table of Masked Label Smoothing, and a verdict on each of its claims.
include: [mls-table1, mls-table2, mls-table3, mls-table4, mls-table5, mls-table6]
report: {claims: true}
