"""Generates synthetic written answers by truncating and paraphrasing the model answer."""

import random
import re

_ZERO_CREDIT_ANSWERS = (
    "I don't know.",
    "i don't  know.",
    "See the plot.",
    "It depends on the step size.",
    "Because of the condition number.",
)
_PREFIXES = ("", "", "From the plot: ", "My reading: ", "After trying the sliders: ", "In short: ")
_FILLER_SENTENCES = (
    "I ran the cell twice to be sure.",
    "This is not what I had predicted.",
    "A smaller step would probably cure it.",
    "I think that the noise matters most here.",
    "We saw the same thing in the lecture.",
    "I am not sure about the rest of the question.",
    "The curves are hard to tell apart at the start.",
    "It should hold for any convex loss.",
)
_SYNONYMS = {
    "so": ("hence", "which means that", "and therefore"),
    "because": ("since", "as"),
    "about": ("roughly", "around", "more or less"),
    "grows": ("increases", "gets larger"),
    "raises": ("increases", "pushes up"),
    "only": ("just", "merely"),
    "step": ("step size", "learning rate"),
    "passes": ("epochs",),
    "makes": ("renders", "leaves"),
    "largest": ("biggest", "top"),
}


def generate_answer_text(model_answer: str, credit: float, rng: random.Random) -> str:
    """Return an answer that is worth the fraction `credit` of the points: 0, 0.5 or 1."""
    if not credit:
        return rng.choice(_ZERO_CREDIT_ANSWERS)
    sentences = re.split(r"(?<=\.) (?=[A-Z$])", model_answer)
    if credit < 1:
        sentences = sentences[: max(1, len(sentences) // 2)]
    words = " ".join(sentences).split(" ")
    words = [rng.choice([word, *_SYNONYMS.get(word, ())]) for word in words]
    fillers = rng.sample(_FILLER_SENTENCES, rng.randint(1, 3))
    return rng.choice(_PREFIXES) + " ".join([*words, *fillers])
