"""How the next token is drawn."""

from msgspec import Struct


class Sampling(Struct, frozen=True):
    """A field left at None is the model's to choose. A temperature of 0 is greedy."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float = 0
    frequency_penalty: float = 0
    """Both are taken from the logit of a token that the output already holds."""
    logit_bias: tuple[tuple[int, float], ...] = ()
    """Tokens' ids, each with what is added to its logit."""

    @property
    def is_set(self) -> bool:
        return (self.temperature, self.top_p, self.top_k) != (None, None, None)


GREEDY = Sampling(temperature=0)
