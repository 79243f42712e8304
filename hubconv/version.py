VERSION = "0.1.0"
CONVERTER = 2  # goes up only when the same inputs and options give other files; `mirror` then converts again
