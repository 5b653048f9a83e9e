extends: wmt14-ende
description: WMT14 German to English; 4.5M pairs
src: de
tgt: en
