mode: offline
project: mfp_exp
entity: null
