"""The largest inputs that we accept. Anything past them is refused before memory is allocated."""

MAX_PAIRS = 250
MAX_SIDE = 2048  # of a canvas, and of an image from a file
MAX_SEED = 2**64 - 1
MAX_INDEX = 2**64 - 1
MAX_COUNT = 10**15
MAX_BATCH_BYTES = 16 * 2**30
MAX_THREADS = 1024
MAX_SCENES = 10**9  # of an export or an evaluation
MAX_BATCH_SIZE = 2**20
MAX_RUN_SEEDS = 1000
MAX_LABEL_FILE_BYTES = 2**28
MAX_QUESTIONS = 20_000  # of a quiz, or of the Inspect task
MAX_QUESTION_PIXELS = 2**28
MAX_TYPES_BY_PAIR = 64  # with more, errors are not broken down by pair of odd types
MAX_CLASSES = 10_000  # of a user's data, and types in a folder of symbols
MAX_SYMBOL_IMAGES = 10**6
MAX_SYMBOL_SIDE = 8192  # of an image of one symbol, which may be a photograph
