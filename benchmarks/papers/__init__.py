"""The experiments of the CRLR and Causal-RLVQ papers."""
