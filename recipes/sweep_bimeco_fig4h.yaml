description: BiMeCo's Fig. 4h, accuracy by task. `clt analyze noise` on its runs gives Fig. 4g.
extends: parts/bimeco_hosts
