"""Reading ahead in threads; zlib and numpy release the interpreter lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    load: Callable[[Item], Result], items: Iterable[Item], ahead: int = 0
) -> Iterator[Result]:
    """Map `load` over `items` in order, holding at most `ahead` results in advance.

    By default that is torch's thread count, which joblib and Dask lower in their workers.
    """
    ahead = ahead or min(torch.get_num_threads(), 8)
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(ahead) as readers:
        for item in items:
            waiting.append(readers.submit(copy_context().run, load, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
