extends: wmt16-roen-full
description: WMT16 English to Romanian, +SETIMES; 610K pairs
src: en
tgt: ro
