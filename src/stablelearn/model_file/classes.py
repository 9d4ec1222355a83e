"""The only classes that a model file can name, and where each lives now. Never remove or rename a key."""

HOMES = {
    "CRLRClassifier": "classifiers.crlr",
    "CRLVQClassifier": "classifiers.crlvq",
    "Column": "tables.columns",
    "Design": "tables.design",
    "ImageClassifier": "vision",
    "PlainBoosting": "classifiers.plain",
    "PlainLogistic": "classifiers.plain",
    "Schema": "tables.schema",
    "StableClassifier": "classifiers.stable",
    "TwoStepClassifier": "classifiers.two_step",
    "VisualWords": "vision",
}
