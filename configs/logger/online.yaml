mode: online
project: mfp_exp
entity: null
