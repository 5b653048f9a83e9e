extends: wmt16-roen
description: WMT16 English to Romanian, Europarl; 400K pairs
src: en
tgt: ro
