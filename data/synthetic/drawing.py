"""Flat drawings of a street and the things in it."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw

WIDTH, HEIGHT, HORIZON = 640, 360, 150
SMOOTHING = 2  # Drawn this much larger, then shrunk.
PAINTS = ("#a8574e", "#4d6f94", "#c9b46b", "#5e8570", "#7b6a91", "#d8d8d4")
PAINT, DARK, GLASS, SKIN, WHITE = None, "#2e3238", "#cfe0ea", "#c49a7a", "#f2f2ee"

# Each shape's corners are shares of the thing's box.
SHAPES = {
    "car": [
        ("polygon", PAINT, [0.17, 0.4, 0.3, 0, 0.66, 0, 0.82, 0.4]),
        ("polygon", GLASS, [0.24, 0.38, 0.33, 0.09, 0.64, 0.09, 0.75, 0.38]),
        ("polygon", PAINT, [0, 0.42, 0.17, 0.37, 0.82, 0.37, 1, 0.5, 1, 0.84, 0, 0.84]),
        ("ellipse", DARK, [0.12, 0.62, 0.29, 1]),
        ("ellipse", DARK, [0.7, 0.62, 0.87, 1]),
    ],
    "truck": [
        ("rectangle", WHITE, [0, 0, 0.72, 0.82]),
        ("polygon", PAINT, [0.73, 0.25, 0.92, 0.25, 1, 0.55, 1, 0.86, 0, 0.86, 0, 0.74, 0.73, 0.74]),
        ("polygon", GLASS, [0.79, 0.32, 0.9, 0.32, 0.96, 0.54, 0.79, 0.54]),
        ("ellipse", DARK, [0.1, 0.72, 0.25, 1]),
        ("ellipse", DARK, [0.77, 0.72, 0.92, 1]),
    ],
    "person": [
        ("polygon", DARK, [0.2, 0.55, 0.8, 0.55, 0.9, 1, 0.62, 1, 0.5, 0.68, 0.38, 1, 0.1, 1]),
        ("polygon", PAINT, [0.2, 0.19, 0.8, 0.19, 1, 0.58, 0, 0.58]),
        ("ellipse", SKIN, [0.26, 0, 0.74, 0.18]),
    ],
    "cyclist": [
        ("ellipse", DARK, [0, 0.66, 0.4, 1]),
        ("ellipse", GLASS, [0.05, 0.7, 0.35, 0.96]),
        ("ellipse", DARK, [0.6, 0.66, 1, 1]),
        ("ellipse", GLASS, [0.65, 0.7, 0.95, 0.96]),
        ("polygon", DARK, [0.26, 0.46, 0.46, 0.46, 0.62, 0.62, 0.52, 0.88, 0.43, 0.86, 0.48, 0.65]),
        ("polygon", DARK, [0.72, 0.44, 0.77, 0.44, 0.83, 0.83, 0.78, 0.83]),
        ("polygon", PAINT, [0.44, 0.16, 0.62, 0.2, 0.78, 0.46, 0.55, 0.34, 0.46, 0.5, 0.25, 0.48]),
        ("ellipse", SKIN, [0.47, 0, 0.68, 0.18]),
    ],
    "sign": [
        ("rectangle", DARK, [0.45, 0.4, 0.55, 1]),
        ("ellipse", "#b0433a", [0, 0, 1, 0.44]),
        ("rectangle", WHITE, [0.18, 0.18, 0.82, 0.26]),
    ],
    "cone": [
        ("polygon", "#d9803c", [0.42, 0, 0.58, 0, 0.85, 0.9, 1, 0.9, 1, 1, 0, 1, 0, 0.9, 0.15, 0.9]),
        ("polygon", WHITE, [0.31, 0.38, 0.69, 0.38, 0.75, 0.58, 0.25, 0.58]),
    ],
}


def draw_scene(things, *, night, street, random):
    """`things` are labels with corners, from the back to the front. `street` chooses the skyline."""
    picture = Image.new("RGB", (WIDTH * SMOOTHING, HEIGHT * SMOOTHING), "#dbe7ef")
    pen = ImageDraw.Draw(picture)

    def draw(shape, colour, corners):
        getattr(pen, shape)([float(corner) * SMOOTHING for corner in corners], fill=colour)

    skyline, left = np.random.default_rng(street), 0
    while left < WIDTH:
        width, top = skyline.integers(40, 110), skyline.integers(25, 120)
        draw("rectangle", str(skyline.choice(["#b9c2ca", "#c6ccd1", "#aeb8c1"])), [left, top, left + width, HORIZON])
        left += width
    draw("rectangle", "#b4b2aa", [0, HORIZON, WIDTH, HORIZON + 40])
    draw("rectangle", "#8b8e92", [0, HORIZON + 40, WIDTH, HEIGHT])
    for left in range(20, WIDTH, 110):
        draw("rectangle", "#c9cbcb", [left, 268, left + 56, 271])
    for label, x1, y1, x2, y2 in things:
        paint = str(random.choice(PAINTS))
        for shape, colour, shares in SHAPES[label]:
            draw(shape, colour or paint, (np.reshape(shares, (-1, 2)) * [x2 - x1, y2 - y1] + [x1, y1]).ravel())
    picture = picture.reduce(SMOOTHING)
    if night:
        picture = ImageChops.multiply(picture, Image.new("RGB", picture.size, "#6671a0"))
    return picture.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
