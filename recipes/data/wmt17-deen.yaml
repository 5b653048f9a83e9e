extends: wmt17-ende
description: WMT17 German to English; 5.9M pairs
src: de
tgt: en
