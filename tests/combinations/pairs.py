"""Few configurations that hold every pair of values: a covering array, built greedily.

A configuration is a tuple with the name of one value of each factor.
"""

from itertools import combinations


def pairs_in(configuration):
    """A pair is two of (the place of a factor, the name of its value)."""
    return set(combinations(enumerate(configuration), 2))


def all_pairs(factors):
    return {
        ((first, one), (second, other))
        for first, second in combinations(range(len(factors)), 2)
        for one in factors[first]
        for other in factors[second]
    }


def changed(configuration, *changes):
    values = list(configuration)
    for place, name in changes:
        values[place] = name
    return tuple(values)


def plainest_with(pair, factors):
    return changed([names[0] for names in factors], *pair)


def cover(pairs, factors, works, rng):
    """Return configurations that work and hold the pairs, and the pairs that none can hold."""
    waiting, configurations, impossible = set(pairs), [], []
    in_turn = sorted(pairs)
    rng.shuffle(in_turn)
    # Pairs of the largest factors come first, as the others then fit in beside them.
    in_turn.sort(key=lambda pair: -len(factors[pair[0][0]]) * len(factors[pair[1][0]]))
    for pair in in_turn:
        if pair not in waiting:
            continue
        start = _working_with(pair, factors, works)
        if start is None:
            impossible.append(pair)
            waiting.remove(pair)
        else:
            configurations.append(_improved(start, pair, factors, works, waiting, rng))
            waiting -= pairs_in(configurations[-1])
    return configurations, impossible


def _free_places(pair, factors):
    return [place for place in range(len(factors)) if place not in dict(pair)]


def _working_with(pair, factors, works):
    """The plainest configuration with the pair, or else one with another value changed."""
    plain = plainest_with(pair, factors)
    if works(plain):
        return plain
    for place in _free_places(pair, factors):
        for name in factors[place]:
            if works(candidate := changed(plain, (place, name))):
                return candidate
    return None


def _improved(configuration, pair, factors, works, waiting, rng):
    """Give each factor outside the pair the value that covers the most waiting pairs."""

    def gain(place, name):
        new = place, name
        return sum(
            (min(old, new), max(old, new)) in waiting
            for old in enumerate(configuration)
            if old[0] != place
        )

    places = _free_places(pair, factors)
    for place in rng.sample(places, len(places)):
        # A tie is broken at random, except in the first factor, whose later values are slow.
        names = rng.sample(factors[place], len(factors[place])) if place else list(factors[place])
        names.sort(key=lambda name: -gain(place, name))
        candidates = (changed(configuration, (place, name)) for name in names)
        configuration = next(filter(works, candidates))
    return configuration
