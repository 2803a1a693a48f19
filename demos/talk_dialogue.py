"""A conversation as tokens: what a language model is to read next, and which token it says."""

from collections import deque
from pathlib import Path

import numpy as np

from framefit.inference import ModelError

ROOM = 504  # Tokens that the model remembers.
AT_ONCE = 8  # Tokens that it reads in one run.
_LONGEST_PERSONA, _LONGEST_LINE = 160, 128  # In tokens, as are the next two.
_LONGEST_REPLY, _LONG_ENOUGH = 72, 28  # A reply that is long enough ends with its sentence.
_CANDIDATES = 20
_REPEAT_PENALTY = 1.0  # Taken from the score of each token that the reply already has.


class Dialogue:
    """It is in the ChatML format, where a turn is <|im_start|>, a role, a new line, the words and <|im_end|>."""

    def __init__(self, tokenizer: Path, persona: str, temperature: float, seed: int | None) -> None:
        from tokenizers import Tokenizer

        try:
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        except Exception as error:  # It raises nothing more exact.
            raise ModelError(f"{tokenizer} is no tokenizer: {error}") from error
        self._start, self._end = (self._tokenizer.token_to_id(name) for name in ("<|im_start|>", "<|im_end|>"))
        if self._start is None or self._end is None:
            raise ModelError("The tokenizer has no <|im_start|> and <|im_end|>. The demo needs a ChatML chat model.")
        self.temperature, self._random = temperature, np.random.default_rng(seed)
        self._persona = self._turn("system", persona, _LONGEST_PERSONA)
        self.unread, self.remembered = deque(self._persona), 0
        self.reply, self.is_answering = "", False
        self._spoken: list[int] = []
        self._to_read = len(self.unread)

    @property
    def progress(self) -> float:
        """How much the model has read of what it must read before it speaks."""
        return 1.0 if self._spoken else 1 - len(self.unread) / self._to_read

    def hear(self, line: str) -> None:
        """A reply that is under way ends here. If the answer might not fit, `remembered` goes back to 0."""
        if self.is_answering:
            self._finish()
        turn = [*self._turn("user", line, _LONGEST_LINE), self._start, *self._tokens("assistant\n")]
        if self.remembered + len(self.unread) + len(turn) + _LONGEST_REPLY + 8 > ROOM:
            self.unread, self.remembered = deque(self._persona), 0
        self.unread += turn
        self.reply, self._spoken, self.is_answering, self._to_read = "", [], True, len(self.unread)

    def next_tokens(self) -> list[int]:
        tokens = [self.unread.popleft() for _ in range(min(AT_ONCE, len(self.unread)))]
        self.remembered += len(tokens)
        return tokens

    def receive(self, scores: np.ndarray) -> None:
        """The model's scores for what follows the last token. They matter only once it has read everything."""
        if self.unread or not self.is_answering:
            return
        if (token := self._choose(scores)) != self._end:
            self._spoken.append(token)
            self.unread.append(token)
            self.reply = self._tokenizer.decode(self._spoken).strip()
        is_enough = len(self._spoken) >= _LONG_ENOUGH and self.reply.endswith((".", "!", "?"))
        if token == self._end or is_enough or len(self._spoken) >= _LONGEST_REPLY:
            self._finish()

    def _choose(self, scores: np.ndarray) -> int:
        scores = scores.astype(np.float64)
        scores[self._spoken] -= _REPEAT_PENALTY
        best = np.argpartition(-scores, _CANDIDATES)[:_CANDIDATES]
        return int(best[np.argmax(scores[best] + self.temperature * self._random.gumbel(size=_CANDIDATES))])

    def _finish(self) -> None:
        self.unread += [self._end, *self._tokens("\n")]
        self.is_answering = False

    def _turn(self, role: str, words: str, most: int) -> list[int]:
        return [self._start, *self._tokens(f"{role}\n{words}")[:most], self._end, *self._tokens("\n")]

    def _tokens(self, text: str) -> list[int]:
        """Typed words stay words, even if they spell a marker."""
        return list(self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids)
