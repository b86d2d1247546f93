"""Curve styles. The colours are safe for colour-blind readers, on light and dark backgrounds."""

from dataclasses import dataclass

# Okabe and Ito's palette, with grey for its black and without its yellow.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#8A8A8A"

# Additional colours, so that each method has a unique one. Within a family of methods, they are
# distinguishable with red-green colour blindness.
BROWN = "#775522"
CRIMSON = "#AA1133"
FOREST = "#007711"
LILAC = "#CC88EE"
MAGENTA = "#AA1177"
MOSS = "#556600"
MUSTARD = "#AAAA22"
PINE = "#116655"
PINK = "#FF66AA"
PLUM = "#774477"
SALMON = "#DD8866"

# The colour cycle for curves that their method does not identify, such as one method with several
# step sizes.
COLOURS = BLUE, RED, GREEN, PURPLE, ORANGE, SKY, PLUM, BROWN, MUSTARD, PINE, CRIMSON, LILAC
# The colours of the methods that an instructor or a student adds.
_CUSTOM_METHOD_COLOURS = "#5544DD", "#00AABB", "#EE3344", "#77AA55", "#CC33CC", "#AA8855"

# Dash patterns: on and off lengths, in line widths. Only recorded and theoretical curves are
# dashed.
Dash = tuple[float, ...]
RECORDED: Dash = (3, 2)
THEORY: Dash = (1, 2)

# The families of methods. Each value is the title of the family's panel.
DETERMINISTIC = "Full gradients or coordinates"
STOCHASTIC = "One sample at a time"
ADAPTIVE = "Adaptive steps"
CURVATURE = "Using the curvature"
ADDED = "Added methods"


@dataclass(frozen=True)
class CurveStyle:
    """The line colour and dash pattern of a curve, and the `family` that selects its panel."""

    colour: str
    family: str = ADDED
    dash: Dash = ()


BOUND = CurveStyle(GREY, dash=THEORY)


def get_instructor_method_style(index: int) -> CurveStyle:
    """Return the style of the instructor's method with the zero-based `index`."""
    return CurveStyle(_CUSTOM_METHOD_COLOURS[-1 - index % len(_CUSTOM_METHOD_COLOURS)])


def get_student_method_style(index: int) -> CurveStyle:
    """Return the style of the student's method with the zero-based `index`."""
    return CurveStyle(_CUSTOM_METHOD_COLOURS[index % len(_CUSTOM_METHOD_COLOURS)])
