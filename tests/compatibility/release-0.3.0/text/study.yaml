looks: [2]
arms: {base: {}, greedy: {decode: {beam: 1}}}
