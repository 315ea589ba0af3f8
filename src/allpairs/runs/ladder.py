"""The protocol of the quick ladder: small tasks on small canvases, at one budget and with one recipe for any model."""

RUNGS = {"1-4": 32, "2-4": 40, "3-4": 48, "4-4": 56}  # with their canvases
RECIPE_OF_TRACK = {"strict": "quick", "curriculum": "quick-curriculum"}
SAMPLES, TEST_SCENES = 100_000, 2000
PASS_MARK = 0.7  # the accuracy with which a model goes on to the next rung
LEARNING_RATES, TUNING_SAMPLES, TUNING_SEED = (0.003, 0.01, 0.03), 25_000, 100
