"""The moves, each as often as it is to be drawn."""

MOVES = []


def move(weight):
    def register(function):
        MOVES.extend([function] * weight)
        return function

    return register
