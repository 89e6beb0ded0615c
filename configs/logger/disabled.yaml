mode: disabled
project: mfp_exp
entity: null
