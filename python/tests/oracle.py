"""Brute force, from the definitions. Python compares integers and floats exactly."""

from itertools import combinations, permutations


def costs(points, maximize):
    def cost(value, highest):
        return (1, 0) if value is None or value != value else (0, -value if highest else value)

    return [tuple(map(cost, point, maximize)) for point in points]


def covers(a, b):
    return all(x <= y for x, y in zip(a, b, strict=True))


def layers(points, maximize):
    rows = costs(points, maximize)
    found, rest, layer = [0] * len(rows), set(range(len(rows))), 0
    while rest:
        layer += 1
        for row in [row for row in rest if not any(rows[o] != rows[row] and covers(rows[o], rows[row]) for o in rest)]:
            found[row] = layer
            rest.remove(row)
    return found


def mask(points, maximize):
    return [layer == 1 for layer in layers(points, maximize)]


def groups(points, maximize, k):
    rows = costs(points, maximize)

    def beats(these, those):
        pairings = ([(rows[a], rows[b]) for a, b in zip(order, those, strict=True)] for order in permutations(these))
        return any(all(covers(a, b) for a, b in pairs) and any(a != b for a, b in pairs) for pairs in pairings)

    sets = list(combinations(range(len(rows)), k))
    return [one for one in sets if not any(beats(other, one) for other in sets)]
