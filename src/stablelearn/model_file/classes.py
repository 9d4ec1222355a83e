"""The only classes that a model file can name, and where each lives now. Never remove or rename a key."""

HOMES = {
    "Balance": "balancing.report",
    "CRLRClassifier": "classifiers.crlr",
    "CRLVQClassifier": "classifiers.crlvq",
    "Calibration": "prototypes.calibration",
    "Codebook": "prototypes.codebook",
    "Column": "tables.columns",
    "Design": "tables.design",
    "ImageClassifier": "vision",
    "PlainBoosting": "classifiers.plain",
    "PlainLogistic": "classifiers.plain",
    "PrototypeModel": "prototypes.learner",
    "Schema": "tables.schema",
    "Space": "prototypes.space",
    "StableClassifier": "classifiers.stable",
    "TwoStepClassifier": "classifiers.two_step",
    "VisualWords": "vision",
}
