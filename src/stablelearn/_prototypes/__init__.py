"""Learning vector quantization with relevances: the kernel, its schedule, and calibration."""
